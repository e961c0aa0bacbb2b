"""Looks up, for each row, the statistics of combinations of columns: CatBoost's CTRs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic
from hedgerow.kernels.hashing import HashTable, slot_of
from hedgerow.kernels.jit import inline, kernel, record

HASH, ABOVE, ABOVE_OR_MISSING, EQUALS = range(4)  # the kinds of part that a key is made of
PART = np.dtype([("kind", np.int64), ("column", np.int64), ("operand", np.float64)])
# Where a combination's share of each table begins. The share ends where the next combination's begins.
STARTS = record("part", "key", "slot", "statistic", "value")
CHUNK_ROWS = 1024


class _Tables(NamedTuple):
    """The tables of all combinations, end to end."""

    starts: np.ndarray  # for each combination, and one more for the ends
    parts: np.ndarray
    keys: np.ndarray  # these three are as in a `HashTable`
    slots: np.ndarray
    shifts: np.ndarray
    values: np.ndarray  # for each statistic: one for each of its combination's keys, and then one for any other key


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
        parts: list[tuple[int, int, float]] = []
        hash_tables = []
        values: list[np.ndarray] = []
        sizes = [(0, 0, 0, 0, 0)]
        for (combination, columns), statistics in by_combination.items():
            keys, slots, _ = hash_table = HashTable(combination.keys).arrays
            parts += map(_part, combination.parts, map(place_of.__getitem__, columns))
            hash_tables.append(hash_table)
            values += statistics.values()
            sizes.append((len(columns), len(keys), len(slots), len(statistics), len(statistics) * len(keys)))
        all_keys, all_slots, shifts = zip(*hash_tables, strict=True)
        self._tables = _Tables(
            starts=np.cumsum(sizes, axis=0).view(STARTS).ravel(),
            parts=np.array(parts, PART),
            keys=np.concatenate(all_keys),
            slots=np.concatenate(all_slots),
            shifts=np.array(shifts),
            values=np.concatenate(values),
        )

    def look_up(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Returns float32 values of shape (features, rows), given the numbers of each of its `columns`."""
        numbers = np.array(columns, np.float64)
        found = np.empty((len(self.features), numbers.shape[1]), np.float32)
        _look_up(self._tables, numbers, np.empty(CHUNK_ROWS, np.uint64), found)
        return found


def _part(part: KeyPart, column: int) -> tuple[int, int, float]:
    """Returns the fields of a `PART`."""
    if part.above is not None:
        kind = ABOVE_OR_MISSING if part.missing_is_above else ABOVE
        return kind, column, part.above
    if part.equals is not None:
        return EQUALS, column, part.equals
    return HASH, column, 0


@inline
def _mix(values: np.ndarray, kind: int, operand: float, keys: np.ndarray) -> None:
    """Mixes one part into each row's key."""
    factor = np.uint64(KEY_FACTOR)
    for row in range(len(keys)):
        value = values[row]
        if kind == HASH:
            part = np.int64(np.int32(value))
        elif kind == EQUALS:
            part = np.int64(value == operand)
        else:
            # With `|` and `&`, no branch depends on the data.
            part = np.int64((value > operand) | ((kind == ABOVE_OR_MISSING) & (value != value)))
        keys[row] = (keys[row] + np.uint64(part) * factor) * factor


@kernel
def _look_up(tables: _Tables, numbers: np.ndarray, scratch: np.ndarray, found: np.ndarray) -> None:
    """Fills `found` from `numbers`, which is (columns, rows), working on as many rows at a time as `scratch` holds."""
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
                _mix(numbers[part.column, first:], part.kind, part.operand, keys)
            key_positions = keys  # each key is overwritten by its position among the known keys
            for row in range(len(keys)):
                key_positions[row] = slots[slot_of(keys[row], known_keys, slots, shift)]
            for statistic in range(end.statistic - start.statistic):
                values = tables.values[start.value + statistic * len(known_keys) :]
                results = found[start.statistic + statistic, first:]
                for row in range(len(keys)):
                    results[row] = values[key_positions[row]]
