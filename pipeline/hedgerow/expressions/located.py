"""Where each candidate's value lies, so that lists and structs can be looked into without being copied."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.values.arrays import from_numpy, plain, to_numpy
from hedgerow.values.indexed import Indexed
from hedgerow.values.numbers import as_floats


def gathered(numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns `numbers[rows]`. NumPy would first make a copy of int32 rows."""
    return to_numpy(from_numpy(numbers).take(from_numpy(rows)))


class Spans(NamedTuple):
    """Lists, as stretches of one array. Candidate `i` has the `lengths[rows[i]]` elements from `starts[rows[i]]` on."""

    elements: pa.Array
    starts: np.ndarray
    lengths: np.ndarray  # -1 for a null list
    rows: np.ndarray  # int32


class Located(NamedTuple):
    """Candidate `i` has the value `values[rows[i]]`, or `values[i]` if there are no `rows`."""

    values: pa.Array
    rows: np.ndarray | None = None

    @property
    def is_shared(self) -> bool:
        """Whether there are fewer values than candidates, so that work is better done on the values."""
        return self.rows is not None and len(self.values) < len(self.rows)

    def copied(self) -> pa.Array:
        """Returns each candidate's value, in a plain type."""
        if self.rows is None:
            return plain(self.values)
        return plain(Indexed(self.values, self.rows).copied())

    def converted(self, convert: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
        """Returns what `convert` makes of each candidate's value. A shared value is converted just once."""
        if self.rows is not None and self.is_shared:
            return gathered(convert(plain(self.values)), self.rows)
        return convert(self.copied())

    def floats(self) -> np.ndarray:
        """Returns each candidate's number as a float64, with NaN for null."""
        return self.converted(lambda values: as_floats(values).astype(np.float64, copy=False))

    def used(self) -> Indexed:
        """Returns just the values that some candidate has, in a plain type, with each candidate's row among them."""
        if self.rows is None:
            return Indexed(plain(self.values), np.arange(len(self.values)))
        used_rows, rows = _renumbered(self.rows, len(self.values))
        return Indexed(Located(self.values, used_rows).copied(), rows)

    def used_spans(self) -> Spans:
        """As `spans`, with no element of a list that no candidate has."""
        return (self if self.rows is None else Located(*self.used())).spans()

    def field(self, name: str) -> "Located":
        """Returns one field of structs."""
        structs = plain(self.values)
        return Located(pc.struct_field(structs, [structs.type.get_field_index(name)]), self.rows)

    def element(self, position: int) -> "Located":
        """Returns one element of lists, or null where there is none. A negative position counts from the end."""
        spans = self.spans()
        within = position + spans.lengths if position < 0 else np.full(len(spans.lengths), position)
        exists = (within >= 0) & (within < spans.lengths)
        used_rows, rows = _renumbered(spans.rows, len(exists))
        exists = exists[used_rows]
        positions = (spans.starts + within)[used_rows]
        found = Located(spans.elements, positions[exists]).copied()
        row_in_found = np.where(exists, np.cumsum(exists) - 1, len(found)).astype(np.int32)
        with_null = pa.concat_arrays([found, pa.nulls(1, found.type)])
        return Located(with_null, gathered(row_in_found, rows))

    def spans(self) -> Spans:
        """Returns where each list lies. It takes time for each list or for each candidate, whichever are fewer."""
        lists = plain(self.values)
        measured: slice | np.ndarray = slice(None)
        if self.rows is None:
            rows = np.arange(len(lists), dtype=np.int32)
        elif self.is_shared:
            rows = np.ascontiguousarray(self.rows, np.int32)
        else:
            measured = self.rows.astype(np.int64, copy=False)
            rows = np.arange(len(self.rows), dtype=np.int32)
        if pa.types.is_null(lists.type) or not len(rows):
            elements = lists if pa.types.is_null(lists.type) else lists.values
            return Spans(elements[:0], np.zeros(1, np.int64), np.full(1, -1), np.zeros_like(rows))

        starts, lengths = _extents(lists, measured)
        # A slice of a long column still has all of its elements, which a batch must not pay for.
        first = int(starts.min())
        elements = lists.values[first : int((starts + lengths).max())]
        if lists.null_count:
            is_null = lists.is_null() if isinstance(measured, slice) else lists.is_null().take(from_numpy(measured))
            lengths[to_numpy(is_null)] = -1
        return Spans(elements, starts - first, lengths, rows)


def _extents(lists: pa.Array, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where the lists in these rows start among the elements, and how long they are."""
    if pa.types.is_fixed_size_list(lists.type):
        positions = np.arange(len(lists)) if isinstance(rows, slice) else rows
        return (lists.offset + positions) * lists.type.list_size, np.full(len(positions), lists.type.list_size)
    offsets = to_numpy(lists.offsets)
    starts = offsets[: len(lists)][rows].astype(np.int64)
    if pa.types.is_list_view(lists.type) or pa.types.is_large_list_view(lists.type):
        return starts, to_numpy(lists.sizes)[rows].astype(np.int64)
    return starts, offsets[1:][rows] - starts


def _renumbered(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct rows, each of which is below `count`, and the position of each row among them."""
    is_used = np.zeros(count, bool)
    is_used[rows] = True
    used_rows = np.flatnonzero(is_used)
    if len(used_rows) == count:
        return used_rows, rows
    position_of = np.empty(count, np.int32)
    position_of[used_rows] = np.arange(len(used_rows))
    return used_rows, gathered(position_of, rows)
