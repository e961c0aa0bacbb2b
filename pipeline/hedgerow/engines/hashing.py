"""A hash of byte strings that is the same in every process."""

import numpy as np

from hedgerow.engines.jit import kernel


def hash_strings(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A uint32 for each `data[offsets[i] : offsets[i + 1]]`."""
    hashes = np.empty(len(offsets) - 1, np.uint32)
    _hash(data, offsets, hashes)
    return hashes


@kernel
def _hash(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for number in range(len(hashes)):
        state = np.uint64(1)
        for at in range(offsets[number], offsets[number + 1]):
            state = (state ^ np.uint64(data[at])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[number] = state >> np.uint64(32)
