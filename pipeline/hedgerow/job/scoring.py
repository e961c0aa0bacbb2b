"""Reads one partition, and puts it through the pipeline."""

from collections.abc import Iterator

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.job.blocks import Block
from hedgerow.job.work import Work
from hedgerow.ranking.tally import Tally
from hedgerow.tables.batches import BATCH_BYTES, read_batches
from hedgerow.tables.partitions import Partition, rows_within

USER_BYTES = 32 << 20  # of a catalogue job's users, read at a time


def scored_rows(work: Work, partition: Partition, tally: Tally) -> Iterator[pa.Table]:
    """The rows that remain after every step, a batch at a time."""
    pipeline = work.pipeline
    categories = {column.name for column in pipeline.extractor.columns if column.hashed or column.categories}
    # A catalogue job reads users, and pairs them with its own span of the items.
    users, items = (partition.users, partition.items) if isinstance(partition, Block) else (None, None)
    most_bytes = USER_BYTES if users else BATCH_BYTES
    path = None

    def read() -> Iterator[pa.RecordBatch]:
        nonlocal path
        for piece in partition.pieces:
            path = piece.file.path
            yield from read_batches(piece, pipeline.needed_columns, categories, work.declared_types, most_bytes)

    batches = rows_within(read(), users) if users else read()
    while True:
        with tally.timing("read"):
            candidates = next(batches, None)
        if candidates is None:
            break
        try:
            yield from pipeline.run(candidates, pipeline.scored_rows, tally, is_large=True, items=items)
        except DataError as error:
            paired_with = f" with {pipeline.catalogue.shape.name}" if pipeline.catalogue else ""
            raise DataError(f"scoring {path}{paired_with}: {error}") from None
        del candidates  # or two batches would be held while the next is read
