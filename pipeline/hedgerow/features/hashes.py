"""CatBoost's categories: each value is known by a hash of its text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from clickhouse_cityhash.cityhash import CityHash64

from hedgerow.arrays import filled, is_text, plain, plain_type
from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination


def is_hashable(kind: pa.DataType) -> bool:
    checks = pa.types.is_integer, pa.types.is_boolean, pa.types.is_null
    return is_text(kind) or any(check(plain_type(kind)) for check in checks)


def hash_text(text: bytes) -> int:
    """The low 32 bits of the 1.0 series of CityHash64, signed."""
    return (CityHash64(text) + 2**31) % 2**32 - 2**31


def hash_distinct(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values' hashes, followed by NaN for null, and each row's position among them."""
    if not pa.types.is_dictionary(column.type) or len(column.dictionary) > len(column):
        column = pc.dictionary_encode(plain(column))
    values = plain(column.dictionary)
    if not is_text(values.type):
        values = (values.cast(pa.int8()) if pa.types.is_boolean(values.type) else values).cast(pa.large_string())
    hashes = [np.nan if text is None else hash_text(text) for text in values.cast(pa.large_binary()).to_pylist()]
    return np.array([*hashes, np.nan]), filled(column.indices.cast(pa.int64()), -1)


def combined_keys(combination: Combination, columns: Sequence[np.ndarray]) -> np.ndarray:
    keys, factor = np.zeros(len(columns[0]), np.uint64), np.uint64(KEY_FACTOR)
    for part, values in zip(combination.parts, columns, strict=True):
        if part.above is not None:
            bound = np.float64(part.above)
            values = ~(values <= bound) if part.missing_is_above else values > bound
        elif part.equals is not None:
            values = values == part.equals
        keys = (keys + values.astype(np.int64).view(np.uint64) * factor) * factor
    return keys
