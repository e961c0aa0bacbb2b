"""Looks up, for each row, the statistics of combinations of columns: CatBoost's CTRs.

CatBoost mixes a combination's parts into a key one after another. Multiplied out, the key is the sum of each part
times a *weight*, which is a power of `KEY_FACTOR`. That mixes its high bits well, so they serve as its hash.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic
from hedgerow.kernels.jit import inline, kernel, record

HASH, ABOVE, ABOVE_OR_MISSING, EQUALS = range(4)  # the kinds of part that a key is made of
PART = np.dtype([("kind", np.int64), ("operand", np.float64), ("column", np.int64), ("weight", np.uint64)])
# Where a combination's share of each table begins. The share ends where the next combination's begins.
STARTS = record("part", "key", "slot", "statistic", "value")
CHUNK_ROWS = 1024

# A hash table is at most half full. A small one is far emptier, so that few searches take a second step.
ROOMY_SLOTS_A_KEY = 8
MOST_ROOMY_SLOTS = 1 << 15


class _Tables(NamedTuple):
    """The tables of all combinations, end to end."""

    starts: np.ndarray  # for each combination, and one more for the ends
    parts: np.ndarray
    keys: np.ndarray  # a combination's known keys, and then a spare that stands for any other
    slots: np.ndarray  # its hash table, of positions among those keys. An empty slot points at the spare.
    shifts: np.ndarray  # which take a key to its first slot
    values: np.ndarray  # for each statistic, one for each of its combination's keys


class CtrTables:
    """Works out some features whose rule is a `Statistic`. Those that share a combination share one search a row.

    `columns` lists the positions of the columns that it reads, and `features` the numbers of the features it gives.
    """

    def __init__(self, features: Mapping[int, Feature]) -> None:
        by_combination: dict[tuple[Combination, tuple[int, ...]], dict[int, np.ndarray]] = {}
        for number, feature in features.items():
            assert isinstance(feature.rule, Statistic)
            by_combination.setdefault((feature.rule.combination, feature.columns), {})[number] = feature.rule.values
        self.columns = sorted({position for feature in features.values() for position in feature.columns})
        self.features = np.array([number for statistics in by_combination.values() for number in statistics])

        place_of = {position: place for place, position in enumerate(self.columns)}
        spare_key = np.zeros(1, np.uint64)
        parts = []
        keys = []
        values: list[np.ndarray] = []
        shifts = []
        sizes = [(0, 0, 0, 0, 0)]
        for (combination, columns), statistics in by_combination.items():
            for number, (part, position) in enumerate(zip(combination.parts, columns, strict=True)):
                weight = pow(KEY_FACTOR, len(columns) - number + 1, 2**64)
                parts.append((*_kind_and_operand(part), place_of[position], weight))
            keys += [combination.keys, spare_key]
            values += statistics.values()
            key_count = len(combination.keys) + 1
            slot_bits = (max(2 * key_count, min(ROOMY_SLOTS_A_KEY * key_count, MOST_ROOMY_SLOTS)) - 1).bit_length()
            shifts.append(64 - slot_bits)
            sizes.append((len(columns), key_count, 1 << slot_bits, len(statistics), len(statistics) * key_count))
        starts = np.cumsum(sizes, axis=0).view(STARTS).ravel()
        self._tables = _Tables(
            starts=starts,
            parts=np.array(parts, PART),
            keys=np.concatenate(keys),
            slots=np.empty(starts["slot"][-1], np.uint32),
            shifts=np.array(shifts, np.uint64),
            values=np.concatenate(values),
        )
        _fill_slots(self._tables)

    def look_up(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Returns float32 values of shape (features, rows), given the numbers of each of its `columns`."""
        numbers = np.array(columns, np.float64)
        with np.errstate(invalid="ignore"):  # a column that does not hold hashes is never read as such
            hashes = numbers.astype(np.int32)
        found = np.empty((len(self.features), numbers.shape[1]), np.float32)
        _look_up(self._tables, numbers, hashes, np.empty(CHUNK_ROWS, np.uint64), found)
        return found


def _kind_and_operand(part: KeyPart) -> tuple[int, float]:
    if part.above is not None:
        kind = ABOVE_OR_MISSING if part.missing_is_above else ABOVE
        return kind, part.above
    if part.equals is not None:
        return EQUALS, part.equals
    return HASH, 0


@inline
def _slot_of(key: np.uint64, keys: np.ndarray, slots: np.ndarray, shift: np.uint64) -> np.uint64:
    """Returns the slot that holds the key, or the empty one where it would go."""
    slot = key >> shift
    while (keys[slots[slot]] != key) & (slots[slot] != len(keys) - 1):
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _fill_slots(tables: _Tables) -> None:
    for combination, shift in enumerate(tables.shifts):
        start = tables.starts[combination]
        end = tables.starts[combination + 1]
        keys = tables.keys[start.key : end.key]
        slots = tables.slots[start.slot : end.slot]
        slots[:] = len(keys) - 1
        for position in range(len(keys) - 1):
            slots[_slot_of(keys[position], keys, slots, shift)] = position


@inline
def _add_part(part: np.void, numbers: np.ndarray, hashes: np.ndarray, keys: np.ndarray) -> None:
    """Adds one part to each row's key, given its column both as numbers and as hashes."""
    weight = part["weight"]
    operand = part["operand"]
    nothing = np.uint64(0)
    if part["kind"] == HASH:
        for row in range(len(keys)):
            keys[row] += np.uint64(np.int64(hashes[row])) * weight
    elif part["kind"] == ABOVE:
        for row in range(len(keys)):
            keys[row] += weight if numbers[row] > operand else nothing
    elif part["kind"] == ABOVE_OR_MISSING:
        for row in range(len(keys)):
            keys[row] += nothing if numbers[row] <= operand else weight
    else:
        for row in range(len(keys)):
            keys[row] += weight if numbers[row] == operand else nothing


@kernel
def _look_up(tables: _Tables, numbers: np.ndarray, hashes: np.ndarray, scratch: np.ndarray, found: np.ndarray) -> None:
    """Fills `found` from columns of shape (columns, rows), working on as many rows at a time as `scratch` holds."""
    row_count = numbers.shape[1]
    for combination, shift in enumerate(tables.shifts):
        start = tables.starts[combination]
        end = tables.starts[combination + 1]
        known_keys = tables.keys[start.key : end.key]
        slots = tables.slots[start.slot : end.slot]
        for first in range(0, row_count, len(scratch)):
            keys = scratch[: row_count - first]
            keys[:] = 0
            for part in tables.parts[start.part : end.part]:
                _add_part(part, numbers[part.column, first:], hashes[part.column, first:], keys)
            key_positions = keys  # each key is overwritten by its position among the known keys
            for row in range(len(keys)):
                key_positions[row] = slots[_slot_of(keys[row], known_keys, slots, shift)]
            for statistic in range(end.statistic - start.statistic):
                values = tables.values[start.value + statistic * len(known_keys) :]
                results = found[start.statistic + statistic, first:]
                for row in range(len(keys)):
                    results[row] = values[key_positions[row]]
