"""CatBoost's categories: each value is known by a hash of its text."""

import numpy as np
import pyarrow as pa

from hedgerow.kernels.city_hash import city_hashes
from hedgerow.kernels.key_values import key_values
from hedgerow.values.arrays import is_text, plain_type
from hedgerow.values.conversion import convert
from hedgerow.values.uuids import is_uuid


def is_hashable(kind: pa.DataType) -> bool:
    """Says whether each value of this type has just one usual text, and so one hash."""
    kind = plain_type(kind)
    checks = is_text, is_uuid, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null
    return any(check(kind) for check in checks) or (pa.types.is_decimal(kind) and kind.scale == 0)


def hash_values(values: pa.Array) -> np.ndarray:
    """Returns the hash of each value of a `plain` array, as int64. A null's hash is arbitrary."""
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    if not is_text(values.type):
        values = convert(values, pa.large_string())
    data, offsets = key_values(values)
    assert offsets is not None
    return city_hashes(data, offsets)
