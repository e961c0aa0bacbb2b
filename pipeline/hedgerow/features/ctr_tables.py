"""Looks up, for each row, the statistics of a combination of columns: CatBoost's CTRs."""

from collections.abc import Sequence

import numpy as np

from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination, KeyPart
from hedgerow.kernels.hashing import HashTable, slot_of
from hedgerow.kernels.jit import kernel, subkernel
from hedgerow.kernels.lanes import pointer
from hedgerow.kernels.vectors import Vectors

HASH, ABOVE, ABOVE_OR_MISSING, EQUALS = range(4)  # the kinds of part that a key is made of
PART = np.dtype([("kind", np.int64), ("operand", np.float64)])
CHUNK_ROWS = 1024


class CombinationTable:
    """The statistics that share one combination. Each has a value for each of its keys, then one for any other key."""

    def __init__(self, combination: Combination, statistics: Sequence[np.ndarray]) -> None:
        self._parts = np.array([_kind_and_operand(part) for part in combination.parts], PART)
        self._index = HashTable(combination.keys)
        self._statistics = np.array(statistics)

    def look_up(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Returns float32 values of shape (statistics, rows), given a column of floats for each part of the key."""
        row_count = len(columns[0])
        found = np.empty((len(self._statistics), row_count), np.float32)
        vectors = Vectors.of(columns, row_count)
        scratch = np.empty(CHUNK_ROWS, np.uint64)
        _look_up(self._parts, vectors.table, *self._index.arrays, self._statistics, KEY_FACTOR, scratch, found)
        return found


def _kind_and_operand(part: KeyPart) -> tuple[int, float]:
    if part.above is not None:
        kind = ABOVE_OR_MISSING if part.missing_is_above else ABOVE
        return kind, part.above
    if part.equals is not None:
        return EQUALS, part.equals
    return HASH, 0


@subkernel
def _mix(values: np.ndarray, step: int, kind: int, operand: float, factor: np.uint64, keys: np.ndarray) -> None:
    """Mixes one part into each row's key. A row's value is `values[row * step]`."""
    for row in range(len(keys)):
        value = np.float64(values[row * step])
        if kind == HASH:
            part = np.int64(np.int32(value))
        elif kind == EQUALS:
            part = np.int64(value == operand)
        else:
            # With `|` and `&`, no branch depends on the data.
            part = np.int64((value > operand) | ((kind == ABOVE_OR_MISSING) & (value != value)))
        keys[row] = (keys[row] + np.uint64(part) * factor) * factor


@kernel
def _look_up(
    parts: np.ndarray,
    vectors: np.ndarray,
    known_keys: np.ndarray,
    slots: np.ndarray,
    shift: int,
    statistics: np.ndarray,
    factor: int,
    scratch: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fills `found`, of shape (statistics, rows), working on as many rows at a time as `scratch` holds."""
    for first in range(0, found.shape[1], len(scratch)):
        keys = scratch[: found.shape[1] - first]
        keys[:] = 0
        for position, part in enumerate(parts):
            vector = vectors[position]
            address = vector.address + first * vector.stride
            step = vector.stride // vector.itemsize
            if vector.itemsize == 4:
                _mix(pointer(address, np.float32), step, part.kind, part.operand, np.uint64(factor), keys)
            else:
                _mix(pointer(address, np.float64), step, part.kind, part.operand, np.uint64(factor), keys)
        key_positions = keys  # each key is overwritten by its position among the known keys
        for row in range(len(keys)):
            key_positions[row] = slots[slot_of(keys[row], known_keys, slots, shift)]
        for statistic in range(len(found)):
            values = statistics[statistic]
            results = found[statistic, first:]
            for row in range(len(keys)):
                results[row] = values[key_positions[row]]
