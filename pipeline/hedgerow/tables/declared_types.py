"""Gives columns the types that a job declares in `input.types`."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.values import conversion
from hedgerow.values.arrays import from_numpy, from_texts, is_text, plain, to_numpy
from hedgerow.values.promotion import decimal_type
from hedgerow.values.uuids import is_uuid

_FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_NAMED_TYPES = {
    "string": pa.large_string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "uuid": pa.uuid(),
    **{name: pa.type_for_alias(name) for name in ("int32", "int64", "uint64", "float32", "float64")},
    **{f"timestamp[{unit}]": pa.timestamp(unit) for unit in _FRACTION_DIGITS},
    **{f"duration[{unit}]": pa.duration(unit) for unit in _FRACTION_DIGITS},
}


def declared_type(name: str) -> pa.DataType:
    """The Arrow type for a name in `input.types`. It raises `ValueError` for an unknown one."""
    if name in _NAMED_TYPES:
        return _NAMED_TYPES[name]
    if match := re.fullmatch(r"decimal\((\d\d?), *(\d\d?)\)", name):
        precision, scale = map(int, match.groups())
        whole_digits = precision - scale
        if whole_digits > 0 and (kind := decimal_type([(whole_digits, scale)])):
            return kind
    raise ValueError(f'must be one of {", ".join(_NAMED_TYPES)}, or such as "decimal(38,0)", in quotes')


def hive_value(value: str | None) -> pa.Array:
    """The value of a `key=value` folder, as an array of one string or one null."""
    return pa.nulls(1, pa.large_string()) if value is None else from_texts([value])


def convert(name: str, column: pa.Array, types: Mapping[str, str]) -> pa.Array:
    """The column in its declared type, if it has one. Times are rounded down, and floats to the nearest."""
    if name not in types:
        return column
    column = plain(column)
    kind = declared_type(types[name])
    # Arrow would count a time in whatever unit each file happens to have.
    if pa.types.is_temporal(column.type) and not pa.types.is_temporal(kind) and not is_text(kind):
        raise DataError(f"column '{name}' is {column.type}; declare its unit, such as timestamp[s], not {types[name]}")
    try:
        return _converted(column, kind)
    except (ValueError, pa.ArrowNotImplementedError) as error:
        raise DataError(f"column '{name}' cannot be read as {types[name]}: {error}") from None


def _converted(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if is_uuid(kind):
        return pa.ExtensionArray.from_storage(kind, conversion.convert(column, kind))
    if pa.types.is_floating(kind) and pa.types.is_integer(column.type):
        return column.cast(kind, safe=False)
    if pa.types.is_date(kind) and is_text(column.type):
        return _converted(column, pa.timestamp("s")).cast(kind)
    if pa.types.is_date(kind) and pa.types.is_timestamp(column.type):
        return column.cast(kind)  # the day in the column's own zone
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        if pa.types.is_timestamp(kind) and pa.types.is_timestamp(column.type):
            kind = pa.timestamp(kind.unit, column.type.tz)
        column = _rounded_down(column, kind.unit)
    return conversion.convert(column, kind)


def _rounded_down(times: pa.Array, unit: str) -> pa.Array:
    """Round times down to a unit. It works on their counts, since the clock in a zone repeats an hour each year."""
    digits = _FRACTION_DIGITS[unit]
    if is_text(times.type):
        # The spare digits become one zero, so that a point is never left with nothing after it.
        return pc.replace_substring_regex(times, rf"(:\d\d\.\d{{{digits}}})\d+", r"\10")
    stored_unit = getattr(times.type, "unit", unit)
    spare_digits = _FRACTION_DIGITS[stored_unit] - digits
    if spare_digits <= 0:
        return times
    counts = conversion.as_counts(times)
    remainders = np.mod(to_numpy(counts), 10**spare_digits)
    return pc.subtract(counts, from_numpy(remainders)).view(times.type)
