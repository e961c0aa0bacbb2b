"""The columns that identify users, items and lookup rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.kernels.hashing import hash_strings
from hedgerow.values.arrays import from_numpy, is_text, plain_type, to_numpy
from hedgerow.values.conversion import convert


def in_common_type(name: str, column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == plain_type(kind):
        return column
    try:
        return convert(column, kind)
    except ValueError as error:
        raise DataError(f"column '{name}' does not fit {kind}, its type elsewhere: {error}") from None


def as_key(name: str, column: pa.Array, kind: pa.DataType, may_be_null: bool = False) -> pa.Array:
    """In one type, so that equal keys have equal bytes."""
    column = in_common_type(name, column, kind)
    is_float = pa.types.is_floating(column.type)
    if not may_be_null and (column.null_count or (is_float and np.isnan(to_numpy(column)).any())):
        raise DataError(f"the key column '{name}' holds a null; every row needs its keys")
    if is_float:  # -0.0 and 0.0 are one key
        return pc.add(column, from_numpy(np.zeros(len(column), np.float32)).cast(column.type))
    return column


def hash_keys(keys: pa.Array, seed: int = 0) -> np.ndarray:
    """A uint64 for each key, the same in every process."""
    encoded = pc.dictionary_encode(keys, null_encoding="encode")
    distinct = encoded.dictionary
    if not (is_text(keys.type) or pa.types.is_fixed_size_binary(keys.type)):
        distinct = distinct.cast(pa.large_string())
    _, offsets, data = distinct.cast(pa.large_binary()).buffers()
    ends = np.frombuffer(offsets, np.int64, len(distinct) + 1)
    return hash_strings(np.frombuffer(data or b"", np.uint8), ends, seed)[to_numpy(encoded.indices)]


def short_hashes(keys: pa.Array) -> np.ndarray:
    return (hash_keys(keys) >> np.uint64(32)).astype(np.uint32)


def group_numbers(keys: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each row's position among the distinct keys, and those keys. None is null."""
    heads, lengths = runs_of(keys)
    encoded = pc.dictionary_encode(heads)
    numbers = to_numpy(encoded.indices)
    return numbers if lengths is None else np.repeat(numbers, lengths), encoded.dictionary


def runs_of(keys: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """On grouped input, each run's key and its length, so that it is hashed once. Otherwise all the keys, and None."""
    if pa.types.is_integer(keys.type) and not keys.null_count:
        values = to_numpy(keys)
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        if len(starts) < len(keys) // 4:
            return keys.take(from_numpy(starts)), np.diff(starts, append=len(keys))
    return keys, None
