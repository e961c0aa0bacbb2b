"""Finds the one type that holds the values of several."""

from collections.abc import Collection

import pyarrow as pa

from hedgerow.values.arrays import is_text, plain_type
from hedgerow.values.uuids import UUID_BYTES, is_uuid

MOST_DIGITS = 76  # in Arrow's widest decimal
_UNITS = ["s", "ms", "us", "ns"]


def promote(kinds: Collection[pa.DataType], exactly: bool, naive_is_utc: bool = False) -> pa.DataType | None:
    """Returns a plain type that holds the values of all these types, or None if there is none.

    `exactly` is for keys, whose values must be equal just when they mean the same. Large integers would merge as
    floats, and the float32 0.1 is not the float64 0.1. With `naive_is_utc`, timestamps without a zone may join those
    that have one.
    """
    kinds = {plain_type(kind) for kind in kinds} - {pa.null()}
    if not kinds:
        return pa.null()
    if len(kinds) == 1:
        return next(iter(kinds))
    if any(map(pa.types.is_floating, kinds)):
        if exactly:
            return None
        kinds = {pa.float64() if pa.types.is_decimal(kind) else kind for kind in kinds}
    elif any(map(is_uuid, kinds)):
        return UUID_BYTES if all(is_uuid(kind) or is_text(kind) for kind in kinds) else None
    elif all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in kinds):
        return _time_type(kinds, naive_is_utc=naive_is_utc)
    elif all(map(is_exact_number, kinds)) and any(map(pa.types.is_decimal, kinds)):
        return decimal_type([digits_of(kind) for kind in kinds])
    try:
        schemas = [pa.schema([("column", kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def is_exact_number(kind: pa.DataType) -> bool:
    """Says whether a type is an integer or a decimal."""
    return pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def digits_of(kind: pa.DataType) -> tuple[int, int]:
    """Returns the most digits that an integer or decimal type has before the point, and after it."""
    if pa.types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    return len(str(2**kind.bit_width)), 0


def decimal_type(digits: Collection[tuple[int, int]]) -> pa.DataType | None:
    """Returns a decimal type for numbers with each of these counts of digits, or None if Arrow has none so wide.

    Each pair is the digits before the point and after it, as `digits_of` gives them.
    """
    scale = max(0, *(after for _, after in digits))
    precision = max(1, *(before for before, _ in digits)) + scale
    if precision > MOST_DIGITS:
        return None
    return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(precision, scale)


def _time_type(kinds: Collection[pa.DataType], *, naive_is_utc: bool) -> pa.DataType | None:
    timestamps = [kind for kind in kinds if pa.types.is_timestamp(kind)]
    if not timestamps:
        return pa.date64()
    zones = {kind.tz for kind in timestamps}
    if None in zones and len(zones) > 1 and not naive_is_utc:
        return None  # a time without a zone may be local
    unit = max((kind.unit for kind in timestamps), key=_UNITS.index)
    return pa.timestamp(unit, zones.pop() if len(zones) == 1 else "UTC")
