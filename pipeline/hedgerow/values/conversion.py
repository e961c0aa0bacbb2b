"""Gives a column another type without changing what its values mean.

Keys, categories, expressions, `input.types` and `explain` all convert here, so they agree on what a value is.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.values.arrays import from_numpy, from_texts, is_text, plain, plain_type
from hedgerow.values.uuids import is_uuid, parse_uuids, uuids_as_text

_WIDEST_WHOLE = pa.decimal256(76, 0)
_LARGEST_EXACT_POWER = 22  # float64 holds the powers of ten up to this one
_ENDS_IN_OFFSET = r"[ T]\d\d.*(Z|[-+]\d\d(:?\d\d)?)$"


def convert(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Returns the column in the plain form of this type. A value that the type cannot hold raises `ValueError`."""
    column = plain(column)
    kind = plain_type(kind)
    if column.type == kind:
        return column
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), kind)
    try:
        if is_text(kind):
            return _as_text(column, kind)
        if is_text(column.type):
            return _parsed(column, kind)
        return _cast(column, kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ValueError(str(error)) from None


def as_counts(times: pa.Array) -> pa.Array:
    """Returns times, dates or durations as whole numbers of their own unit."""
    return times.view(pa.int32() if times.type.bit_width == 32 else pa.int64())


def value_text(column: pa.Array, row: int) -> str:
    """Returns the value in one row, as an error should show it."""
    value = plain(column.slice(row, 1))
    if value.null_count:
        return "null"
    if is_uuid(value.type):
        value = uuids_as_text(value)
    return str(value[0])


def _as_text(column: pa.Array, kind: pa.DataType) -> pa.Array:
    is_string = kind in (pa.string(), pa.large_string())
    if is_uuid(column.type) and is_string:
        return uuids_as_text(column).cast(kind)
    if is_text(column.type) or pa.types.is_fixed_size_binary(column.type):
        return column.cast(kind)
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    texts = column.cast(pa.large_string())
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        texts = _without_trailing_zeros(texts)  # or the text would depend on each file's unit
    return texts.cast(kind)


def _parsed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    if is_uuid(kind):
        return parse_uuids(texts)
    if pa.types.is_fixed_size_binary(kind):
        return texts.cast(kind)
    texts = texts.cast(pa.large_string())
    if pa.types.is_timestamp(kind):
        return _parsed_timestamps(texts, kind.unit).cast(kind)
    if pa.types.is_date(kind):
        return _cast(_parsed_timestamps(texts, "s"), kind)
    if pa.types.is_time(kind):
        day, space = from_texts(["1970-01-01", " "])
        return _parsed_timestamps(pc.binary_join_element_wise(day, texts, space), kind.unit).cast(kind)
    if pa.types.is_duration(kind):
        return _parsed(texts, pa.int64()).cast(kind)
    if pa.types.is_integer(kind):  # pandas makes floats of integers with a null, and so names a folder 7.0
        texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0*$", r"\1")
    return texts.cast(kind)


def _parsed_timestamps(texts: pa.Array, unit: str) -> pa.Array:
    """Parses texts as times in UTC. Arrow parses texts with an offset or texts without, but not both in one call."""
    texts = _without_trailing_zeros(texts)
    has_offset = pc.match_substring_regex(texts, _ENDS_IN_OFFSET)
    no_text = pa.nulls(len(texts), texts.type)
    with_offset = pc.if_else(has_offset, texts, no_text).cast(pa.timestamp(unit, "UTC"))
    without_offset = pc.if_else(has_offset, no_text, texts).cast(pa.timestamp(unit))
    return pc.coalesce(with_offset.cast(pa.timestamp(unit)), without_offset)


def _without_trailing_zeros(times: pa.Array) -> pa.Array:
    shortened = pc.replace_substring_regex(times, r"(\.\d*[1-9])0+(\D|$)", r"\1\2")
    return pc.replace_substring_regex(shortened, r"\.0+(\D|$)", r"\1")


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Casts as Arrow does, except between types where its cast is missing, refuses too much, or rounds in silence."""
    source = column.type
    if pa.types.is_decimal(source) and (pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        return _nearest_floats(column).cast(kind)
    if pa.types.is_decimal(kind) and pa.types.is_floating(source):
        return column.cast(pa.string()).cast(kind)
    if pa.types.is_decimal(kind) and (pa.types.is_integer(source) or pa.types.is_boolean(source)):
        integers = column.cast(pa.int8()) if pa.types.is_boolean(source) else column
        return integers.cast(_WIDEST_WHOLE).cast(kind)
    if pa.types.is_temporal(kind) and (pa.types.is_integer(source) or pa.types.is_decimal(source)):
        return column.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(kind)
    if pa.types.is_time(source) and pa.types.is_duration(kind):
        return as_counts(column).cast(pa.int64()).cast(pa.duration(source.unit)).cast(kind)
    if pa.types.is_timestamp(source) and pa.types.is_date(kind):
        dates = column.cast(kind)
        if not dates.cast(source).equals(column):
            raise ValueError("a date cannot hold a time of day")
        return dates
    return column.cast(kind)


def _nearest_floats(decimals: pa.Array) -> pa.Array:
    """Returns the float64 nearest to each decimal, which Arrow's own cast can miss."""
    kind = decimals.type
    if pa.types.is_decimal128(kind) and 0 <= kind.scale <= _LARGEST_EXACT_POWER and len(decimals):
        words = np.frombuffer(decimals.buffers()[1], np.int64, 2 * len(decimals), 16 * decimals.offset)
        digits = words[::2]
        upper_words = words[1::2]
        # Where floats hold both numbers exactly, a division rounds just once. That is ten times as quick as text.
        if digits.min() >= -(2**53) and digits.max() <= 2**53 and np.array_equal(upper_words, digits >> 63):
            floats = from_numpy(digits / float(10**kind.scale))
            return pc.if_else(decimals.is_valid(), floats, pa.nulls(1, floats.type)[0])
    return decimals.cast(pa.string()).cast(pa.float64())
