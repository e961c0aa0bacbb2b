"""Turns one column into the numbers that a model knows it by."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.features.block_rows import Encoded, Stored
from hedgerow.features.categories import MISSING, UNSEEN, CategoryCoder
from hedgerow.features.hashes import hash_values, is_hashable
from hedgerow.features.list_columns import element_type, list_fault
from hedgerow.features.structs import field_type
from hedgerow.forests.forest import Column, Element
from hedgerow.forests.steps import tell_nan_from_null, through
from hedgerow.kernels.key_tables import DirectTable, HashedTable, KeyValues, table_of
from hedgerow.values.arrays import from_texts, is_text, plain, plain_type, to_numpy
from hedgerow.values.numbers import as_floats, as_number, is_number, without_band
from hedgerow.values.uuids import is_uuid

SMALL_DICTIONARY = 1 << 16  # up to this many entries are all worked out, even for fewer rows, to serve the next call


@dataclass
class MatchCounts:
    """How many category values a model did and did not know, by position in `FeatureExtractor.columns`."""

    matched: defaultdict[int, int] = field(default_factory=partial(defaultdict, int))
    unseen: defaultdict[int, int] = field(default_factory=partial(defaultdict, int))

    def add(self, other: "MatchCounts") -> None:
        """Adds another's counts to these."""
        for position, count in other.matched.items():
            self.matched[position] += count
        for position, count in other.unseen.items():
            self.unseen[position] += count


class _Entries(NamedTuple):
    """What some category values mean to a model. Each array has one element for each value."""

    numbers: np.ndarray  # the code or hash that the trees test, where any fill has taken a null's place
    is_unseen: np.ndarray | None  # None if the model knows them all, or does not tell
    is_missing: np.ndarray | None  # None if no value is

    def take(self, positions: np.ndarray) -> "_Entries":
        """Returns the entries at these positions."""
        return _Entries(
            self.numbers.take(positions, mode="clip"),
            None if self.is_unseen is None else self.is_unseen.take(positions, mode="clip"),
            None if self.is_missing is None else self.is_missing.take(positions, mode="clip"),
        )


class ColumnReader:
    """Turns the data for one of a model's columns into numbers. It counts categories under the key `position`."""

    def __init__(self, column: Column, position: int) -> None:
        self._column = column
        self._position = position
        self._coder = None if column.categories is None else CategoryCoder(column.categories)
        self._must_fill = column.needs_value or column.fill is not None
        self._last_dictionary: tuple[pa.Array, _Entries] | None = None

    @property
    def name(self) -> str:
        return self._column.label

    def numbers(self, data: Stored, counts: MatchCounts, weights: np.ndarray | None = None) -> np.ndarray:
        """Returns floats of shape (rows,): each row's number, category code or hash, with NaN where it is missing.

        It adds to `counts` how many rows hold a category that the model knows, and how many hold another. `weights`
        may say how many candidates each row stands for. A null in a row that stands for none is never an error.
        """
        column = self._column
        if column.hashed:
            return self._categories(data, counts, weights)
        values = self._categories(data, counts, weights) if self._coder else self._floats(data, weights)
        if column.marker:
            values = without_band(values, column.marker)
        if not column.steps:
            return values
        return through(column.steps, values, _holds_nan(data) if tell_nan_from_null(column.steps) else False)

    def _floats(self, data: pa.Array | np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        values = as_floats(data)
        if self._must_fill:
            is_missing = np.isnan(values)
            if self._column.fill is None:
                self._refuse_nulls(_candidates(is_missing, weights))
            elif is_missing.any():
                return np.where(is_missing, np.float64(self._fill()), values)
        return values

    def _categories(self, data: pa.Array | Encoded, counts: MatchCounts, weights: np.ndarray | None) -> np.ndarray:
        rows = self._entries_of_rows(data)
        unseen = _candidates(rows.is_unseen, weights)
        missing = _candidates(rows.is_missing, weights)
        if knows_its_values(self._column):
            total = len(data) if weights is None else int(weights.sum())
            counts.matched[self._position] += total - unseen - missing
            counts.unseen[self._position] += unseen
        if self._column.needs_value and self._column.fill is None:
            self._refuse_nulls(missing)
        return rows.numbers

    def _entries_of_rows(self, data: pa.Array | Encoded) -> _Entries:
        """Works out each entry of a dictionary only once, for as long as the data keeps that dictionary."""
        if isinstance(data, pa.DictionaryArray):
            data = Encoded.of(data)
        if isinstance(data, Encoded):
            if len(data.dictionary) <= max(len(data), SMALL_DICTIONARY):
                return self._picked(self._remembered_entries(data.dictionary), data)
            data = plain(data.in_arrow())
        if self._column.hashed and not is_text(data.type):  # writing a number out costs more than finding its repeats
            encoded = Encoded.of(pc.dictionary_encode(plain(data)))
            return self._picked(self._entries(encoded.dictionary), encoded)
        return self._entries(data)

    def _remembered_entries(self, dictionary: pa.Array) -> _Entries:
        last = self._last_dictionary  # read once, since another thread may replace it
        if last is None or not last[0].equals(dictionary):
            copy = pa.concat_arrays([dictionary])  # its owner may reuse the memory
            last = self._last_dictionary = copy, self._entries(dictionary)
        return last[1]

    def _picked(self, entries: _Entries, rows: Encoded) -> _Entries:
        """Each row's entry, given those of its dictionary."""
        positions = rows.indices.astype(np.intp)
        is_null = rows.is_null
        if is_null is None:
            return entries.take(positions)
        null_entry = self._entries(pa.nulls(1))
        if not len(entries.numbers):
            return null_entry.take(positions)
        numbers, is_unseen, is_missing = entries.take(positions)
        numbers[is_null] = null_entry.numbers[0]
        return _Entries(
            numbers,
            is_unseen=None if is_unseen is None else is_unseen & ~is_null,
            is_missing=is_null if is_missing is None else is_missing | is_null,
        )

    def _entries(self, values: pa.Array) -> _Entries:
        return self._coded(self._coder, values) if self._coder else self._hashed(values)

    def _coded(self, coder: CategoryCoder, values: pa.Array) -> _Entries:
        column = self._column
        codes = coder.codes(values)
        if codes.min(initial=0) >= 0:
            return _Entries(codes.astype(np.float32), is_unseen=None, is_missing=None)
        is_unseen = codes == UNSEEN
        is_missing = codes == MISSING
        if column.fill is not None:
            codes[is_missing] = coder.codes(from_texts([self._fill()]))
        if column.null_code is not None:
            codes[codes == MISSING] = column.null_code
        for_others = np.nan if column.other_code is None else column.other_code
        numbers = np.where(codes >= 0, codes.astype(np.float32), for_others)
        return _Entries(numbers, _unless_all_false(is_unseen), _unless_all_false(is_missing))

    def _hashed(self, values: pa.Array) -> _Entries:
        values = plain(values)
        hashes = hash_values(values)
        is_missing = to_numpy(values.is_null()) if values.null_count else None
        # Without a fill, a null is refused or stands for no candidate, so any number will do.
        if is_missing is not None and self._column.fill is not None:
            hashes[is_missing] = hash_values(from_texts([self._fill()]))
        return _Entries(hashes.astype(np.float64), self._is_unseen(hashes, is_missing), is_missing)

    def _is_unseen(self, hashes: np.ndarray, is_missing: np.ndarray | None) -> np.ndarray | None:
        if self._column.seen_hashes is None:
            return None
        table, seen_count = self._seen_hashes
        is_absent = table.find(KeyValues(hashes.view(np.uint64))) == seen_count
        return _unless_all_false(is_absent if is_missing is None else is_absent & ~is_missing)

    @cached_property
    def _seen_hashes(self) -> tuple[DirectTable | HashedTable, int]:
        """A table of the hashes met in training, and their number."""
        hashes = np.frombuffer(self._column.seen_hashes or b"", np.uint64)
        table, _ = table_of(KeyValues(hashes))
        return table, len(hashes)

    def _refuse_nulls(self, count: int) -> None:
        if count:
            raise DataError(
                f"column '{self.name}' holds a null, which the model's trainer refuses; "
                f"give the model the value that stood for it in training, as `fill: {{{self.name}: ...}}`"
            )

    def _fill(self) -> str:
        """Returns the text of the value that stands in for a null."""
        fill = self._column.fill
        return str(int(fill) if isinstance(fill, bool) else fill)


def knows_its_values(column: Column) -> bool:
    """Whether the model tells which values it met in training."""
    return (column.categories is not None and not column.list_is_partial) or column.seen_hashes is not None


def _holds_nan(data: pa.Array | np.ndarray) -> np.ndarray:
    """Which rows hold a NaN. A null is not one."""
    is_missing = np.isnan(as_floats(data))
    return is_missing if isinstance(data, np.ndarray) else is_missing & to_numpy(plain(data).is_valid())


def _unless_all_false(truths: np.ndarray) -> np.ndarray | None:
    return truths if np.count_nonzero(truths) else None


def _candidates(truths: np.ndarray | None, weights: np.ndarray | None) -> int:
    """How many candidates something is true of, given its truth for each row, and how many each row stands for."""
    if truths is None:
        return 0
    return int(np.count_nonzero(truths) if weights is None else weights[truths].sum())


def type_fault(column: Column, kind: pa.DataType) -> str | None:
    """Says why a model cannot take data of this type for the column, or returns None if it can."""
    held = field_type(kind, column.path)
    if held is None:
        return None if column.fill is not None else f"has no field '{'.'.join(column.path)}'"
    fault = _element_fault(column, column.element, held) if column.element else _value_fault(column, held)
    return f"has a field '{'.'.join(column.path)}' that {fault}" if fault and column.path else fault


def value_type(column: Column, kind: pa.DataType) -> pa.DataType:
    """The type of the column's own values, within data of this type. It is the null type if they are not there."""
    held = field_type(kind, column.path)
    if held is not None and column.element:
        held = element_type(held)
    return pa.null() if held is None else held


def _element_fault(column: Column, element: Element, kind: pa.DataType) -> str | None:
    if fault := list_fault(kind, element.width):
        return fault
    fault = _value_fault(column, element_type(kind))
    return fault and f"has an element, {element.position}, that {fault}"


def _value_fault(column: Column, kind: pa.DataType) -> str | None:
    if column.hashed:
        return None if is_hashable(kind) else f"is {kind}, but a CatBoost category must be strings or integers"
    if column.categories is not None:
        if is_number(kind) or is_text(kind) or is_uuid(kind):
            return None
        # A number among the categories would be a count of some unit, which only `input.types` can give.
        if pa.types.is_temporal(plain_type(kind)) and all(as_number(value) is None for value in column.categories):
            return None
    if is_text(kind):
        return (
            "holds strings, but the model has no category list for it; "
            "give one as `categories`, or declare a number type in `input.types`"
        )
    if is_number(kind) and pa.types.is_dictionary(kind):
        return "is categorical, but the model has no list to find its codes in; give `categories`, or plain numbers"
    if pa.types.is_temporal(kind):
        return f"is {kind}; make it a number, or give the unit of its training values in `input.types`"
    return None if is_number(kind) else f"is {kind}, but the model needs numbers or categories"
