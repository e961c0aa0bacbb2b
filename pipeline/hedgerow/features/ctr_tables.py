"""Looks up, for each row, the statistics of combinations of columns: CatBoost's CTRs.

`features/ctr_searches.py` says how a key is made. Its high bits are well mixed, so they serve as its hash.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.features.ctr_searches import Parts, plan_searches, weights_of
from hedgerow.forests.forest import Feature, KeyPart
from hedgerow.kernels.jit import inline, kernel, record, subkernel

HASH, ABOVE, ABOVE_OR_MISSING, EQUALS = range(4)  # the kinds of part that a key is made of
PART = np.dtype([("kind", np.int64), ("operand", np.float64), ("column", np.int64), ("weight", np.uint64)])
# Where a search's or a choice's share of each table begins. The share ends where the next one's begins.
SEARCH_STARTS = record("part", "key", "slot", "choice")
CHOICE_STARTS = record("condition", "statistic", "value")
CHUNK_ROWS = 1024

# A hash table is at most half full. A small one is far emptier, so that few searches take a second step.
ROOMY_SLOTS_A_KEY = 8
MOST_ROOMY_SLOTS = 1 << 15


class _Tables(NamedTuple):
    """The tables of all searches, end to end."""

    searches: np.ndarray  # the starts of each, and one more for the ends
    parts: np.ndarray
    keys: np.ndarray  # a search's known keys, and then a spare that stands for any other
    slots: np.ndarray  # its hash table, of places among those keys. An empty slot points at the spare.
    shifts: np.ndarray  # which take a key to its first slot
    choices: np.ndarray  # the starts of each, and one more for the ends
    conditions: np.ndarray  # each is a part whose weight is its bit of the answers
    values: np.ndarray


class CtrTables:
    """Works out some features whose rule is a `Statistic`.

    `columns` lists the positions of the columns that it reads, and `features` the numbers of the features it gives.
    """

    def __init__(self, features: Mapping[int, Feature]) -> None:
        searches = plan_searches(features)
        choices = [choice for search in searches for choice in search.choices]
        self.columns = sorted({position for feature in features.values() for position in feature.columns})
        self.features = np.array([number for choice in choices for number in choice.values])
        place_of = {position: place for place, position in enumerate(self.columns)}

        def records(parts: Parts, weights: Sequence[int]) -> list[tuple[int, float, int, int]]:
            weighted = zip(parts, weights, strict=True)
            return [(*_kind_and_operand(part), place_of[position], weight) for (part, position), weight in weighted]

        parts = []
        keys = []
        shifts = []
        search_sizes = [(0, 0, 0, 0)]
        for search in searches:
            parts += records(search.parts, weights_of(len(search.parts)))
            keys += [search.keys, np.zeros(1, np.uint64)]
            key_count = len(search.keys) + 1
            slot_bits = (max(2 * key_count, min(ROOMY_SLOTS_A_KEY * key_count, MOST_ROOMY_SLOTS)) - 1).bit_length()
            shifts.append(64 - slot_bits)
            search_sizes.append((len(search.parts), key_count, 1 << slot_bits, len(search.choices)))

        conditions = []
        choice_sizes = [(0, 0, 0)]
        for choice in choices:
            conditions += records(choice.conditions, [1 << bit for bit in range(len(choice.conditions))])
            choice_sizes.append((len(choice.conditions), len(choice.values), sum(map(len, choice.values.values()))))

        search_starts = np.cumsum(search_sizes, axis=0).view(SEARCH_STARTS).ravel()
        self._tables = _Tables(
            searches=search_starts,
            parts=np.array(parts, PART),
            keys=np.concatenate(keys),
            slots=np.empty(search_starts["slot"][-1], np.uint32),
            shifts=np.array(shifts, np.uint64),
            choices=np.cumsum(choice_sizes, axis=0).view(CHOICE_STARTS).ravel(),
            conditions=np.array(conditions, PART),
            values=np.concatenate([values for choice in choices for values in choice.values.values()]),
        )
        _fill_slots(self._tables)

    def look_up(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Returns float32 values of shape (features, rows), given the numbers of each of its `columns`."""
        numbers = np.array(columns, np.float64)
        with np.errstate(invalid="ignore"):  # a column that does not hold hashes is never read as such
            hashes = numbers.astype(np.int32)
        found = np.empty((len(self.features), numbers.shape[1]), np.float32)
        places = np.empty(numbers.shape[1], np.uint32)
        _look_up(self._tables, numbers, hashes, np.empty(CHUNK_ROWS, np.uint64), places, found)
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
    for search, shift in enumerate(tables.shifts):
        start = tables.searches[search]
        end = tables.searches[search + 1]
        keys = tables.keys[start.key : end.key]
        slots = tables.slots[start.slot : end.slot]
        slots[:] = len(keys) - 1
        for position in range(len(keys) - 1):
            slots[_slot_of(keys[position], keys, slots, shift)] = position


@subkernel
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
def _look_up(
    tables: _Tables, numbers: np.ndarray, hashes: np.ndarray, scratch: np.ndarray, places: np.ndarray, found: np.ndarray
) -> None:
    """Fills `found` from columns of shape (columns, rows), working on as many rows at a time as `scratch` holds."""
    for search, shift in enumerate(tables.shifts):
        start = tables.searches[search]
        end = tables.searches[search + 1]
        known_keys = tables.keys[start.key : end.key]
        slots = tables.slots[start.slot : end.slot]
        for first in range(0, len(places), len(scratch)):
            keys = scratch[: len(places) - first]
            keys[:] = 0
            for part in tables.parts[start.part : end.part]:
                _add_part(part, numbers[part.column, first:], hashes[part.column, first:], keys)
            chunk_places = places[first:]
            for row in range(len(keys)):
                chunk_places[row] = slots[_slot_of(keys[row], known_keys, slots, shift)]
        for choice in range(start.choice, end.choice):
            _choose(tables, choice, len(known_keys), numbers, hashes, scratch, places, found)


@inline
def _choose(
    tables: _Tables,
    choice: int,
    key_count: int,
    numbers: np.ndarray,
    hashes: np.ndarray,
    scratch: np.ndarray,
    places: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fills the rows of `found` for one choice's statistics, given the place of each row's key."""
    start = tables.choices[choice]
    end = tables.choices[choice + 1]
    conditions = tables.conditions[start.condition : end.condition]
    for first in range(0, len(places), len(scratch)):
        picks = scratch[: len(places) - first]
        chunk_places = places[first:]
        for row in range(len(picks)):
            picks[row] = np.uint64(chunk_places[row]) << np.uint64(len(conditions))
        for part in conditions:
            _add_part(part, numbers[part.column, first:], hashes[part.column, first:], picks)
        for statistic in range(end.statistic - start.statistic):
            values = tables.values[start.value + statistic * (key_count << len(conditions)) :]
            results = found[start.statistic + statistic, first:]
            for row in range(len(picks)):
                results[row] = values[picks[row]]
