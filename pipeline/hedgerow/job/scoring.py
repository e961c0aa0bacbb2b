"""Reads one partition, and puts it through the pipeline."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence

import pyarrow as pa

from hedgerow.errors import DataError, some_of
from hedgerow.job.blocks import Block
from hedgerow.job.work import Work
from hedgerow.ranking.tally import Tally
from hedgerow.tables.batches import BATCH_BYTES, BatchReader
from hedgerow.tables.partitions import Partition, Piece, Span, rows_within

USER_BYTES = 32 << 20  # of a catalogue job's users, read at a time


def scored_rows(work: Work, partition: Partition, tally: Tally) -> Iterator[pa.Table]:
    """The rows that remain after every step, a batch at a time."""
    pipeline = work.pipeline
    whole_columns = [column for column in pipeline.extractor.columns if not column.path and not column.element]
    categories = {column.name for column in whole_columns if column.hashed or column.categories}

    def scored(candidates: pa.RecordBatch, tally: Tally, items: Span | None) -> Iterator[pa.Table]:
        return pipeline.run(candidates, pipeline.scored_rows, tally, is_large=True, items=items)

    return processed(work, partition, pipeline.needed_columns, categories, scored, tally)


def processed(
    work: Work,
    partition: Partition,
    columns: Sequence[str],
    categories: Collection[str],
    process: Callable[[pa.RecordBatch, Tally, Span | None], Iterator[pa.Table]],
    tally: Tally,
) -> Iterator[pa.Table]:
    """What `process` makes of each batch of the partition. A `DataError` from it is made to name the file."""
    # A catalogue job reads users, and pairs them with its own span of the items.
    users, items = (partition.users, partition.items) if isinstance(partition, Block) else (None, None)
    reader = BatchReader(columns, categories, work.declared_types, USER_BYTES if users else BATCH_BYTES)
    pieces: Sequence[Piece] = ()  # that the latest batch is from

    def read() -> Iterator[pa.RecordBatch]:
        nonlocal pieces
        for rows in reader.read(partition.pieces):
            pieces = rows.pieces
            yield rows.batch
            del rows

    def naming_its_file(error: DataError) -> DataError:
        """A batch may join many small files. They are then processed one by one, to find the first that fails."""
        for piece in pieces if len(pieces) > 1 else ():
            for _, candidates in reader.read([piece]):
                try:
                    deque(process(candidates, Tally(), items), maxlen=0)
                except DataError as error_in_piece:
                    return _scoring_error(work, [piece], error_in_piece)
        return _scoring_error(work, pieces, error)

    batches = rows_within(read(), users) if users else read()
    while True:
        with tally.timing("read"):
            candidates = next(batches, None)
        if candidates is None:
            break
        try:
            yield from process(candidates, tally, items)
        except DataError as error:
            raise naming_its_file(error) from None
        del candidates  # or two batches would be held while the next is read


def _scoring_error(work: Work, pieces: Sequence[Piece], error: DataError) -> DataError:
    catalogue = work.pipeline.catalogue
    paired_with = f" with {catalogue.shape.name}" if catalogue else ""
    return DataError(f"scoring {some_of([piece.file.path for piece in pieces])}{paired_with}: {error}")
