"""Streams the wanted columns of some row groups."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import DataError
from hedgerow.storage.footers import reading
from hedgerow.storage.listing import InputFile
from hedgerow.storage.partitions import Piece

BATCH_VALUES = 4 << 20
TILE_MULTIPLE, MOST_BATCH_ROWS = 2048, 65536
BUFFER_BYTES = 64 << 10  # for each column; without a buffer, Arrow holds a column's whole row group


def read_batches(
    piece: Piece, columns: Sequence[str], categories: Collection[str]
) -> Iterator[tuple[dict[str, pa.Array], int]]:
    """Each batch's columns and its number of rows. Strings in `categories` stay in their dictionaries."""
    rows = min(MOST_BATCH_ROWS, TILE_MULTIPLE * max(1, BATCH_VALUES // TILE_MULTIPLE // max(1, len(columns))))
    path = piece.file.path
    options = {"pre_buffer": False, "buffer_size": BUFFER_BYTES, "page_checksum_verification": True}
    with reading(path):
        _check_unchanged(piece.file)
        with pq.ParquetFile(path, read_dictionary=list(categories), **options) as parquet:
            unread = sum(parquet.metadata.row_group(number).num_rows for number in piece.row_groups)
            for batch in parquet.iter_batches(rows, piece.row_groups, columns, use_threads=False):
                unread -= len(batch)
                yield dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch)
        _check_unchanged(piece.file)
    if unread:
        raise DataError(f"the input {path} is damaged: it does not hold the rows that its footer counts")


def _check_unchanged(file: InputFile) -> None:
    if InputFile.at(file.path) != file:
        raise DataError(f"the input {file.path} changed during the run; run again once it is complete")
