"""Tables of user or item features, joined to the candidates by key."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.joins.index import KeyIndex, Keys
from hedgerow.joins.shapes import TableShape
from hedgerow.kernels.vectors import TableFeatures, Vectors
from hedgerow.values.arrays import is_text
from hedgerow.values.conversion import value_text
from hedgerow.values.numbers import as_floats

LARGE_BYTES = 32 << 20


class LookupRows:
    """Rows in memory, indexed by key, and followed by one of nulls for every absent key."""

    def __init__(self, shape: TableShape, parts: Iterable[pa.Table]) -> None:
        chunks = _chunks_by_column(chain([shape.no_rows()], parts))
        keys = [pa.concat_arrays(chunks.pop(name)) for name in shape.key.ours]
        self._index = KeyIndex(keys)
        self.absent = self._index.absent  # the number of the row of nulls
        if shape.is_unique and self.absent < len(keys[0]):
            row = int(np.argmax(self._index.number_of_row != np.arange(len(keys[0]))))
            values = " and ".join(
                f"{name} is {value_text(part, row)}" for name, part in zip(shape.key.theirs, keys, strict=True)
            )
            raise DataError(f"the lookup {shape.name} has more than one row where {values}")

        # One column at a time, letting go of its chunks, so that the table is never held twice.
        self._columns: dict[str, pa.Array] = {}
        is_large = sum(chunk.get_total_buffer_size() for column in chunks.values() for chunk in column) > LARGE_BYTES
        for name in list(chunks):
            if is_large:  # Arrow's allocator would keep the freed chunks for a while, and cannot fit a column in them
                pa.default_memory_pool().release_unused()
            self._columns[name] = _compact(_joined(chunks.pop(name)))
        self.names = frozenset(self._columns)
        self._sides: dict[object, TableFeatures] = {}
        self._adding = threading.Lock()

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
            values = {number: as_floats(self._columns[name]) for number, name in features if name in self._columns}
            side = TableFeatures(np.array(list(values), int), Vectors.of(list(values.values()), self.absent + 1))
            self._sides.setdefault(features, side)
        return self._sides[features]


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
        """The memory that `rows_for` would take for each key, or for any key."""
