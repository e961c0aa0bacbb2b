"""Finds where all the columns of a record batch lie, in one call. Asking column by column costs more than scoring.

The batch is exported through Arrow's C data interface, whose `ArrowArray` struct is read here as 64-bit words.
"""

import ctypes
from typing import Any

import numpy as np

from hedgerow.kernels.jit import kernel
from hedgerow.kernels.lanes import pointer

NULL_COUNT, OFFSET, BUFFERS, CHILDREN = 1, 2, 5, 6

_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def locate_columns(batch: Any, positions: np.ndarray, table: np.ndarray) -> object:
    """Fill in the vectors whose float columns are at these positions, skipping any at -1. Returns their owner."""
    _, capsule = batch.__arrow_c_array__()
    _locate(_address_in(capsule, b"arrow_array"), positions, table)
    return capsule


@kernel
def _locate(batch: int, positions: np.ndarray, table: np.ndarray) -> None:
    children = pointer(pointer(batch, np.int64)[CHILDREN], np.int64)
    for at, vector in enumerate(table):
        if positions[at] >= 0:
            column = pointer(children[positions[at]], np.int64)
            buffers = pointer(column[BUFFERS], np.int64)
            vector.address, vector.first_bit = buffers[1] + column[OFFSET] * vector.itemsize, column[OFFSET]
            vector.stride, vector.validity = vector.itemsize, buffers[0] if column[NULL_COUNT] else 0
