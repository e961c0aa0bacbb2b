"""Hashes that are the same in every process, and a hash table."""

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


class HashTable:
    """Finds uint64 keys. It is at most half full, and far less if small, so few searches take a second step."""

    def __init__(self, keys: np.ndarray) -> None:
        least_bits = (2 * len(keys)).bit_length()
        roomy_bits = min(14, (16 * len(keys)).bit_length())
        bits = max(least_bits, roomy_bits, 1)
        # A slot holds a key's position. An empty one points at a spare key past the end, which is safe to read.
        padded_keys = np.append(keys, np.uint64(0))
        slots = np.full(1 << bits, len(keys), np.uint32)
        self.arrays = padded_keys, slots, 64 - bits  # as `slot_of` takes them
        self.repeated = _insert(*self.arrays)  # the position of the first key that repeats another, or -1

    def positions(self, wanted: np.ndarray) -> np.ndarray:
        """Return each wanted key's position, or the number of keys if it is unknown."""
        found = np.array(wanted, np.uint64)
        _replace_with_positions(found, *self.arrays)
        return found.view(np.int64)


@inline
def slot_of(key: np.uint64, keys: np.ndarray, slots: np.ndarray, shift: int) -> np.uint64:
    """Return the slot that holds the key, or the empty one where it would go."""
    slot = ((key ^ (key >> np.uint64(32))) * SPREAD) >> np.uint64(shift)
    while (keys[slots[slot]] != key) & (slots[slot] != len(keys) - 1):
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _insert(keys: np.ndarray, slots: np.ndarray, shift: int) -> int:
    for position in range(len(keys) - 1):
        slot = slot_of(keys[position], keys, slots, shift)
        if slots[slot] != len(keys) - 1:
            return position
        slots[slot] = position
    return -1


@kernel
def _replace_with_positions(wanted: np.ndarray, keys: np.ndarray, slots: np.ndarray, shift: int) -> None:
    for row in range(len(wanted)):
        wanted[row] = slots[slot_of(wanted[row], keys, slots, shift)]
