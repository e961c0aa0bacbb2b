"""The operators and functions of expressions, on float64 arrays. NaN is null, and a truth is 1, 0 or NaN.

Each gives the same bits on every CPU.
"""

import ast
from collections.abc import Callable

import numpy as np

from hedgerow.kernels.elementary import exp, log, log1p, log2, log10, sigmoid
from hedgerow.kernels.powers import power

Operation = Callable[..., np.ndarray]


def truths(is_true: np.ndarray, is_null: np.ndarray) -> np.ndarray:
    """1 or 0, or NaN wherever `is_null` holds."""
    numbers = np.array(is_true, np.float64)
    if is_null.any():
        np.copyto(numbers, np.nan, where=is_null)
    return numbers


def _not(truth: np.ndarray) -> np.ndarray:
    return truths(truth == 0, np.isnan(truth))


def both(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As in SQL, false and null is false."""
    neither_is_false = (a != 0) & (b != 0)
    return truths(neither_is_false, neither_is_false & (np.isnan(a) | np.isnan(b)))


def either(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As in SQL, true or null is true."""
    is_true = (a > 0) | (a < 0) | (b > 0) | (b < 0)
    return truths(is_true, ~is_true & (np.isnan(a) | np.isnan(b)))


def where(truth: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    chosen = np.where(truth != 0, a, b)
    np.copyto(chosen, np.nan, where=np.isnan(truth))
    return chosen


def _clip(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(x, low), high)


def coalesce(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(first), second, first)


OPERATORS: dict[type, Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Not: _not,
    ast.And: both,
    ast.Or: either,
}

# Each with its number of arguments.
FUNCTIONS: dict[str, tuple[Operation, int]] = {
    "abs": (np.abs, 1),
    "ceil": (np.ceil, 1),
    "clip": (_clip, 3),
    "exp": (exp, 1),
    "floor": (np.floor, 1),
    "log": (log, 1),
    "log10": (log10, 1),
    "log1p": (log1p, 1),
    "log2": (log2, 1),
    "pow": (power, 2),
    "round": (np.rint, 1),
    "sigmoid": (sigmoid, 1),
    "sqrt": (np.sqrt, 1),
}

# These take two or more arguments, and join them two at a time.
CHAINED_FUNCTIONS: dict[str, Operation] = {"max": np.maximum, "min": np.minimum}
