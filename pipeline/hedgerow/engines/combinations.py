"""Finds each row's key among those that a combination of columns took in training."""

from collections.abc import Sequence

import numpy as np

from hedgerow.engines.jit import inline, kernel
from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination

_FACTOR = np.uint64(KEY_FACTOR)


class KeyIndex:
    """A hash table, at most a quarter full so that few searches take a second step."""

    def __init__(self, combination: Combination) -> None:
        self._parts, self._keys = combination.parts, np.append(combination.keys, np.uint64(0))
        self._shift = 64 - (4 * len(self._keys)).bit_length()
        self._slots = np.full(1 << (64 - self._shift), len(combination.keys), np.uint32)
        _insert(self._keys, self._slots, self._shift)

    def positions(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's position among the keys, or their number for an unknown key."""
        keys = np.zeros(len(columns[0]), np.uint64)
        for part, values in zip(self._parts, columns, strict=True):
            if part.above is not None:
                bound = np.float64(part.above)
                values = ~(values <= bound) if part.missing_is_above else values > bound
            elif part.equals is not None:
                values = values == part.equals
            keys = (keys + values.astype(np.int64).view(np.uint64) * _FACTOR) * _FACTOR
        _replace_with_positions(keys, self._keys, self._slots, self._shift)
        return keys.view(np.int64)


@inline
def _slot_of(key: np.uint64, keys: np.ndarray, slots: np.ndarray, shift: int) -> np.uint64:
    """The slot that holds the key, or the empty one where it would go."""
    slot = key >> np.uint64(shift)
    while (keys[slots[slot]] != key) & (slots[slot] != len(keys) - 1):
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _insert(keys: np.ndarray, slots: np.ndarray, shift: int) -> None:
    for position in range(len(keys) - 1):
        slots[_slot_of(keys[position], keys, slots, shift)] = position


@kernel
def _replace_with_positions(wanted: np.ndarray, keys: np.ndarray, slots: np.ndarray, shift: int) -> None:
    for row in range(len(wanted)):
        wanted[row] = slots[_slot_of(wanted[row], keys, slots, shift)]
