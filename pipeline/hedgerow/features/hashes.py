"""CatBoost's categories: each value is known by a hash of its text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from clickhouse_cityhash.cityhash import CityHash64

from hedgerow.values.arrays import filled, is_text, plain, plain_type
from hedgerow.values.conversion import convert
from hedgerow.values.uuids import is_uuid


def is_hashable(kind: pa.DataType) -> bool:
    """Says whether each value of this type has just one usual text, and so one hash."""
    kind = plain_type(kind)
    checks = is_text, is_uuid, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null
    return any(check(kind) for check in checks) or (pa.types.is_decimal(kind) and kind.scale == 0)


def hash_text(text: bytes) -> int:
    """Returns CatBoost's hash of a text: the low 32 bits of the 1.0 series of CityHash64, signed."""
    return (CityHash64(text) + 2**31) % 2**32 - 2**31


def hash_distinct(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct values' hashes as floats, followed by NaN for null, and each row's position among them."""
    if not pa.types.is_dictionary(column.type) or len(column.dictionary) > len(column):
        column = pc.dictionary_encode(plain(column))
    values = plain(column.dictionary)
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    if not is_text(values.type):
        values = convert(values, pa.large_string())
    hashes = [np.nan if text is None else hash_text(text) for text in values.cast(pa.large_binary()).to_pylist()]
    return np.array([*hashes, np.nan]), filled(column.indices.cast(pa.int64()), len(hashes))
