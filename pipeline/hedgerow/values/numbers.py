"""Columns as floats, with NaN for null."""

from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa

from hedgerow.values.arrays import filled, plain, plain_type
from hedgerow.values.conversion import as_counts, convert

_FLOATS = pa.float32(), pa.float64()


def is_number(kind: pa.DataType) -> bool:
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
    """Values within the bounds become NaN."""
    low, high = np.array(bounds)  # NumPy would round Python floats to a float32 column's precision
    return np.where((values >= low) & (values <= high), np.nan, values)


def as_floats(column: pa.Array | np.ndarray) -> np.ndarray:
    """float32 where that holds every value of the type, and otherwise float64."""
    if isinstance(column, np.ndarray):
        narrow = np.can_cast(column.dtype, np.float32)
        return np.require(column, np.float32 if narrow else np.float64, "A")
    if column.type not in _FLOATS:
        column = plain(column)
        if pa.types.is_temporal(column.type):  # a job has put it in the unit that it declares
            column = as_counts(column)
        elif pa.types.is_decimal(column.type):
            column = convert(column, pa.float64())
        narrow = column.type in (pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16(), pa.float32())
        column = column.cast(pa.float32() if narrow else pa.float64(), safe=False)
    return filled(column, np.nan)
