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
PART = np.dtype(
    [("kind", np.int32), ("column", np.int32), ("above", np.float32), ("equals", np.int32), ("weight", np.uint64)]
)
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


class _Scratch(NamedTuple):
    keys: np.ndarray  # for a chunk of rows
    places: np.ndarray  # of every row's key, among those that one search knows
    picks: np.ndarray  # for a chunk of rows, where their values are among those of a statistic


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

        def records(parts: Parts, weights: Sequence[int]) -> list[tuple[int, int, float, int, int]]:
            return [
                (_kind_of(part), place_of[position], part.above or 0, part.equals or 0, weight)
                for (part, position), weight in zip(parts, weights, strict=True)
            ]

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
        all_parts = np.concatenate([self._tables.parts, self._tables.conditions])
        self._holds_hashes = np.zeros(len(self.columns), bool)
        self._holds_hashes[all_parts["column"][np.isin(all_parts["kind"], [HASH, EQUALS])]] = True

    def look_up(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Returns float32 values of shape (features, rows), given the numbers of each of its `columns`."""
        rows = len(columns[0])
        # A column holds either hashes or floats. Both take 32 bits, so they share an array.
        hashes = np.empty((len(columns), rows), np.int32)
        floats = hashes.view(np.float32)
        with np.errstate(over="ignore"):
            for place, holds_hashes in enumerate(self._holds_hashes.tolist()):
                (hashes if holds_hashes else floats)[place] = columns[place]
        found = np.empty((len(self.features), rows), np.float32)
        scratch = _Scratch(np.empty(CHUNK_ROWS, np.uint64), np.empty(rows, np.uint32), np.empty(CHUNK_ROWS, np.uint32))
        _look_up(self._tables, floats, hashes, scratch, found)
        return found


def _kind_of(part: KeyPart) -> int:
    if part.above is not None:
        return ABOVE_OR_MISSING if part.missing_is_above else ABOVE
    return HASH if part.equals is None else EQUALS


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
def _add_part(part: np.void, floats: np.ndarray, hashes: np.ndarray, totals: np.ndarray) -> None:
    """Adds one part to each row's key or pick, given its column both as floats and as hashes."""
    weight = part["weight"]
    above = part["above"]
    equals = part["equals"]
    nothing = np.uint64(0)
    if part["kind"] == HASH:
        for row in range(len(totals)):
            totals[row] += np.uint64(np.int64(hashes[row])) * weight
    elif part["kind"] == ABOVE:
        for row in range(len(totals)):
            totals[row] += weight if floats[row] > above else nothing
    elif part["kind"] == ABOVE_OR_MISSING:
        for row in range(len(totals)):
            totals[row] += nothing if floats[row] <= above else weight
    else:
        for row in range(len(totals)):
            totals[row] += weight if hashes[row] == equals else nothing


@kernel
def _look_up(tables: _Tables, floats: np.ndarray, hashes: np.ndarray, scratch: _Scratch, found: np.ndarray) -> None:
    """Fills `found` from columns of shape (columns, rows)."""
    rows = len(scratch.places)
    for search, shift in enumerate(tables.shifts):
        start = tables.searches[search]
        end = tables.searches[search + 1]
        known_keys = tables.keys[start.key : end.key]
        slots = tables.slots[start.slot : end.slot]
        for first in range(0, rows, CHUNK_ROWS):
            keys = scratch.keys[: rows - first]
            keys[:] = 0
            for part in tables.parts[start.part : end.part]:
                _add_part(part, floats[part.column, first:], hashes[part.column, first:], keys)
            places = scratch.places[first:]
            for row in range(len(keys)):
                places[row] = slots[_slot_of(keys[row], known_keys, slots, shift)]
        for choice in range(start.choice, end.choice):
            _choose(tables, choice, len(known_keys), floats, hashes, scratch, found)


@inline
def _choose(
    tables: _Tables,
    choice: int,
    key_count: int,
    floats: np.ndarray,
    hashes: np.ndarray,
    scratch: _Scratch,
    found: np.ndarray,
) -> None:
    """Fills the rows of `found` for one choice's statistics, given the place of each row's key."""
    start = tables.choices[choice]
    end = tables.choices[choice + 1]
    conditions = tables.conditions[start.condition : end.condition]
    rows = len(scratch.places)
    for first in range(0, rows, CHUNK_ROWS):
        picks = scratch.picks[: rows - first]
        places = scratch.places[first:]
        answer_count = np.uint32(1 << len(conditions))
        for row in range(len(picks)):
            picks[row] = places[row] * answer_count
        for part in conditions:
            _add_part(part, floats[part.column, first:], hashes[part.column, first:], picks)
        for statistic in range(end.statistic - start.statistic):
            values = tables.values[start.value + statistic * key_count * answer_count :]
            results = found[start.statistic + statistic, first:]
            for row in range(len(picks)):
                results[row] = values[picks[row]]
