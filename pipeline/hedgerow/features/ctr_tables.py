"""Looks up, for each row, the statistics of a combination of columns: CatBoost's CTRs."""

from collections.abc import Sequence

import numpy as np

from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination
from hedgerow.kernels.hashing import HashTable, slot_of
from hedgerow.kernels.jit import kernel, stage
from hedgerow.kernels.lanes import pointer
from hedgerow.kernels.vectors import Vectors

HASH, ABOVE, ABOVE_OR_MISSING, EQUALS = range(4)
PART = np.dtype([("kind", np.int64), ("operand", np.float64)])
CHUNK_ROWS = 1024


class CombinationTable:
    def __init__(self, combination: Combination, statistics: Sequence[np.ndarray]) -> None:
        parts = [
            (ABOVE + part.missing_is_above, part.above)
            if part.above is not None
            else (HASH, 0)
            if part.equals is None
            else (EQUALS, part.equals)
            for part in combination.parts
        ]
        self._parts, self._index = np.array(parts, PART), HashTable(combination.keys)
        self._statistics = np.array(statistics)

    def look_up(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each statistic."""
        found = np.empty((len(self._statistics), len(columns[0])), np.float32)
        vectors, keys = Vectors.of(columns, found.shape[1]), np.empty(CHUNK_ROWS, np.uint64)
        _look_up(self._parts, vectors.table, *self._index.arrays, self._statistics, KEY_FACTOR, keys, found)
        return found


@stage
def _mix(values: np.ndarray, step: int, kind: int, operand: float, factor: np.uint64, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        x = np.float64(values[row * step])
        if kind == HASH:
            part = np.int64(np.int32(x))
        else:
            part = np.int64(x == operand if kind == EQUALS else (x > operand) | (kind == ABOVE_OR_MISSING) & (x != x))
        keys[row] = (keys[row] + np.uint64(part) * factor) * factor


@kernel
def _look_up(
    parts: np.ndarray,
    vectors: np.ndarray,
    known: np.ndarray,
    slots: np.ndarray,
    shift: int,
    statistics: np.ndarray,
    factor: int,
    spare: np.ndarray,
    found: np.ndarray,
) -> None:
    for first in range(0, found.shape[1], len(spare)):
        keys = spare[: found.shape[1] - first]
        keys[:] = 0
        for at, part in enumerate(parts):
            vector = vectors[at]
            address, step = vector.address + first * vector.stride, vector.stride // vector.itemsize
            if vector.itemsize == 4:
                _mix(pointer(address, np.float32), step, part.kind, part.operand, np.uint64(factor), keys)
            else:
                _mix(pointer(address, np.float64), step, part.kind, part.operand, np.uint64(factor), keys)
        for row in range(len(keys)):
            keys[row] = slots[slot_of(keys[row], known, slots, shift)]
        for at in range(len(found)):
            values, own = statistics[at], found[at, first:]
            for row in range(len(keys)):
                own[row] = values[keys[row]]
