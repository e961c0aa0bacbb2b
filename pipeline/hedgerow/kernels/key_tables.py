"""Hash tables that number the values of a key column exactly, however their hashes collide.

Kernels take a column as `(data, offsets)`. Either `offsets` is None and `data` has a uint64 for each value, or `data`
is bytes and value i is `data[offsets[i] : offsets[i + 1]]`.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.kernels.hashing import SPREAD, hash_strings, word_at
from hedgerow.kernels.jit import inline, kernel
from hedgerow.kernels.lanes import prefetch

AHEAD = 16  # how many rows early a large table's memory is asked for
DIRECT_SLOTS_A_KEY = 3  # which take the memory that a hash table would
SMALL_SLOTS = 1 << 16
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(0xFFFFFFFF)


class KeyValues(NamedTuple):
    """A key column with no regard for its type or its nulls."""

    data: np.ndarray
    offsets: np.ndarray | None = None

    @property
    def rows(self) -> int:
        return len(self.data) if self.offsets is None else len(self.offsets) - 1

    def hashes(self) -> np.ndarray:
        """Return a uint64 for each value, the same in every process."""
        if self.offsets is not None:
            return hash_strings(self.data, self.offsets)
        hashes = np.empty(self.rows, np.uint64)
        _hash_words(self.data, hashes)
        return hashes


def table_of(values: KeyValues) -> "tuple[DirectTable | HashedTable, np.ndarray]":
    """Return a table of the values, and for each of their rows the first row with the same value, as int32."""
    first_rows = np.empty(values.rows, np.int32)
    if values.offsets is None and values.rows:
        lowest = int(values.data.view(np.int64).min())
        span = int(values.data.view(np.int64).max()) - lowest + 1
        if span <= max(SMALL_SLOTS, DIRECT_SLOTS_A_KEY * values.rows):
            return DirectTable(values, np.uint64(lowest % 2**64), span, first_rows), first_rows
    return HashedTable(values, first_rows), first_rows


class DirectTable:
    """For integers that lie close together: a slot for each in their range, and one more for all outside it."""

    def __init__(self, values: KeyValues, lowest: np.uint64, span: int, first_rows: np.ndarray) -> None:
        self._lowest = lowest
        self._slots = np.full(span + 1, values.rows, np.int32)
        _insert_directly(values.data, lowest, self._slots, first_rows)

    def find(self, wanted: KeyValues) -> np.ndarray:
        """Return the first row with each value, as int32, or the number of rows if there is none."""
        found = np.empty(wanted.rows, np.int32)
        _find_directly(wanted.data, self._lowest, self._slots, found)
        return found


class HashedTable:
    """A slot holds half of a value's hash and, below it, its row plus one. An empty slot is 0."""

    def __init__(self, values: KeyValues, first_rows: np.ndarray) -> None:
        self._rows = values.rows
        slot_count = max(values.rows * 3 // 2, min(8 * values.rows, SMALL_SLOTS)) + 1
        self._slots = np.zeros(slot_count, np.uint64)
        _insert(*values, values.hashes(), self._slots, first_rows)
        self._values = _with_fewest_offsets(values)

    def find(self, wanted: KeyValues) -> np.ndarray:
        """As `DirectTable.find`."""
        found = np.zeros(wanted.rows, np.int32)
        if self._rows:
            _find(*wanted, wanted.hashes(), *self._values, self._rows, self._slots, found)
        return found


def _with_fewest_offsets(values: KeyValues) -> KeyValues:
    """Values of one length, such as UUIDs, need only the first one's offsets: see `_start_of`."""
    if values.offsets is None or values.rows < 2 or np.ptp(np.diff(values.offsets)):
        return values
    return KeyValues(values.data, values.offsets[:2].copy())


def paired_numbers(firsts: np.ndarray, seconds: np.ndarray, second_count: int) -> np.ndarray:
    """Return one integer for each pair of int32 numbers, of which the second is less than `second_count`."""
    pairs = np.empty(len(firsts), np.uint64)
    _pair(firsts, seconds, second_count, pairs)
    return pairs


@kernel
def _pair(firsts: np.ndarray, seconds: np.ndarray, second_count: int, pairs: np.ndarray) -> None:
    for row in range(len(pairs)):
        pairs[row] = firsts[row] * second_count + seconds[row]


@kernel
def _hash_words(words: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(words)):
        state = (words[row] ^ (words[row] >> _HALF)) * SPREAD
        hashes[row] = (state ^ (state >> np.uint64(29))) * SPREAD


@kernel
def _insert_directly(words: np.ndarray, lowest: np.uint64, slots: np.ndarray, first_rows: np.ndarray) -> None:
    for row in range(len(words)):
        slot = words[row] - lowest
        slots[slot] = min(slots[slot], row)
        first_rows[row] = slots[slot]


@kernel
def _find_directly(words: np.ndarray, lowest: np.uint64, slots: np.ndarray, found: np.ndarray) -> None:
    outside = np.uint64(len(slots) - 1)
    for row in range(len(words)):
        found[row] = slots[min(words[row] - lowest, outside)]


@inline
def _home(value_hash: np.uint64, slots: np.ndarray) -> int:
    """Return the slot at which a search starts. It uses the low half, since a bucket's rows have like high halves."""
    return np.int64(((value_hash & _LOW_HALF) * np.uint64(len(slots))) >> _HALF)  # type: ignore[return-value]


@inline
def _following(slot: int, slots: np.ndarray) -> int:
    return slot + 1 if slot + 1 < len(slots) else 0


@inline
def _likely_slot(value_hash: np.uint64, slot: int, slots: np.ndarray) -> int:
    """Return the first slot from this one on that is empty, or whose half of a hash agrees."""
    while slots[slot] != 0 and (slots[slot] ^ value_hash) >> _HALF != 0:
        slot = _following(slot, slots)
    return slot


@inline
def _row_in(slot: int, slots: np.ndarray) -> Any:
    """Return the row that a slot holds, or -1."""
    return np.int64(slots[slot] & _LOW_HALF) - 1


@inline
def _start_of(row: int, offsets: np.ndarray) -> int:
    """Return where a value starts. With just two offsets, every value is as long as the first."""
    return offsets[0] + row * (offsets[1] - offsets[0]) if len(offsets) == 2 else offsets[row]


@inline
def _are_equal(data: Any, offsets: Any, row: int, known_data: Any, known_offsets: Any, known_row: int) -> Any:
    if offsets is None:
        return data[row] == known_data[known_row]
    if known_offsets is None:  # never so, but it spares numba the rest
        return False
    start = offsets[row]
    known_start = _start_of(known_row, known_offsets)
    size = offsets[row + 1] - start
    if size != _start_of(known_row + 1, known_offsets) - known_start:
        return False
    differences = np.uint64(0)
    if size < 8:
        for position in range(size):
            differences |= np.uint64(data[start + position] ^ known_data[known_start + position])
    else:
        for step in range(0, size, 8):
            position = min(step, size - 8)
            differences |= word_at(data, start + position) ^ word_at(known_data, known_start + position)
    return differences == 0


@inline
def _slot_of(
    data: Any, offsets: Any, row: int, value_hash: np.uint64, known_data: Any, known_offsets: Any, slots: np.ndarray
) -> int:
    """Return the slot that holds this row's value, or the empty one where it would go."""
    slot = _likely_slot(value_hash, _home(value_hash, slots), slots)
    while slots[slot] != 0 and not _are_equal(data, offsets, row, known_data, known_offsets, _row_in(slot, slots)):
        slot = _likely_slot(value_hash, _following(slot, slots), slots)
    return slot


@inline
def _prefetch_home(hashes: np.ndarray, row: int, slots: np.ndarray) -> None:
    prefetch(np.int64(slots.ctypes.data) + 8 * _home(hashes[min(row, len(hashes) - 1)], slots))


@kernel
def _insert(data: Any, offsets: Any, hashes: np.ndarray, slots: np.ndarray, first_rows: np.ndarray) -> None:
    for row in range(len(hashes)):
        _prefetch_home(hashes, row + AHEAD, slots)
        slot = _slot_of(data, offsets, row, hashes[row], data, offsets, slots)
        if slots[slot] == 0:
            slots[slot] = (hashes[row] >> _HALF << _HALF) | np.uint64(row + 1)
        first_rows[row] = _row_in(slot, slots)


@kernel
def _find(
    data: Any,
    offsets: Any,
    hashes: np.ndarray,
    known_data: Any,
    known_offsets: Any,
    absent: int,
    slots: np.ndarray,
    found: np.ndarray,
) -> None:
    """One pass guesses each row by its hash, so that the next can fetch the values early, and compare them."""
    last = len(found) - 1
    for row in range(len(found)):
        _prefetch_home(hashes, row + AHEAD, slots)
        found[row] = _row_in(_likely_slot(hashes[row], _home(hashes[row], slots), slots), slots)

    for row in range(len(found)):
        soon = max(0, found[min(row + AHEAD, last)])
        if known_offsets is None:
            prefetch(np.int64(known_data.ctypes.data) + 8 * soon)
        else:
            later = min(found[min(row + 2 * AHEAD, last)], len(known_offsets))
            prefetch(np.int64(known_offsets.ctypes.data) + 8 * later)
            prefetch(np.int64(known_data.ctypes.data) + _start_of(soon, known_offsets))
            prefetch(np.int64(known_data.ctypes.data) + _start_of(soon + 1, known_offsets) - 1)
        if found[row] >= 0 and not _are_equal(data, offsets, row, known_data, known_offsets, found[row]):
            found[row] = _row_in(_slot_of(data, offsets, row, hashes[row], known_data, known_offsets, slots), slots)
        if found[row] < 0:
            found[row] = absent
