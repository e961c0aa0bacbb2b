"""Streams the wanted columns of some row groups."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from hedgerow.arrays import from_numpy
from hedgerow.errors import DataError
from hedgerow.storage.declared import convert, hive_value
from hedgerow.storage.footers import open_parquet
from hedgerow.storage.listing import InputFile, reading
from hedgerow.storage.partitions import Piece
from hedgerow.storage.urls import Url

BATCH_VALUES = 4 << 20
TILE_MULTIPLE, MOST_BATCH_ROWS = 2048, 65536
BUFFER_BYTES = 64 << 10  # for each column; without a buffer, Arrow holds a column's whole row group


def read_batches(
    piece: Piece, columns: Sequence[str], categories: Collection[str], types: Mapping[str, str]
) -> Iterator[pa.RecordBatch]:
    """Strings in `categories` stay in their dictionaries.

    A column that the file lacks is its hive key of that name, or else nulls.
    """
    keys = piece.file.hive_keys
    for batch in _stored_batches(piece, columns, categories):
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


def _stored_batches(piece: Piece, columns: Sequence[str], categories: Collection[str]) -> Iterator[pa.RecordBatch]:
    rows = min(MOST_BATCH_ROWS, TILE_MULTIPLE * max(1, BATCH_VALUES // TILE_MULTIPLE // max(1, len(columns))))
    path, is_remote = piece.file.path, isinstance(piece.file.path, Url)
    # Each request to object storage is slow, so there a row group's columns are fetched together, one group at a time.
    options = {"pre_buffer": is_remote, "buffer_size": BUFFER_BYTES, "page_checksum_verification": True}
    runs = [[number] for number in piece.row_groups] if is_remote else [piece.row_groups]
    with reading(path):
        _check_unchanged(piece.file)
        with open_parquet(piece.file) as parquet:
            metadata, stored = parquet.metadata, set(parquet.schema_arrow.names)
        with open_parquet(
            piece.file, metadata=metadata, read_dictionary=stored & set(categories), **options
        ) as parquet:
            unread = sum(metadata.row_group(number).num_rows for number in piece.row_groups)
            wanted = [name for name in columns if name in stored]
            for batch in (own for run in runs for own in parquet.iter_batches(rows, run, wanted, use_threads=False)):
                unread -= len(batch)
                yield batch
        _check_unchanged(piece.file)
    if unread:
        raise DataError(f"the input {path} is damaged: it does not hold the rows that its footer counts")


def _check_unchanged(file: InputFile) -> None:
    if InputFile.at(file.path) != file:
        raise DataError(f"the input {file.path} changed during the run; run again once it is complete")
