"""What a worker does with one partition of the input, or with one bucket of spilled rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from hedgerow.cluster import exchange
from hedgerow.cluster.exchange import Bucket, Spill
from hedgerow.cluster.progress import log
from hedgerow.cluster.runner import Outcome
from hedgerow.errors import DataError
from hedgerow.job.blocks import Block
from hedgerow.publishing.staging import Stage
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import SCORE, ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import TopK, ranked
from hedgerow.tables.batches import BATCH_BYTES, read_batches
from hedgerow.tables.footers import as_statistic
from hedgerow.tables.keys import short_hashes
from hedgerow.tables.partitions import Partition, rows_within
from hedgerow.values.arrays import to_numpy, whole

USER_BYTES = 32 << 20  # of a catalogue job's users, read at a time


@dataclass(frozen=True)
class Work:
    """What every task of a run shares."""

    pipeline: Pipeline
    result: ResultSpec
    declared_types: Mapping[str, str]
    stage: Stage
    spills: Sequence[Spill] = ()  # from the phase before


@dataclass
class CountedOutcome(Outcome):
    tally: Tally = field(default_factory=Tally)

    def add(self, other: Self) -> None:
        """The driver calls this as each task ends, so a new choice of engine is logged at once."""
        for calibration in sorted(other.tally.calibrations - self.tally.calibrations):
            log.info("engine: %s", calibration)
        super().add(other)
        self.tally.add(other.tally)


def score_partition(work: Work, partition: Partition) -> CountedOutcome:
    """For a job without `top_k`: write every row's scores, in the input's order."""
    outcome = CountedOutcome()
    _write(work, partition.number, _scored_rows(work, partition, outcome.tally), outcome)
    return outcome


def rank_partition(work: Work, partition: Partition) -> CountedOutcome:
    """Finish the users that are in no other partition, and spill the best rows of the rest."""
    outcome = CountedOutcome()
    top = TopK(work.result)
    group = str(work.result.group)

    def take_best() -> pa.Table | None:
        if best := top.take():
            _check_key_range(best[group], partition)
        return best

    def spill(rows: pa.Table | None) -> None:
        if rows:
            with outcome.tally.timing("exchange"):
                name = f"{partition.number}-{len(outcome.spills)}"
                outcome.spills.append(exchange.spill(rows, short_hashes(whole(rows[group])), work.stage, name))

    with outcome.tally.timing("rank"):
        for rows in _scored_rows(work, partition, outcome.tally):
            top.add(rows)
            if top.nbytes > exchange.HELD_BYTES:
                spill(take_best())
        if best := take_best():
            # Once some rows have been spilled, any user here may have rows among them.
            first, last = (0, 0) if outcome.spills else _rows_of_own_users(best[group], partition)
            spill(best if first == last else pa.concat_tables([best.slice(0, first), best.slice(last)]))
            _write_ranked(work, partition.number, best.slice(first, last - first), outcome)
    return outcome


def rank_bucket(work: Work, bucket: Bucket) -> CountedOutcome:
    """Finish the users whose rows were spilled to this bucket."""
    outcome = CountedOutcome()
    top = TopK(work.result)
    with outcome.tally.timing("exchange"):
        for rows in exchange.read_bucket(bucket, work.spills, work.stage):
            top.add(rows)
        _write_ranked(work, bucket.number, top.take(), outcome)
    return outcome


def _scored_rows(work: Work, partition: Partition, tally: Tally) -> Iterator[pa.Table]:
    """Read the partition, and put it through the pipeline."""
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
            raise DataError(f"scoring {path}: {error}") from None
        del candidates  # or two batches would be held while the next is read


def _write_ranked(work: Work, number: int, best: pa.Table | None, outcome: CountedOutcome) -> None:
    if best:
        _write(work, number, [ranked(best, work.result, outcome.tally)], outcome)


def _write(work: Work, number: int, tables: Iterable[pa.Table], outcome: CountedOutcome) -> None:
    def counted() -> Iterator[pa.Table]:
        for rows in filter(len, tables):
            outcome.tally.rows_out += len(rows)
            outcome.tally.sample_scores(to_numpy(whole(rows[SCORE])))
            yield rows

    with outcome.tally.timing("write"):
        outcome.parts.append(work.stage.write_part(number, work.pipeline.output_schema, counted()))


def _rows_of_own_users(sorted_users: pa.ChunkedArray, partition: Partition) -> tuple[int, int]:
    """The first row, and the one after the last, of the users that no other partition can hold."""
    if partition.exclusive_keys is None:
        return 0, 0
    above, below = partition.exclusive_keys
    first = 0 if above is None else bisect_right(sorted_users, above, key=as_statistic)
    last = len(sorted_users) if below is None else bisect_left(sorted_users, below, key=as_statistic)
    return first, max(first, last)


def _check_key_range(sorted_users: pa.ChunkedArray, partition: Partition) -> None:
    """The plan rests on the footers' statistics, so a wrong one would silently split a user."""
    keys = partition.keys
    if keys and (as_statistic(sorted_users[0]) < keys.low or as_statistic(sorted_users[-1]) > keys.high):
        files = ", ".join(str(piece.file.path) for piece in partition.pieces[:3])
        raise DataError(f"the group column has values outside its footer's statistics in {files}; rewrite the input")
