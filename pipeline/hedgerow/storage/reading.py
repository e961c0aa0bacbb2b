"""Streams the wanted columns of some row groups."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.arrays import from_numpy
from hedgerow.errors import DataError
from hedgerow.storage.declared import convert, hive_value
from hedgerow.storage.footers import open_parquet
from hedgerow.storage.listing import InputFile, reading
from hedgerow.storage.partitions import Piece
from hedgerow.storage.urls import Url

BATCH_VALUES = 32 << 20
FEWEST_BATCH_ROWS, MOST_BATCH_ROWS = 2048, 1 << 18
COLUMNS_A_CALL, VALUES_A_CALL = 10, 1 << 20
BUFFER_BYTES = 64 << 10  # for each column; without a buffer, Arrow holds a column's whole row group


def read_batches(
    piece: Piece,
    columns: Sequence[str],
    categories: Collection[str],
    types: Mapping[str, str],
    most_values: int = BATCH_VALUES,
) -> Iterator[pa.RecordBatch]:
    """Strings in `categories` stay in their dictionaries.

    A column that the file lacks is its hive key of that name, or else nulls.
    """
    keys = piece.file.hive_keys
    for batch in _stored_batches(piece, columns, categories, most_values):
        rows = len(batch)
        for name in sorted(set(columns).difference(batch.schema.names)) if batch.num_columns < len(columns) else ():
            constant = hive_value(keys[name]).take(from_numpy(np.zeros(rows, np.int8))) if name in keys else None
            batch = batch.append_column(name, pa.nulls(rows) if constant is None else constant)
        try:
            for name in types.keys() & columns:
                batch = batch.set_column(batch.schema.get_field_index(name), name, convert(name, batch[name], types))
        except DataError as error:
            raise DataError(f"{piece.file.path}: {error}") from None
        yield batch
        del batch  # or two would be held while the next is read


def _stored_batches(
    piece: Piece, columns: Sequence[str], categories: Collection[str], most_values: int
) -> Iterator[pa.RecordBatch]:
    path = piece.file.path
    # Each request to object storage is slow, so there a row group's columns are fetched together.
    options = {"pre_buffer": isinstance(path, Url), "buffer_size": BUFFER_BYTES, "page_checksum_verification": True}
    with reading(path):
        _check_unchanged(piece.file)
        with open_parquet(piece.file) as parquet:
            metadata, stored = parquet.metadata, set(parquet.schema_arrow.names)
        wanted = [name for name in columns if name in stored]
        most_rows = min(MOST_BATCH_ROWS, max(FEWEST_BATCH_ROWS, most_values // max(1, len(wanted))))
        with open_parquet(
            piece.file, metadata=metadata, read_dictionary=stored & set(categories), **options
        ) as parquet:
            for run, unread in _runs(
                {number: metadata.row_group(number).num_rows for number in piece.row_groups}, most_rows
            ):
                # Read whole, columns are decoded one after another, which is quicker. A stream holds buffers for all.
                if unread <= most_rows:
                    batches = iter(_read_whole(parquet, run, unread, wanted).to_batches())
                else:
                    batches = parquet.iter_batches(max(1, most_rows // 4), run, wanted, use_threads=False)
                for batch in batches:
                    unread -= len(batch)
                    yield batch
                    del batch
                if unread:
                    raise DataError(f"the input {path} is damaged: it does not hold the rows that its footer counts")
        _check_unchanged(piece.file)


def _read_whole(parquet: pq.ParquetFile, run: list[int], rows: int, columns: Sequence[str]) -> pa.Table:
    """A few columns at a time, since Arrow keeps every column's decoding buffers until the call ends."""
    step = max(COLUMNS_A_CALL, VALUES_A_CALL // max(1, rows))
    groups = [columns[first : first + step] for first in range(0, len(columns), step)]
    first, *others = (parquet.read_row_groups(run, own, use_threads=False) for own in groups or [[]])
    fields = [field for part in (first, *others) for field in part.schema]
    arrays = [column for part in (first, *others) for column in part.columns]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields)) if others else first


def _runs(rows: Mapping[int, int], most_rows: int) -> Iterator[tuple[list[int], int]]:
    """Row groups that are read together, and their number of rows."""
    run, total = list[int](), 0
    for number, count in rows.items():
        if run and total + count > most_rows:
            yield run, total
            run, total = [], 0
        run.append(number)
        total += count
    yield run, total


def _check_unchanged(file: InputFile) -> None:
    if InputFile.at(file.path) != file:
        raise DataError(f"the input {file.path} changed during the run; run again once it is complete")
