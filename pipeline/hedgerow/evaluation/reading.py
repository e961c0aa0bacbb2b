"""The first phase: reads each table, and spills it by user. Nothing below rank k is spilled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from hedgerow.cluster import exchange
from hedgerow.cluster.combining import hashed_buckets
from hedgerow.cluster.exchange import Bucket, Spill, Spiller
from hedgerow.cluster.runner import Runner
from hedgerow.errors import DataError
from hedgerow.evaluation.question import Order, ResultColumns
from hedgerow.evaluation.rows import ITEM, USER, label_rows, result_rows
from hedgerow.evaluation.runs import as_runs, user_slots
from hedgerow.evaluation.score_shift import ScoreSpiller, SpilledScores
from hedgerow.evaluation.work import Work, by_name
from hedgerow.ranking.result import ALL, RANK, SCORE, ResultSpec
from hedgerow.ranking.top_k import TopK, output_rows
from hedgerow.tables.footers import Footer
from hedgerow.tables.partitions import Partition, cut
from hedgerow.values.arrays import from_numpy, to_numpy, whole


@dataclass
class SpilledLists:
    """Some or all of a result, in the exchange."""

    runs: list[Spill] = field(default_factory=list)
    scores: SpilledScores = field(default_factory=SpilledScores)
    rows: int = 0  # in those runs
    longest: int = 0  # the highest rank that was spilled


@dataclass
class SpilledLabels:
    """Some or all of the relevant labels, in the exchange."""

    spills: list[Spill] = field(default_factory=list)
    rows: int = 0
    skipped: int = 0  # rows with a null or a NaN


@dataclass(frozen=True)
class _Reading:
    work: Work
    role: str  # "result" or "baseline", which its spills are named by
    columns: ResultColumns

    @property
    def compares_scores(self) -> bool:
        question = self.work.question
        return bool(question.baseline and question.baseline.has_scores and question.result.has_scores)

    @property
    def ranking(self) -> ResultSpec:
        """Rows that have no ranks get those that a job would give them."""
        return ResultSpec(group=USER, item=ITEM, models=(), k=self.work.question.k or ALL)


def spill_result(
    work: Work, role: str, columns: ResultColumns, footers: Sequence[Footer], runner: Runner
) -> SpilledLists:
    reading = _Reading(work, role, columns)
    if columns.order is Order.SCORES:
        gathered = runner.gather(f"reading the {role}", _spill_unranked, reading, cut(footers))
        buckets = hashed_buckets(by_name(spill for spills in gathered for spill in spills), runner)
        parts = runner.gather(f"ranking the {role}", _rank_bucket, reading, buckets)
    else:
        parts = runner.gather(f"reading the {role}", _spill_ranked, reading, cut(footers))
    return SpilledLists(
        runs=by_name(spill for part in parts for spill in part.runs),
        scores=SpilledScores.of_all([part.scores for part in parts]),
        rows=sum(part.rows for part in parts),
        longest=max((part.longest for part in parts), default=0),
    )


def spill_labels(work: Work, footers: Sequence[Footer], runner: Runner) -> SpilledLabels:
    parts = runner.gather("reading the labels", _spill_labels, work, cut(footers))
    return SpilledLabels(
        spills=by_name(spill for part in parts for spill in part.spills),
        rows=sum(part.rows for part in parts),
        skipped=sum(part.skipped for part in parts),
    )


def _spill_labels(work: Work, partition: Partition) -> SpilledLabels:
    spiller = Spiller(user_slots, work.stage, f"labels{partition.number}")
    labels = SpilledLabels()
    for rows, skipped in label_rows(work.question, partition):
        spiller.add(rows)
        labels.rows += len(rows)
        labels.skipped += skipped
    labels.spills = spiller.finish()
    return labels


def _spill_ranked(reading: _Reading, partition: Partition) -> SpilledLists:
    tables = result_rows(reading.work.question, reading.columns, partition, with_scores=reading.compares_scores)
    return _spill_lists(reading, partition.number, tables)


def _spill_lists(reading: _Reading, number: int, tables: Iterable[pa.Table]) -> SpilledLists:
    k = reading.work.question.k or ALL
    runs = Spiller(user_slots, reading.work.stage, f"{reading.role}{number}")
    scores = ScoreSpiller(reading.work.stage, f"{reading.role}-scores{number}")
    row_count = 0
    longest = 0
    for rows in filter(len, tables):
        ranks = to_numpy(whole(rows[RANK]))
        highest_rank = int(ranks.max())
        if highest_rank > k:
            rows = rows.filter(from_numpy(ranks <= k))
        longest = max(longest, min(highest_rank, k))
        row_count += len(rows)
        runs.add(as_runs(rows))
        if reading.compares_scores:
            scores.add(to_numpy(whole(rows[SCORE])))
    return SpilledLists(runs.finish(), scores.finish(), row_count, longest)


def _spill_unranked(reading: _Reading, partition: Partition) -> list[Spill]:
    """Spill each user's best rows here."""
    spiller = Spiller(user_slots, reading.work.stage, f"unranked-{reading.role}{partition.number}")
    top = TopK(reading.ranking)
    for rows in result_rows(reading.work.question, reading.columns, partition, with_scores=True):
        if np.isnan(to_numpy(whole(rows[SCORE]))).any():
            raise DataError(f"in {reading.columns.name}, a score is null or NaN, and there is no rank to go by")
        top.add(rows)
        if top.nbytes > exchange.HELD_BYTES:
            spiller.add(top.take_unsorted())
    if best := top.take_unsorted():
        spiller.add(best)
    return spiller.finish()


def _rank_bucket(reading: _Reading, bucket: Bucket) -> SpilledLists:
    top = TopK(reading.ranking)
    for rows in exchange.read_bucket(bucket, reading.work.stage):
        top.add(rows)
    best = top.take()
    return _spill_lists(reading, bucket.number, [output_rows(best, reading.ranking)] if best else [])
