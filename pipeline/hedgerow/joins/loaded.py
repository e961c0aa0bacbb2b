"""How a worker comes by a lookup's rows from its own files: whole if it is small, and otherwise by a scan."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.joins.index import KeyIndex, Keys
from hedgerow.joins.lookups import Lookup, LookupRows
from hedgerow.joins.shapes import JoinKey, TableFiles, TableShape
from hedgerow.tables.batches import read_batches
from hedgerow.tables.footers import KeyRange
from hedgerow.tables.partitions import Piece, pieces_within
from hedgerow.tables.retries import with_retries
from hedgerow.values.arrays import from_numpy, whole
from hedgerow.values.indexed import Indexed
from hedgerow.values.widths import fixed_bytes, row_bytes

LOADED_BYTES = 128 << 20  # for all of a job's lookups together
READ_BYTES = 16 << 20
INDEX_ROW_BYTES = 24
VARYING_COPIES = 3  # while text is loaded, it is held as read, as joined, and in a dictionary


def lookups_for(tables: Sequence[tuple[TableShape, TableFiles | pa.Table]]) -> list[Lookup]:
    """Tables in files share `LOADED_BYTES`. Each in turn is loaded if it fits in what is left."""
    lookups: list[Lookup] = []
    room = LOADED_BYTES
    for shape, source in tables:
        if isinstance(source, pa.Table):
            lookups.append(Loaded(shape, source.select(shape.stored_columns)))
        elif (size := _loaded_bytes(shape, source, room)) <= room:
            lookups.append(Loaded(shape, source))
            room -= size
        else:
            lookups.append(Scanned(shape, source))
    return lookups


def _loaded_bytes(shape: TableShape, source: TableFiles, room: int) -> int:
    """The memory that loading the table would take. Counting stops once it is over `room`.

    Footers do not give the size of text or lists, so those columns are read.
    """
    types = dict(zip(shape.key.theirs, shape.key.types, strict=True))
    types |= {name.removeprefix(shape.prefix): kind for name, kind in shape.columns.items()}
    widths = {name: fixed_bytes(kind) for name, kind in types.items()}
    rows = sum(part.rows for footer in source.footers for part in footer.row_groups)
    # Even a narrow number takes 8 bytes, once it has been made a float and binned.
    size = rows * (INDEX_ROW_BYTES + sum(max(8, width or 0) for width in widths.values()))
    varying = [name for name, width in widths.items() if width is None]
    if not varying or size > room:
        return size

    def piece_bytes(piece: Piece) -> int:
        total = 0
        for batch in read_batches(piece, varying, varying, source.types):
            total += VARYING_COPIES * int(row_bytes(batch.columns, len(batch)).sum())
            if size + total > room:
                break
        return total

    for piece in pieces_within(source.footers, None):
        size += with_retries(partial(piece_bytes, piece))
        if size > room:
            break
    return size


def read_rows(shape: TableShape, types: Mapping[str, str], pieces: Sequence[Piece]) -> Iterator[pa.Table]:
    """The key and the wanted columns of these row groups, in the types that the shape gives."""
    for piece in pieces:
        yield from map(shape.rows_of, read_batches(piece, shape.stored_columns, (), types, READ_BYTES))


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
                pieces = pieces_within(self._source.footers, None)
                self._rows = LookupRows(self.shape, read_rows(self.shape, self._source.types, pieces))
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
        return int(max(sizes, default=0))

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
