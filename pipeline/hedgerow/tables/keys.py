"""The columns that identify users, items and lookup rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.kernels.hashing import hash_strings
from hedgerow.values.arrays import from_numpy, is_text, plain_type, to_numpy
from hedgerow.values.conversion import convert


def in_common_type(name: str, column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert one file's column to `kind`, the type that it has across all files, or raise `DataError`."""
    if column.type == plain_type(kind):
        return column
    try:
        return convert(column, kind)
    except ValueError as error:
        raise DataError(f"column '{name}' does not fit {kind}, its type elsewhere: {error}") from None


def as_key(name: str, column: pa.Array, kind: pa.DataType, may_be_null: bool = False) -> pa.Array:
    """Convert a key column to `kind`, so that equal keys have equal bytes.

    Unless it `may_be_null`, a null or a NaN raises `DataError`.
    """
    column = in_common_type(name, column, kind)
    if not may_be_null and _has_missing_values(column):
        raise DataError(f"the key column '{name}' holds a null; every row needs its keys")
    if pa.types.is_floating(column.type):  # adding zero turns -0.0 into 0.0, so that they are one key
        return pc.add(column, from_numpy(np.zeros(len(column), np.float32)).cast(column.type))
    return column


def _has_missing_values(column: pa.Array) -> bool:
    if column.null_count:
        return True
    return pa.types.is_floating(column.type) and bool(np.isnan(to_numpy(column)).any())


def hash_keys(keys: pa.Array) -> np.ndarray:
    """Hash each key to a uint64, shape (rows,), that is the same in every process."""
    encoded = pc.dictionary_encode(keys, null_encoding="encode")
    distinct = encoded.dictionary
    if not (is_text(keys.type) or pa.types.is_fixed_size_binary(keys.type)):
        distinct = distinct.cast(pa.large_string())
    _, offsets, data = distinct.cast(pa.large_binary()).buffers()
    ends = np.frombuffer(offsets, np.int64, len(distinct) + 1)
    distinct_hashes = hash_strings(np.frombuffer(data or b"", np.uint8), ends)
    return distinct_hashes[to_numpy(encoded.indices)]


def short_hashes(keys: pa.Array) -> np.ndarray:
    """Hash each key to a uint32, shape (rows,): the upper half of `hash_keys`."""
    return (hash_keys(keys) >> np.uint64(32)).astype(np.uint32)


def group_numbers(keys: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Give each row's position among the distinct keys, shape (rows,), and those keys. No key may be null."""
    starts = run_starts(keys)
    if len(starts) > len(keys) // 2:
        encoded = pc.dictionary_encode(keys)
        return to_numpy(encoded.indices), encoded.dictionary
    # Grouped input has runs of one key, which need be hashed only once.
    encoded = pc.dictionary_encode(keys.take(from_numpy(starts)))
    return np.repeat(to_numpy(encoded.indices), np.diff(starts, append=len(keys))), encoded.dictionary


def ordered_numbers(keys: pa.Array) -> np.ndarray:
    """Number each row's key from 0, shape (rows,), so that a smaller key has a smaller number. No key may be null."""
    numbers, distinct = group_numbers(keys)
    places = np.empty(len(distinct), numbers.dtype)
    places[to_numpy(pc.array_sort_indices(distinct))] = np.arange(len(distinct))
    return places[numbers]


def run_starts(keys: pa.Array) -> np.ndarray:
    """The positions of the keys that differ from the one before, the first included. No key may be null."""
    is_start = np.ones(len(keys), bool)
    if pa.types.is_integer(keys.type):  # NumPy is several times as fast as Arrow
        values = to_numpy(keys)
        np.not_equal(values[1:], values[:-1], out=is_start[1:])
    elif len(keys) > 1:
        is_start[1:] = to_numpy(pc.not_equal(keys[1:], keys[:-1]))
    return np.flatnonzero(is_start)
