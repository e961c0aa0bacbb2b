"""Streams the wanted columns of some row groups."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import DataError
from hedgerow.tables.declared_types import convert
from hedgerow.tables.decoder import Decoder, Layout
from hedgerow.tables.gathering import PieceRows, gathered
from hedgerow.tables.listing import InputFile, reading
from hedgerow.tables.opening import ParsedFooter, open_again
from hedgerow.tables.partitions import Piece
from hedgerow.tables.range_index import RangeIndex
from hedgerow.values.widths import SHORT_BYTES, row_bytes, slices_within, value_bytes

BATCH_BYTES = 128 << 20  # of numbers, which are scored where they lie
VARYING_BYTES = 4 << 20  # of text and lists, which are copied several times on their way to the output


def read_batches(
    piece: Piece,
    columns: Sequence[str],
    categories: Collection[str],
    types: Mapping[str, str],
    most_bytes: int = BATCH_BYTES,
) -> Iterator[pa.RecordBatch]:
    """Read one piece, as `BatchReader` does."""
    return map(attrgetter("batch"), BatchReader(columns, categories, types, most_bytes).read([piece]))


class BatchReader:
    """Reads pieces as batches that have these columns, in any order, and in their declared `types`.

    Strings in `categories` may stay in their dictionaries. A column that a file does not store is its pandas index or
    its hive key of that name, or else nulls. `most_bytes` bounds a batch's columns of fixed width.
    """

    def __init__(
        self,
        columns: Sequence[str],
        categories: Collection[str],
        types: Mapping[str, str],
        most_bytes: int = BATCH_BYTES,
    ) -> None:
        self._columns = columns
        self._categories = categories
        self._types = {name: kind for name, kind in types.items() if name in columns}
        self._most_bytes = most_bytes
        self._same_names = {name: name for name in columns}
        self._last_layout: Layout | None = None
        self._last_wanted: Mapping[str, str] = {}

    def read(self, pieces: Iterable[Piece]) -> Iterator[PieceRows]:
        """The pieces' rows, in order. Those of small files and row groups come joined into larger batches."""
        for rows in gathered(self._as_declared(pieces), min(self._most_bytes, VARYING_BYTES)):
            yield from (PieceRows(rows.pieces, batch) for batch in _small_once_decoded(rows.batch))
            del rows  # or two batches would be held while the next is read

    def _as_declared(self, pieces: Iterable[Piece]) -> Iterator[PieceRows]:
        for piece in pieces:
            for batch in self._stored_batches(piece):
                if batch.num_columns < len(self._columns):
                    batch = _with_absent_columns(batch, self._columns, piece.file)
                try:
                    for name in self._types:
                        position = batch.schema.get_field_index(name)
                        batch = batch.set_column(position, name, convert(name, batch[name], self._types))
                except DataError as error:
                    raise DataError(f"{piece.file.path}: {error}") from None
                yield PieceRows([piece], batch)
                del batch

    def _stored_batches(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        """Read those of the columns that the file holds. The file must be as it was listed, both before and after."""
        with reading(piece.file.path):
            _check_unchanged(piece.file)
            reader, footer = open_again(piece.file)
            with closing(reader):
                wanted = self._wanted_in(piece.file, footer.schema)
                layout = self._layout_of(reader, footer.schema, wanted)
                decoder = Decoder(piece.file, reader, piece.row_groups, layout)
                batches = decoder.batches(self._most_bytes, VARYING_BYTES)
                if piece.file.snapshot:
                    batches = map(partial(_renamed, wanted), batches)
                elif not layout.has_every_column:
                    index = RangeIndex.of(footer)
                    if index and index.name in self._columns:
                        batches = _with_index(batches, index, footer, piece.row_groups)
                for batch in batches:
                    # A declared type takes values out of their dictionaries, so that cannot wait for the later cut.
                    yield from _small_once_decoded(batch) if self._types and decoder.gives_dictionaries else [batch]
                    del batch
            _check_unchanged(piece.file)

    def _wanted_in(self, file: InputFile, stored: pa.Schema) -> Mapping[str, str]:
        """Our name for each wanted column, by its name in the file."""
        if not file.snapshot:
            return self._same_names
        stored_names = file.snapshot.stored_names(stored)
        return {stored_names[name]: name for name in self._columns if name in stored_names}

    def _layout_of(self, reader: pq.ParquetReader, stored: pa.Schema, wanted: Mapping[str, str]) -> Layout:
        if not (self._last_layout and self._last_layout.schema.equals(stored) and self._last_wanted == wanted):
            categories = {stored_name for stored_name, name in wanted.items() if name in self._categories}
            self._last_layout = Layout(reader, wanted, categories)
            self._last_wanted = wanted
        return self._last_layout


def _renamed(new_names: Mapping[str, str], batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.rename_columns([new_names[name] for name in batch.schema.names]) if batch.num_columns else batch


def _with_absent_columns(batch: pa.RecordBatch, columns: Sequence[str], file: InputFile) -> pa.RecordBatch:
    rows = len(batch)
    for name in sorted(set(columns).difference(batch.schema.names)):
        batch = batch.append_column(name, file.repeated(name, rows))
    return batch


def _with_index(
    batches: Iterator[pa.RecordBatch], index: RangeIndex, footer: ParsedFooter, row_groups: Sequence[int]
) -> Iterator[pa.RecordBatch]:
    """Add the pandas index to each batch as a column.

    The row groups need not be neighbours in the file, so each batch's row numbers are worked out from theirs.
    """
    bounds = np.array(footer.first_rows)
    ends_in_file = bounds[1:][row_groups]
    ends_in_piece = np.cumsum(np.diff(bounds)[row_groups])
    skipped_rows = ends_in_file - ends_in_piece
    rows_read = 0
    for batch in batches:
        rows = np.arange(rows_read, rows_read + len(batch))
        rows_read += len(batch)
        rows += skipped_rows[np.searchsorted(ends_in_piece, rows, side="right")]
        yield batch.append_column(index.name, index.values_for(rows))
        del batch


def _small_once_decoded(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Cuts a batch whose dictionaries have long entries, since each row may get its own copy of one."""
    coded = [batch.column(position) for position, kind in enumerate(batch.schema.types) if pa.types.is_dictionary(kind)]
    with_long_entries = [column for column in coded if value_bytes(column.dictionary).max(initial=0) > SHORT_BYTES]
    if not with_long_entries:
        return iter([batch])
    return slices_within(batch, row_bytes(with_long_entries, len(batch)), VARYING_BYTES)


def _check_unchanged(file: InputFile) -> None:
    if not file.is_unchanged():
        raise DataError(f"the input {file.path} changed during the run; run again once it is complete")
