"""Streams the wanted columns of some row groups."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import DataError
from hedgerow.tables.declared_types import convert, hive_value
from hedgerow.tables.decoder import Decoder
from hedgerow.tables.footers import open_parquet
from hedgerow.tables.listing import InputFile, reading
from hedgerow.tables.partitions import Piece
from hedgerow.tables.range_index import RangeIndex, first_rows
from hedgerow.values.arrays import from_numpy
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
    """Read a piece as batches that have these columns, in any order, and in their declared `types`.

    Strings in `categories` may stay in their dictionaries. A column that the file does not store is its pandas index
    or its hive key of that name, or else nulls. `most_bytes` bounds a batch's columns of fixed width.
    """
    hive_keys = piece.file.hive_keys
    for batch in _stored_batches(piece, columns, categories, most_bytes):
        if batch.num_columns < len(columns):
            batch = _with_absent_columns(batch, columns, hive_keys)
        try:
            for name in types.keys() & columns:
                position = batch.schema.get_field_index(name)
                batch = batch.set_column(position, name, convert(name, batch[name], types))
        except DataError as error:
            raise DataError(f"{piece.file.path}: {error}") from None
        yield batch
        del batch  # or two would be held while the next is read


def _with_absent_columns(
    batch: pa.RecordBatch, columns: Sequence[str], hive_keys: Mapping[str, str | None]
) -> pa.RecordBatch:
    """Add each of `columns` that the batch lacks: the hive key of that name in every row, or else nulls."""
    rows = len(batch)
    for name in sorted(set(columns).difference(batch.schema.names)):
        if name in hive_keys:
            column = hive_value(hive_keys[name]).take(from_numpy(np.zeros(rows, np.int8)))
        else:
            column = pa.nulls(rows)
        batch = batch.append_column(name, column)
    return batch


def _stored_batches(
    piece: Piece, columns: Sequence[str], categories: Collection[str], most_bytes: int
) -> Iterator[pa.RecordBatch]:
    """Read those of the columns that the file holds. The file must be as it was listed, both before and after."""
    with reading(piece.file.path):
        _check_unchanged(piece.file)
        with open_parquet(piece.file) as parquet:
            schema = parquet.schema_arrow
            metadata = parquet.metadata
            decoder = Decoder(piece.file, parquet, piece.row_groups, columns, categories)
        batches = decoder.batches(most_bytes, VARYING_BYTES)
        if not set(columns).issubset(schema.names):
            index = RangeIndex.of(schema, metadata)
            if index and index.name in columns:
                batches = _with_index(batches, index, metadata, piece.row_groups)
        for batch in batches:
            yield from _small_once_decoded(batch)
            del batch
        _check_unchanged(piece.file)


def _with_index(
    batches: Iterator[pa.RecordBatch], index: RangeIndex, metadata: pq.FileMetaData, row_groups: Sequence[int]
) -> Iterator[pa.RecordBatch]:
    """Add the pandas index to each batch as a column.

    The row groups need not be neighbours in the file, so each batch's row numbers are worked out from theirs.
    """
    bounds = np.array(first_rows(metadata))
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
    if InputFile.at(file.path) != file:
        raise DataError(f"the input {file.path} changed during the run; run again once it is complete")
