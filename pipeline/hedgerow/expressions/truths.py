"""SQL's three truths, as int8. Null lies between the other two, so `and` is the least and `or` the greatest."""

import numpy as np

FALSE = -1
NULL = 0
TRUE = 1


def truths_of(is_true: np.ndarray, is_null: np.ndarray) -> np.ndarray:
    """`TRUE` or `FALSE`, or `NULL` wherever `is_null` holds. The two arrays broadcast together."""
    # Arithmetic is many times as quick as `np.where`, which branches for each row.
    true_or_false = 2 * np.asarray(is_true).view(np.int8) - 1
    return np.asarray(true_or_false * ~is_null)


def as_truths(numbers: np.ndarray) -> np.ndarray:
    """Zero is false, NaN is null, and any other number is true."""
    return truths_of(numbers != 0, np.isnan(numbers))


def as_numbers(truths: np.ndarray) -> np.ndarray:
    """1, 0 or NaN, as float64."""
    return null_where(np.array(truths == TRUE, np.float64), truths)


def null_where(numbers: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Puts NaN in the numbers wherever the truth is null, and returns them."""
    is_null = truths == NULL
    if is_null.any():
        np.copyto(numbers, np.nan, where=is_null)
    return numbers
