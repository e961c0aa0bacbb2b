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
    heads, lengths = runs_of(keys)
    encoded = pc.dictionary_encode(heads)
    numbers = to_numpy(encoded.indices)
    if lengths is not None:
        numbers = np.repeat(numbers, lengths)
    return numbers, encoded.dictionary


def runs_of(keys: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """Give the key and the length of each run of equal keys, both of shape (runs,), so that a run is hashed once.

    That pays only for integers in long runs, as in grouped input. Otherwise it gives all the keys, and None.
    """
    if pa.types.is_integer(keys.type) and not keys.null_count:
        values = to_numpy(keys)
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        if len(starts) < len(keys) // 4:
            return keys.take(from_numpy(starts)), np.diff(starts, append=len(keys))
    return keys, None
