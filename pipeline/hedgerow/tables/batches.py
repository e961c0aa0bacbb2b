"""Streams the wanted columns of some row groups."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import DataError
from hedgerow.tables.declared_types import convert
from hedgerow.tables.decoder import Decoder, Layout
from hedgerow.tables.fetching import fetched_ahead
from hedgerow.tables.gathering import PieceRows, gathered
from hedgerow.tables.listing import InputFile, reading
from hedgerow.tables.opening import ParsedFooter, open_again
from hedgerow.tables.partitions import Piece
from hedgerow.tables.range_index import RangeIndex
from hedgerow.values.arrays import from_numpy, is_text
from hedgerow.values.widths import SHORT_BYTES, row_bytes, slices_within, value_bytes

BATCH_BYTES = 128 << 20  # of numbers, which are scored where they lie
VARYING_BYTES = 4 << 20  # of text and lists, which are copied several times on their way to the output


def read_batches(
    pieces: Sequence[Piece],
    columns: Sequence[str],
    categories: Collection[str],
    types: Mapping[str, str],
    most_bytes: int = BATCH_BYTES,
) -> Iterator[pa.RecordBatch]:
    """Just the batches that a `BatchReader` gives for these pieces."""
    return map(attrgetter("batch"), BatchReader(columns, categories, types, most_bytes).read(pieces))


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

    def read(self, pieces: Sequence[Piece]) -> Iterator[PieceRows]:
        """The pieces' rows, in order. Those of small files and row groups come joined into larger batches."""
        for rows in gathered(self._as_declared(pieces), min(self._most_bytes, VARYING_BYTES)):
            yield from (PieceRows(rows.pieces, batch) for batch in _small_once_decoded(rows.batch))
            del rows  # or two batches would be held while the next is read

    def _as_declared(self, pieces: Sequence[Piece]) -> Iterator[PieceRows]:
        for piece, file in zip(pieces, fetched_ahead([piece.file for piece in pieces]), strict=True):
            for batch in self._stored_batches(Piece(file, piece.row_groups)):
                try:
                    batch = self._completed(batch, file)
                except DataError as error:
                    raise DataError(f"{file.path}: {error}") from None
                yield PieceRows([piece], batch)
                del batch

    def _completed(self, batch: pa.RecordBatch, file: InputFile) -> pa.RecordBatch:
        """The batch in the declared types, and with the columns that the file does not store."""
        for name in self._types:
            position = batch.schema.get_field_index(name)
            if position >= 0:
                batch = batch.set_column(position, name, convert(name, batch[name], self._types))
        if batch.num_columns < len(self._columns):
            for name in sorted(set(self._columns).difference(batch.schema.names)):
                value = convert(name, file.value_of(name), self._types)
                batch = batch.append_column(name, _in_every_row(value, len(batch), name in self._categories))
        return batch

    def _stored_batches(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        """Read those of the columns that the file holds. The file must be as it was listed, both before and after."""
        with reading(piece.file.path):
            piece.file.check_unchanged()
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
            piece.file.check_unchanged()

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


def _in_every_row(value: pa.Array, rows: int, is_category: bool) -> pa.Array:
    """A column of this one value. A category's text goes in a dictionary, so that a model looks it up only once."""
    if is_category and is_text(value.type) and not value.null_count:
        return pa.DictionaryArray.from_arrays(from_numpy(np.zeros(rows, np.int32)), value, safe=False)
    return pa.repeat(value[0], rows)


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
