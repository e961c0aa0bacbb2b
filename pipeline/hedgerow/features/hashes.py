"""CatBoost's categories: each value is known by a hash of its text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from clickhouse_cityhash.cityhash import CityHash64

from hedgerow.values.arrays import is_text, plain, plain_type, to_numpy
from hedgerow.values.conversion import convert
from hedgerow.values.uuids import is_uuid


def is_hashable(kind: pa.DataType) -> bool:
    """Says whether each value of this type has just one usual text, and so one hash."""
    kind = plain_type(kind)
    checks = is_text, is_uuid, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null
    return any(check(kind) for check in checks) or (pa.types.is_decimal(kind) and kind.scale == 0)


def hash_texts(texts: Sequence[bytes]) -> np.ndarray:
    """Returns CatBoost's hash of each text: the low 32 bits of the 1.0 series of CityHash64, as int32."""
    return np.fromiter(map(CityHash64, texts), np.uint64, len(texts)).astype(np.int32)


def hash_values(column: pa.Array) -> np.ndarray:
    """Returns each value's hash as a float64, or NaN for a null."""
    values = plain(column)
    if values.null_count:
        hashes = np.full(len(values), np.nan)
        hashes[to_numpy(values.is_valid())] = hash_values(values.drop_null())
        return hashes
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    if not is_text(values.type):
        values = convert(values, pa.large_string())
    return hash_texts(values.cast(pa.large_binary()).to_pylist()).astype(np.float64)
