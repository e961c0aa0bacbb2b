"""Finds where all the columns of a record batch lie, in one call. Asking column by column costs more than scoring.

The batch is exported through Arrow's C data interface, whose `ArrowArray` struct is read here as 64-bit words.
"""

import ctypes
from typing import Any

import numpy as np

from hedgerow.kernels.jit import kernel
from hedgerow.kernels.lanes import pointer

# The words of an `ArrowArray`.
NULL_COUNT = 1
OFFSET = 2
BUFFERS = 5
CHILDREN = 6

_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def locate_columns(batch: Any, positions: np.ndarray, table: np.ndarray) -> object:
    """Points each entry of a vector table at the batch's float column whose position is given for it.

    `positions` and `table` have shape (features,), and an entry whose position is -1 is left alone. The addresses are
    good for as long as the caller keeps the object that this returns.
    """
    _, capsule = batch.__arrow_c_array__()
    _locate(_address_in(capsule, b"arrow_array"), positions, table)
    return capsule


@kernel
def _locate(batch: int, positions: np.ndarray, table: np.ndarray) -> None:
    children = pointer(pointer(batch, np.int64)[CHILDREN], np.int64)
    for feature, vector in enumerate(table):
        if positions[feature] >= 0:
            column = pointer(children[positions[feature]], np.int64)
            buffers = pointer(column[BUFFERS], np.int64)
            vector.address = buffers[1] + column[OFFSET] * vector.itemsize
            vector.stride = vector.itemsize
            vector.validity = buffers[0] if column[NULL_COUNT] else 0
            vector.first_bit = column[OFFSET]
