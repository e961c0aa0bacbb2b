"""Hashes that are the same in every process."""

import numpy as np

from hedgerow.kernels.jit import inline, kernel
from hedgerow.kernels.lanes import pointer

SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: multiplying by it mixes the high bits well


def hash_strings(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a uint64 for each string, where string i is the bytes `data[offsets[i] : offsets[i + 1]]`."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    _hash(data, offsets, hashes)
    return hashes


@kernel
def _hash(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for number in range(len(hashes)):
        start = offsets[number]
        words = (offsets[number + 1] - start) >> 3
        state = np.uint64((words + 1) << 8)
        for word in range(words):
            state = _mixed(state ^ word_at(data, start + 8 * word))
        for position in range(start + 8 * words, offsets[number + 1]):
            state = _mixed(state ^ np.uint64(data[position]))
        hashes[number] = _mixed(state) if words else state


@inline
def _mixed(state: np.uint64) -> np.uint64:
    state *= SPREAD
    return state ^ (state >> np.uint64(29))


@inline
def word_at(data: np.ndarray, position: int) -> np.uint64:
    """Return the eight bytes from this position on."""
    return pointer(np.int64(data.ctypes.data) + position, np.uint64)[0]
