"""Finds the largest gap between two results' cumulative score distributions, exactly.

Scores go through the exchange by slots that rise with them, so a bucket holds one range of scores from both results.
Each task finds how far the gap strays within its range, and the driver adds the gap at which that range starts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.cluster import exchange
from hedgerow.cluster.combining import with_spills
from hedgerow.cluster.exchange import Bucket, Spill, Spiller
from hedgerow.cluster.runner import Runner
from hedgerow.evaluation.work import by_name
from hedgerow.publishing.staging import Stage
from hedgerow.values.arrays import from_numpy, to_numpy, whole
from hedgerow.values.numbers import rising_with

SAMPLES_A_BUCKET = 64  # of slots, by which the buckets' bounds are chosen
BYTES_A_SCORE = 64  # while a bucket is merged
PLOTTED_POINTS = 200


@dataclass
class SpilledScores:
    """A result's scores in the exchange. Each is there once for each batch that had it, with a count."""

    spills: list[Spill] = field(default_factory=list)
    count: int = 0
    sampled_slots: list[int] = field(default_factory=list)

    @classmethod
    def of_all(cls, parts: Sequence["SpilledScores"]) -> "SpilledScores":
        return cls(
            spills=by_name(spill for part in parts for spill in part.spills),
            count=sum(part.count for part in parts),
            sampled_slots=[slot for part in parts for slot in part.sampled_slots],
        )


class ScoreSpiller:
    """Spills one task's scores. NaN stands for a null, which a fallback's rows have, and is left out."""

    def __init__(self, stage: Stage, name: str) -> None:
        self._spiller = Spiller(lambda rows: rising_with(to_numpy(whole(rows["score"]))), stage, name)
        self._random = np.random.default_rng(list(name.encode()))
        self._spilled = SpilledScores()

    def add(self, scores: np.ndarray) -> None:
        distinct, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
        self._spiller.add(pa.table({"score": from_numpy(distinct), "count": from_numpy(counts.astype(np.int32))}))
        self._spilled.count += int(counts.sum())
        buckets_filled = len(distinct) * BYTES_A_SCORE / exchange.BUCKET_BYTES
        sample_size = self._random.poisson(buckets_filled * SAMPLES_A_BUCKET)  # rounding would miss every small batch
        self._spilled.sampled_slots += rising_with(self._random.choice(distinct, sample_size)).tolist()

    def finish(self) -> SpilledScores:
        self._spilled.spills = self._spiller.finish()
        return self._spilled


class ScoreCurves(NamedTuple):
    """Some scores in rising order, and the share of each result's scores that are no higher than each."""

    scores: list[float]
    result: list[float]
    baseline: list[float]


class _Totals(NamedTuple):
    """What each comparing task is given: the stage, and how many scores each result has in all."""

    stage: Stage
    result: int
    baseline: int


class _Range(NamedTuple):
    """What one bucket found. Counts and gaps start from zero at the bucket's start."""

    number: int
    least_gap: float
    greatest_gap: float
    scores: np.ndarray  # a few, to plot, which end with the highest
    counts: np.ndarray  # shape (2, scores): how many of the result's, and of the baseline's, are no higher than each


def score_shift(result: SpilledScores, baseline: SpilledScores, runner: Runner) -> tuple[float, ScoreCurves]:
    """The largest gap, from 0 to 1, and the two distributions for a plot. Each result must have some scores."""
    bounds = sorted(result.sampled_slots + baseline.sampled_slots)[SAMPLES_A_BUCKET::SAMPLES_A_BUCKET]
    ranges = pairwise(sorted({0, *bounds, exchange.SLOTS}))
    buckets = [Bucket(number, first, following - 1) for number, (first, following) in enumerate(ranges)]
    both = zip(with_spills(buckets, result.spills, runner), with_spills(buckets, baseline.spills, runner), strict=True)
    totals = _Totals(runner.stage, result.count, baseline.count)
    compared = [found for found in runner.gather("comparing scores", _compare, totals, list(both)) if found]

    shift = 0.0
    before = np.zeros((2, 1), np.int64)  # how many of each result's scores are in the earlier ranges
    scores = []
    counts = []
    for found in sorted(compared, key=lambda found: found.number):
        gap_before = before[0, 0] / result.count - before[1, 0] / baseline.count
        shift = max(shift, abs(gap_before + found.least_gap), abs(gap_before + found.greatest_gap))
        scores.append(found.scores)
        counts.append(before + found.counts)
        before = counts[-1][:, -1:]

    points = _evenly(sum(map(len, scores)))
    shares = np.hstack(counts)[:, points] / [[result.count], [baseline.count]]
    return min(1.0, float(shift)), ScoreCurves(np.concatenate(scores)[points].tolist(), *shares.tolist())


def _compare(totals: _Totals, buckets: tuple[Bucket, Bucket]) -> _Range | None:
    of_result, of_baseline = (list(exchange.read_bucket(bucket, totals.stage)) for bucket in buckets)
    if not of_result and not of_baseline:
        return None
    rows = pa.concat_tables([*of_result, *of_baseline])
    scores = to_numpy(whole(rows["score"]))
    order = np.argsort(scores, kind="stable")  # which is quick on pieces that are already in order
    scores = scores[order]
    counts = to_numpy(whole(rows["count"]))[order]
    is_of_result = order < sum(map(len, of_result))

    # The gap is read only after the last of some equal scores.
    lasts = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    result_counts = np.cumsum(np.where(is_of_result, counts, 0), dtype=np.int64)[lasts]
    baseline_counts = np.cumsum(counts, dtype=np.int64)[lasts] - result_counts
    gaps = result_counts / totals.result - baseline_counts / totals.baseline

    points = _evenly(len(lasts))
    plotted_counts = np.stack([result_counts[points], baseline_counts[points]])
    return _Range(buckets[0].number, gaps.min(), gaps.max(), scores[lasts[points]], plotted_counts)


def _evenly(count: int) -> np.ndarray:
    """Up to `PLOTTED_POINTS` positions among so many, from the first to the last."""
    return np.linspace(0, count - 1, min(count, PLOTTED_POINTS)).round().astype(np.int64)
