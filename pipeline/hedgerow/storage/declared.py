"""Gives columns the types that a job declares in `input.types`."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import from_texts, plain
from hedgerow.errors import DataError

_UNITS = {"s": "second", "ms": "millisecond", "us": "microsecond", "ns": "nanosecond"}
DECLARED_TYPES = {
    **{"string": pa.large_string(), "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "date": pa.date32()},
    **{name: pa.type_for_alias(name) for name in ("int32", "int64", "float32", "float64")},
    **{
        f"{kind}[{unit}]": pa.type_for_alias(f"{kind}[{unit}]") for kind in ("timestamp", "duration") for unit in _UNITS
    },
}


def hive_value(value: str | None) -> pa.Array:
    """As an array of one."""
    return pa.nulls(1, pa.large_string()) if value is None else from_texts([value])


def convert(name: str, column: pa.Array, types: Mapping[str, str]) -> pa.Array:
    if name not in types:
        return column
    column, kind = plain(column), DECLARED_TYPES[types[name]]
    # Arrow would count a time in whatever unit each file happens to have.
    if pa.types.is_temporal(column.type) and not pa.types.is_temporal(kind) and kind != pa.large_string():
        raise DataError(f"column '{name}' is {column.type}; declare its unit, such as timestamp[s], not {types[name]}")
    try:
        if pa.types.is_timestamp(column.type) and pa.types.is_timestamp(kind):
            return pc.floor_temporal(column, unit=_UNITS[kind.unit]).cast(pa.timestamp(kind.unit, column.type.tz))
        return column.cast(kind, safe=not pa.types.is_floating(kind))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(f"column '{name}' cannot be read as {types[name]}: {error}") from None
