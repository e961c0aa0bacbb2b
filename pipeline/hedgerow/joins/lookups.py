"""Tables of user or item features, joined to the candidates by key."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.kernels.hashing import HashTable
from hedgerow.kernels.vectors import TableFeatures, Vectors
from hedgerow.tables.keys import as_key, hash_keys, in_common_type, runs_of
from hedgerow.values.arrays import filled, from_numpy, is_text, to_numpy
from hedgerow.values.numbers import as_floats
from hedgerow.values.widths import SHORT_BYTES, row_bytes

LARGE_BYTES = 32 << 20


@dataclass(frozen=True)
class LookupShape:
    """What is wanted of one lookup table."""

    name: str
    key: str
    key_type: pa.DataType  # holds the candidates' keys too
    columns: Mapping[str, pa.DataType]

    def as_keys(self, column: pa.Array) -> pa.Array:
        """The candidates' key column in the type that the table's keys are held in. A null matches nothing."""
        return as_key(self.key, column, self.key_type, may_be_null=True)

    def rows_of(self, data: pa.RecordBatch) -> pa.Table:
        """The key, then the wanted columns, each in the one type that all batches share."""
        try:
            columns = {self.key: as_key(self.key, data[self.key], self.key_type)}
            return pa.table(
                columns | {name: in_common_type(name, data[name], kind) for name, kind in self.columns.items()}
            )
        except DataError as error:
            raise DataError(f"the lookup {self.name}: {error}") from None

    def no_rows(self) -> pa.Table:
        types = {self.key: self.key_type, **self.columns}
        return self.rows_of(pa.record_batch({name: pa.nulls(0, kind) for name, kind in types.items()}))


class LookupRows:
    """Rows in memory, indexed by key, and followed by one of nulls for every absent key."""

    def __init__(self, shape: LookupShape, parts: Iterable[pa.Table]) -> None:
        chunks = _chunks_by_column(chain([shape.no_rows()], parts))
        # One column at a time, letting go of its chunks, so that the table is never held twice.
        self._keys = _joined(chunks.pop(shape.key))
        self._columns: dict[str, pa.Array] = {}
        is_large = sum(chunk.get_total_buffer_size() for column in chunks.values() for chunk in column) > LARGE_BYTES
        for name in list(chunks):
            if is_large:  # Arrow's allocator would keep the freed chunks for a while, and cannot fit a column in them
                pa.default_memory_pool().release_unused()
            self._columns[name] = _compact(_joined(chunks.pop(name)))
        self.names = self._columns.keys()
        self.absent = len(self._keys) - 1  # the number of the row of nulls
        self._seed = 0
        self._sides: dict[object, TableFeatures] = {}
        self._sizes: dict[frozenset[str], np.ndarray | int] = {}
        keys = self._keys.slice(0, self.absent)
        # Should two keys ever share a hash, another seed parts them.
        while (index := HashTable(self._numbers(keys))).repeated >= 0:
            if len(pc.unique(keys.slice(0, index.repeated + 1))) <= index.repeated:
                raise DataError(
                    f"the lookup {shape.name} has more than one row where {shape.key} is {keys[index.repeated]}"
                )
            self._seed += 1
        self._index = index

    def _numbers(self, keys: pa.Array) -> np.ndarray:
        """A uint64 for each key: an integer itself, and otherwise its hash."""
        return to_numpy(keys).astype(np.uint64) if pa.types.is_integer(keys.type) else hash_keys(keys, self._seed)

    def find(self, keys: pa.Array) -> np.ndarray:
        """The number of each key's row, or `absent`."""
        keys, lengths = runs_of(keys)
        found = self._index.positions(self._numbers(keys)).astype(np.int32)
        if keys.null_count or not pa.types.is_integer(keys.type):
            found[~filled(pc.equal(self._keys.take(from_numpy(found)), keys), False)] = self.absent
        return found if lengths is None else np.repeat(found, lengths)

    def take(self, name: str, rows: np.ndarray) -> pa.Array:
        return self._columns[name].take(from_numpy(rows))

    def bytes_for(self, keys: pa.Array, names: Collection[str]) -> np.ndarray | int:
        """The size of these columns for each key, or one number if it will do for all."""
        wanted = frozenset(names)
        if wanted not in self._sizes:
            columns = [self._columns[name] for name in wanted]
            sizes = row_bytes(columns, self.absent + 1)
            widest = int(sizes.max())
            are_alike = widest - int(sizes.min()) <= SHORT_BYTES
            self._sizes[wanted] = widest if are_alike else sizes
        known = self._sizes[wanted]
        return known if isinstance(known, int) else known[self.find(keys)]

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
    def shape(self) -> LookupShape: ...

    def rows_for(self, keys: pa.Array) -> LookupRows:
        """At least the rows that have these keys."""

    def bytes_for(self, keys: pa.Array, copied: Collection[str]) -> np.ndarray | int:
        """The memory that joining takes for each key, or for any key, if each gets a copy of the `copied` columns."""
