"""Arrays go to kernels as addresses, so that one compiled kernel serves any mix of dtypes and strides."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.engines.jit import inline, record
from hedgerow.engines.lanes import pointer

VECTOR = record("address", "stride", "itemsize")


def addresses(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The caller keeps the arrays alive while a kernel uses these."""
    return np.array([(array.ctypes.data, array.strides[0], array.itemsize) for array in arrays], VECTOR)


@inline
def value_at(vector: Any, row: int) -> float:
    address = vector.address + row * vector.stride
    return pointer(address, np.float32)[0] if vector.itemsize == 4 else pointer(address, np.float64)[0]
