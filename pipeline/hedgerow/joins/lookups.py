"""Tables of user or item features, joined to the candidates by key."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.joins.index import KeyIndex, Keys
from hedgerow.joins.runs import Runs
from hedgerow.joins.shapes import JoinKey, TableShape
from hedgerow.kernels.vectors import TableFeatures, Vectors
from hedgerow.values.arrays import is_text
from hedgerow.values.conversion import value_text
from hedgerow.values.numbers import FLOATS, as_floats

LARGE_BYTES = 8 << 20
FETCHED_COPIES = 4  # a fetched row is held as read, as joined, as floats or a dictionary, and as bins


class LookupRows:
    """Rows in memory, indexed by key, and followed by one of nulls for every absent key."""

    def __init__(self, shape: TableShape, parts: Iterable[pa.Table], is_shared: bool = True) -> None:
        """`is_shared` says that each row is likely to serve many candidates."""
        self._is_shared = is_shared
        self._adding = threading.Lock()
        self._columns: dict[str, pa.Array] = {}
        self._floats: dict[str, np.ndarray] = {}  # the same memory as a column's, with NaN under each null
        self._sides: dict[object, TableFeatures] = {}
        self._runs: dict[tuple[str, ...], Runs] = {}
        self.names: frozenset[str] = frozenset()

        chunks = _chunks_by_column(chain([shape.no_rows()], parts))
        keys = [pa.concat_arrays(chunks.pop(name)) for name in shape.key.ours]
        key_bytes = sum(part.nbytes for part in keys)
        _release_after(key_bytes)
        # An exclusion's keys are indexed in whichever way they come to be searched.
        self._keys = {} if shape.is_unique else dict(zip(shape.key.ours, keys, strict=True))
        self._made_index = _unique_index(shape, keys) if shape.is_unique else None
        del keys
        _release_after(key_bytes)
        self._keep(chunks)

    def add_stored_columns(self, parts: Iterable[pa.Table]) -> None:
        """Keep more columns of the same rows. Read a few at a time, a large table is never held twice."""
        self._keep(_chunks_by_column(parts))

    def _keep(self, chunks: dict[str, list[pa.Array]]) -> None:
        freed_bytes = 0
        for name in list(chunks):
            column = _joined(chunks.pop(name))
            freed_bytes += column.nbytes
            if column.type in FLOATS:
                self._floats[name] = as_floats(column)
                buffers = [column.buffers()[0], pa.py_buffer(self._floats[name])]
                column = pa.Array.from_buffers(column.type, len(column), buffers)
            self._columns[name] = _compact(column) if self._is_shared else column
            self.names |= {name}
        _release_after(freed_bytes)

    @property
    def _index(self) -> KeyIndex:
        with self._adding:
            self._made_index = self._made_index or KeyIndex(list(self._keys.values()))
            return self._made_index

    @property
    def absent(self) -> int:
        """The number of the row of nulls."""
        return self._index.absent

    def runs_by(self, names: tuple[str, ...]) -> Runs:
        """An exclusion's rows, grouped by some of its key's parts."""
        with self._adding:
            if names not in self._runs:
                others = [part for name, part in self._keys.items() if name not in names]
                self._runs[names] = Runs([self._keys[name] for name in names], others)
            return self._runs[names]

    def find(self, keys: Keys) -> np.ndarray:
        """The number of each key's row, or `absent`."""
        return self._index.find(keys)

    def column(self, name: str) -> pa.Array:
        return self._columns[name]

    def add_column(self, name: str, values: pa.Array) -> None:
        """Keep a column that is derived from this table alone. Several threads may bring the same one."""
        with self._adding:
            self._columns.setdefault(name, _compact(values))
            self.names |= {name}

    def features_for(self, features: tuple[tuple[int, str], ...]) -> TableFeatures:
        """Those of the numbered features that are columns here. It is made once, so an engine bins it once."""
        if features not in self._sides:
            values = {number: self._as_floats(name) for number, name in features if name in self._columns}
            side = TableFeatures(np.array(list(values), int), Vectors.of(list(values.values()), self.absent + 1))
            self._sides.setdefault(features, side)
        return self._sides[features]

    def _as_floats(self, name: str) -> np.ndarray:
        return self._floats[name] if name in self._floats else as_floats(self._columns[name])


def _unique_index(shape: TableShape, keys: Sequence[pa.Array]) -> KeyIndex:
    index = KeyIndex(keys)
    if index.absent < len(keys[0]):
        row = int(np.argmax(index.number_of_row != np.arange(len(keys[0]))))
        values = " and ".join(
            f"{name} is {value_text(part, row)}" for name, part in zip(shape.key.theirs, keys, strict=True)
        )
        raise DataError(f"the lookup {shape.name} has more than one row where {values}")
    return index


def _release_after(freed_bytes: int) -> None:
    """Arrow's allocator would keep freed chunks for a while, and cannot fit a whole column in them."""
    if freed_bytes > LARGE_BYTES:
        pa.default_memory_pool().release_unused()


def _chunks_by_column(tables: Iterable[pa.Table]) -> dict[str, list[pa.Array]]:
    chunks: dict[str, list[pa.Array]] = defaultdict(list)
    for table in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            chunks[name] += column.chunks
    return chunks


def _joined(chunks: list[pa.Array]) -> pa.Array:
    """One array, ending in the null that stands for an absent key."""
    return pa.concat_arrays([*chunks, pa.nulls(1, chunks[0].type)])


def _compact(column: pa.Array) -> pa.Array:
    """Text goes in a dictionary, so that each candidate needs only a number to point to it."""
    return pc.dictionary_encode(column) if is_text(column.type) else column


class Join(NamedTuple):
    """A lookup's rows, and the one that each candidate has."""

    table: LookupRows
    row_of: np.ndarray


class Lookup(Protocol):
    """A way for a worker to come by a lookup's rows."""

    @property
    def shape(self) -> TableShape: ...

    def rows_for(self, keys: Keys) -> LookupRows:
        """At least the rows that have these keys."""

    def bytes_for(self, keys: Keys) -> np.ndarray | int:
        """The memory that `rows_for` would take for each key, or for any key. It may read the table to find out."""

    @property
    def lead(self) -> JoinKey | None:
        """The parts of the key by which `rows_led_by` can fetch, if it can. With no parts, it gives every row."""

    def rows_led_by(self, leads: Keys) -> LookupRows | None:
        """At least the rows that have these values of the lead, unless they are too many to hold."""

    def bytes_led_by(self, leads: Keys) -> np.ndarray | int:
        """As `bytes_for`, but of `rows_led_by`."""
