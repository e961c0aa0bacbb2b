"""Reads values as numbers: columns as floats, with NaN for null, and single values exactly."""

from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa

from hedgerow.values.arrays import filled, plain, plain_type
from hedgerow.values.conversion import as_counts, convert

FLOATS = pa.float32(), pa.float64()
_FITS_FLOAT32 = pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16(), pa.float32()
_SIGN_BIT = np.uint32(1 << 31)


def is_number(kind: pa.DataType) -> bool:
    """Says whether a type holds numbers. Booleans count, and so does the type that holds only nulls."""
    checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null
    return any(check(plain_type(kind)) for check in checks)


def as_number(value: str | int | float | bool) -> Decimal | None:
    """Returns the number that a value is or spells, or None if there is none. True counts as 1, and false as 0."""
    text = str(value).lower()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return None
    return None if number.is_nan() or "_" in text else number


def without_band(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """Returns the values with NaN in place of those within the bounds, both of which are included."""
    low, high = np.array(bounds)  # NumPy would round Python floats to a float32 column's precision
    return np.where((values >= low) & (values <= high), np.nan, values)


def as_floats(column: pa.Array | np.ndarray) -> np.ndarray:
    """Returns a column as floats, with NaN for null: float32 if that holds every value of its type, or else float64."""
    if isinstance(column, np.ndarray):
        fits_float32 = np.can_cast(column.dtype, np.float32)
        return column.astype(np.float32 if fits_float32 else np.float64, copy=not column.flags.aligned)
    if column.type not in FLOATS:
        column = plain(column)
        if pa.types.is_temporal(column.type):  # a job has put it in the unit that it declares
            column = as_counts(column)
        elif pa.types.is_decimal(column.type):
            column = convert(column, pa.float64())
        fits_float32 = column.type in _FITS_FLOAT32
        column = column.cast(pa.float32() if fits_float32 else pa.float64(), safe=False)
    return filled(column, np.nan)


def rising_with(floats: np.ndarray) -> np.ndarray:
    """Returns a uint32 for each float, which never falls as the float rises. No float may be NaN.

    Floats that round to one float32 get the same number, and so do the two zeros.
    """
    with np.errstate(over="ignore"):
        rounded = floats.astype(np.float32) + np.float32(0)  # adding zero turns -0.0 into 0.0
    bits = rounded.view(np.uint32)
    # As integers, negative floats run backwards and lie above the others.
    return np.where(rounded < 0, ~bits, bits | _SIGN_BIT)
