"""UUIDs, which writers store as 16 bytes, marked or not, or as their usual text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.values.arrays import filled, from_numpy, from_texts, plain_type

UUID_BYTES = pa.binary(16)
UUID_PATTERN = r"^[0-9a-fA-F]{8}-?([0-9a-fA-F]{4}-?){3}[0-9a-fA-F]{12}$"
_DASH_POSITIONS = [8, 12, 16, 20]  # among the 32 digits


def is_uuid(kind: pa.DataType) -> bool:
    """Says whether a type holds exactly 16 bytes a value, whether or not it is marked as a UUID."""
    return plain_type(kind) == UUID_BYTES


def uuids_as_text(uuids: pa.Array) -> pa.Array:
    """Returns UUIDs as strings, in lower case and with dashes."""
    digits = np.frombuffer(_bytes_of(uuids.drop_null()).hex().encode(), np.uint8).reshape(-1, 32)
    texts = _fixed_width(np.insert(digits, _DASH_POSITIONS, ord("-"), axis=1).tobytes(), 36)
    return _with_nulls_of(uuids, texts.cast(pa.large_string()))


def parse_uuids(column: pa.Array) -> pa.Array:
    """Returns UUIDs from 16 bytes, or from text in either case, with or without dashes.

    Anything else raises `ValueError`.
    """
    column = column.cast(pa.large_binary())
    is_raw = holds_16_bytes(column)
    texts = column.filter(from_numpy(~is_raw)).drop_null()
    is_usual = filled(pc.match_substring_regex(texts, UUID_PATTERN), False)
    if not is_usual.all():
        odd = texts[int(is_usual.argmin())].as_py()
        raise ValueError(f"'{odd[:60].decode(errors='replace')}' is not a UUID")
    digits = _bytes_of(pc.replace_substring(texts, "-", "").cast(pa.binary(32)))
    parsed = _fixed_width(bytes.fromhex(digits.decode()), 16).cast(pa.large_binary())
    is_text = pc.and_(column.is_valid(), from_numpy(~is_raw))
    return pc.replace_with_mask(column, is_text, parsed).cast(UUID_BYTES)


def spellings_in_bytes(text: str) -> pa.Array:
    """Returns what a column of plain bytes may hold for this text: the text itself, and any UUID that it spells."""
    as_bytes = from_texts([text]).cast(pa.large_binary())
    if not re.match(UUID_PATTERN, text):
        return as_bytes
    return pa.concat_arrays([as_bytes, parse_uuids(as_bytes).cast(as_bytes.type)])


def holds_16_bytes(column: pa.Array) -> np.ndarray:
    """Says for each row whether its value could be a UUID's bytes. Polars writes a UUID as plain binary."""
    return filled(pc.binary_length(column), 0) == 16


def _bytes_of(column: pa.Array) -> bytes:
    """Returns the values of a column of fixed width, end to end."""
    width = column.type.byte_width
    first = column.offset * width
    content = memoryview(column.buffers()[1] or b"")
    return bytes(content[first : first + len(column) * width])


def _fixed_width(content: bytes, width: int) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(width), len(content) // width, [None, pa.py_buffer(content)])


def _with_nulls_of(column: pa.Array, valid_values: pa.Array) -> pa.Array:
    """Spreads `valid_values` over the rows in which `column` is not null."""
    if not column.null_count:
        return valid_values
    return pc.replace_with_mask(pa.nulls(len(column), valid_values.type), column.is_valid(), valid_values)
