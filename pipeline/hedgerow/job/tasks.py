"""What a worker does with one partition or one bucket."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.cluster import exchange
from hedgerow.cluster.exchange import Bucket, Spill
from hedgerow.cluster.outcome import Outcome
from hedgerow.errors import DataError
from hedgerow.publishing.staging import Stage
from hedgerow.ranking.pipeline import Scoring
from hedgerow.ranking.result import RANK, SCORE
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import TopK, ranked
from hedgerow.tables.batches import read_batches
from hedgerow.tables.footers import as_statistic
from hedgerow.tables.keys import short_hashes
from hedgerow.tables.partitions import Partition
from hedgerow.values.arrays import to_numpy, whole
from hedgerow.values.widths import slices_within

JOINED_BYTES = 16 << 20


@dataclass(frozen=True)
class Work:
    """What every task of a run shares."""

    scoring: Scoring
    types: Mapping[str, str]  # as the job declares them
    stage: Stage
    spills: Sequence[Spill] = ()


def score_partition(work: Work, partition: Partition) -> Outcome:
    outcome = Outcome(rows_in=partition.rows)
    _write(work, partition.number, _scored(work, partition, outcome), outcome)
    return outcome


def rank_partition(work: Work, partition: Partition) -> Outcome:
    """Finish the users that are in no other partition, and spill the best rows of the rest."""
    outcome = Outcome(rows_in=partition.rows)
    top, group = TopK(work.scoring.layout), str(work.scoring.layout.group)

    def spill(rows: pa.Table) -> None:
        with outcome.tally.timing("exchange"):
            name = f"{partition.number}-{len(outcome.spills)}"
            outcome.spills.append(exchange.spill(rows, short_hashes(whole(rows[group])), work.stage, name))

    with outcome.tally.timing("rank"):
        for rows in _scored(work, partition, outcome):
            top.add(rows)
            if top.nbytes > exchange.HELD_BYTES and (best := top.take()):
                _check_key_range(best[group], partition)
                spill(best)
                del best  # or it would be held while as much again is gathered
        if best := top.take():
            _check_key_range(best[group], partition)
            # Once some rows have been spilled, any user here may have rows among them.
            first, last = (0, 0) if outcome.spills else _own_rows(best[group], partition)
            if first == last:
                spill(best)
            elif last - first < len(best):
                spill(pa.concat_tables([best.slice(0, first), best.slice(last)]))
            _write_ranked(work, partition.number, best.slice(first, last - first), outcome)
    return outcome


def rank_bucket(work: Work, bucket: Bucket) -> Outcome:
    outcome, top = Outcome(), TopK(work.scoring.layout)
    with outcome.tally.timing("exchange"):
        for rows in exchange.read_bucket(bucket, work.spills, work.stage):
            top.add(rows)
        _write_ranked(work, bucket.number, top.take(), outcome)
    return outcome


def _scored(work: Work, partition: Partition, outcome: Outcome) -> Iterator[pa.Table]:
    scoring, tally = work.scoring, outcome.tally
    categories = {column.name for column in scoring.predictor.features.columns if column.hashed or column.categories}
    for piece in partition.pieces:
        batches = read_batches(piece, scoring.needed_columns, categories, work.types)
        while True:
            with tally.timing("read"):
                batch = next(batches, None)
            if batch is None:
                break
            try:
                yield from _scored_batch(scoring, batch, tally)
            except DataError as error:
                raise DataError(f"scoring {piece.file.path}: {error}") from None
            del batch  # or two would be held while the next is read
    outcome.calibrations.update(scoring.predictor.calibrations)


def _scored_batch(scoring: Scoring, batch: pa.RecordBatch, tally: Tally) -> Iterator[pa.Table]:
    """In several parts, if joining its lookups would make the batch too large."""
    parts = [batch]
    if scoring.lookups:
        with tally.timing("join"):
            parts = list(slices_within(batch, scoring.joined_bytes(batch), JOINED_BYTES))
    for part in parts:
        yield scoring.rows(scoring.select(part, tally), tally, calibrate=True, verify=not tally.verified)


def _write_ranked(work: Work, number: int, best: pa.Table | None, outcome: Outcome) -> None:
    if best:
        rows = ranked(best, work.scoring.layout, outcome.tally)
        outcome.groups = int(np.count_nonzero(to_numpy(whole(rows[RANK])) == 1))
        _write(work, number, iter([rows]), outcome)


def _write(work: Work, number: int, tables: Iterator[pa.Table], outcome: Outcome) -> None:
    def counted() -> Iterator[pa.Table]:
        for rows in filter(len, tables):
            outcome.rows_out += len(rows)
            outcome.tally.sample_scores(to_numpy(whole(rows[SCORE])))
            yield rows

    with outcome.tally.timing("write"):
        outcome.parts.append(work.stage.write_part(number, work.scoring.schema, counted()))


def _own_rows(sorted_keys: pa.ChunkedArray, partition: Partition) -> tuple[int, int]:
    if partition.own is None:
        return 0, 0
    above, below = partition.own
    first = 0 if above is None else bisect_right(sorted_keys, above, key=as_statistic)
    last = len(sorted_keys) if below is None else bisect_left(sorted_keys, below, key=as_statistic)
    return first, max(first, last)


def _check_key_range(sorted_keys: pa.ChunkedArray, partition: Partition) -> None:
    """The plan rests on the footers' statistics, so a wrong one would silently split a user."""
    keys = partition.keys
    if keys and (as_statistic(sorted_keys[0]) < keys.low or as_statistic(sorted_keys[-1]) > keys.high):
        files = ", ".join(str(piece.file.path) for piece in partition.pieces[:3])
        raise DataError(f"the group column has values outside its footer's statistics in {files}; rewrite the input")
