"""How a worker comes by a lookup's rows from its own files: whole if it is small, and otherwise by a scan."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.joins.index import KeyIndex, Keys
from hedgerow.joins.lookups import FETCHED_COPIES, Lookup, LookupRows
from hedgerow.joins.shapes import JoinKey, TableFiles, TableShape
from hedgerow.joins.sizes import loaded_bytes
from hedgerow.tables.batches import read_batches
from hedgerow.tables.footers import KeyRange
from hedgerow.tables.partitions import Piece, pieces_within
from hedgerow.values.arrays import from_numpy, whole
from hedgerow.values.indexed import Indexed
from hedgerow.values.widths import SHORT_BYTES, fixed_bytes, row_bytes

LOADED_BYTES = 208 << 20  # for all of a job's lookups together, or half that beside large batches
READ_BYTES = 16 << 20
PASS_BYTES = 16 << 20  # of a large table's columns, which are read in one pass over its files


def lookups_for(
    tables: Sequence[tuple[TableShape, TableFiles | pa.Table]], has_large_batches: bool = False
) -> list[Lookup]:
    """Tables in files share `LOADED_BYTES`. Each in turn is loaded if it fits in what is left."""
    lookups: list[Lookup] = []
    room = LOADED_BYTES // 2 if has_large_batches else LOADED_BYTES
    for shape, source in tables:
        if isinstance(source, pa.Table):
            lookups.append(Loaded(shape, source.select(shape.stored_columns)))
        elif (size := loaded_bytes(shape, source, room)) <= room:
            lookups.append(Loaded(shape, source))
            room -= size
        else:
            lookups.append(Scanned(shape, source))
    return lookups


def read_rows(shape: TableShape, types: Mapping[str, str], pieces: Sequence[Piece]) -> Iterator[pa.Table]:
    """The key and the wanted columns of these row groups, in the types that the shape gives."""
    return map(shape.rows_of, read_batches(pieces, shape.stored_columns, (), types, READ_BYTES))


def _load(shape: TableShape, source: TableFiles) -> LookupRows:
    """A small table is read in one pass. Of a large one, the key is read first, and then a few columns at a time."""
    pieces = pieces_within(source.footers, None)
    passes: list[dict[str, pa.DataType]] = [{}]
    size = source.rows * sum(fixed_bytes(kind) or SHORT_BYTES for kind in shape.key.types)
    for name, kind in shape.columns.items():
        column_bytes = source.rows * (fixed_bytes(kind) or SHORT_BYTES)
        if size + column_bytes > PASS_BYTES:
            passes.append({})
            size = 0
        passes[-1][name] = kind
        size += column_bytes

    with_key = replace(shape, columns=passes[0])
    table = LookupRows(with_key, read_rows(with_key, source.types, pieces))
    for columns in passes[1:]:
        without_key = replace(shape, key=shape.key.only(()), columns=columns)
        table.add_stored_columns(read_rows(without_key, source.types, pieces))
    return table


class Loaded:
    """Each worker process reads the whole table, once."""

    def __init__(self, shape: TableShape, source: TableFiles | pa.Table) -> None:
        self.shape = shape
        self._source = source
        self._rows: LookupRows | None = None
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaded, (self.shape, self._source)

    def rows_for(self, keys: Keys) -> LookupRows:
        with self._loading:
            if self._rows is None and isinstance(self._source, pa.Table):
                self._rows = LookupRows(self.shape, map(self.shape.rows_of, self._source.to_batches()))
            elif self._rows is None:
                self._rows = _load(self.shape, self._source)
            return self._rows

    def bytes_for(self, keys: Keys) -> np.ndarray | int:
        return 0

    @property
    def lead(self) -> JoinKey:
        return self.shape.key.only(())

    def rows_led_by(self, leads: Keys) -> LookupRows:
        return self.rows_for(leads)

    def bytes_led_by(self, leads: Keys) -> int:
        return 0


@dataclass(frozen=True)
class Scanned:
    """Reads, for each batch, the row groups that could hold its keys. That is quick only if the table is sorted.

    It serves `explain` and a `Ranker`. A job replaces it with a `Staged` one before any row is scored.
    """

    shape: TableShape
    source: TableFiles

    def rows_for(self, keys: Keys) -> LookupRows:
        return LookupRows(self.shape, self._matching(keys))

    def bytes_for(self, keys: Keys) -> np.ndarray | int:
        sizes = [row_bytes(rows.columns, len(rows)).max(initial=0) for rows in self._matching(keys)]
        return int(max(sizes, default=0)) * FETCHED_COPIES

    @property
    def lead(self) -> None:
        return None

    def rows_led_by(self, leads: Keys) -> None:
        return None

    def bytes_led_by(self, leads: Keys) -> int:
        return 0

    def _matching(self, keys: Keys) -> Iterator[pa.Table]:
        columns = [part.copied() if isinstance(part, Indexed) else part for part in keys]
        first_parts = columns[0].drop_null()
        if not len(first_parts):
            return
        wanted = KeyIndex(columns)
        for rows in read_rows(
            self.shape, self.source.types, pieces_within(self.source.footers, KeyRange.of(first_parts))
        ):
            found = wanted.find([whole(rows[name]) for name in self.shape.key.ours])
            yield rows.filter(from_numpy(found != wanted.absent))
