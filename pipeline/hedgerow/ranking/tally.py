"""What happened to the rows on their way through, for the gates and the report."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import PlainSerializer, PlainValidator

from hedgerow.engines.calibration import Calibration
from hedgerow.features.columns import MatchCounts
from hedgerow.kernels.compile_time import COMPILE_CLOCK
from hedgerow.ranking.distinct import NO_HASHES, LowestHashes, lowest_hashes, merged
from hedgerow.ranking.result import ALL, RANK, SCORE, ResultSpec
from hedgerow.values.arrays import to_numpy, whole

SAMPLED_SCORES = 2000

# A row for each sampled score: a random lot, and the score. Those with the lowest lots are a fair sample, however
# tallies are added together. In JSON it is hexadecimal, since a score may be infinite.
ScoreSample = Annotated[
    np.ndarray,
    PlainValidator(lambda text: np.frombuffer(bytes.fromhex(str(text))).reshape(-1, 2)),
    PlainSerializer(lambda sample: sample.tobytes().hex(), return_type=str),
]
_NO_SAMPLE = np.empty((0, 2))


@dataclass
class Tally:
    """The counts of one batch or task. Tallies are added up to give those of a whole run."""

    rows_in: int = 0
    excluded: int = 0
    filtered: int = 0
    filtered_by_null: int = 0  # those of them where the filter was null, rather than false
    verified: int = 0  # rows that were scored again on `flat`
    repeated_pairs: int = 0  # input rows that repeat another's user and item, where a check asks for that count
    true_best: int = 0  # rows in the true top k of the users that a cascade sampled
    true_best_kept: int = 0
    rows_out: int = 0
    users: int = 0
    short_lists: int = 0  # as they are written, so after any filling
    filled_lists: int = 0
    filled_rows: int = 0
    categories: MatchCounts = field(default_factory=MatchCounts)  # by position among the feature columns
    lookups: MatchCounts = field(default_factory=MatchCounts)  # candidates whose key each lookup did and did not have
    nulls: defaultdict[str, int] = field(default_factory=partial(defaultdict, int))  # by column, where they are counted
    calibrations: set[Calibration] = field(default_factory=set)
    seconds: defaultdict[str, float] = field(default_factory=partial(defaultdict, float))  # by stage
    sample: ScoreSample = field(default_factory=lambda: _NO_SAMPLE)
    item_hashes: LowestHashes = field(default_factory=lambda: NO_HASHES)  # of the items in the lists

    def add(self, other: "Tally") -> None:
        for count in fields(self):
            if count.type is int:
                setattr(self, count.name, getattr(self, count.name) + getattr(other, count.name))
        self.categories.add(other.categories)
        self.lookups.add(other.lookups)
        for name, nulls in other.nulls.items():
            self.nulls[name] += nulls
        self.calibrations |= other.calibrations
        for stage, seconds in other.seconds.items():
            self.seconds[stage] += seconds
        self._keep_lowest_lots(other.sample)
        self.item_hashes = merged(self.item_hashes, other.item_hashes)

    def count_output(self, rows: pa.Table, result: ResultSpec) -> None:
        """Count rows that are about to be written. If they are ranked, they must be whole lists."""
        self.rows_out += len(rows)
        scores = whole(rows[SCORE])
        self.sample_scores(to_numpy(scores.drop_null()))
        if not result.k:
            return
        ranks = to_numpy(whole(rows[RANK]))
        is_last = np.append(ranks[1:] == 1, True)
        self.users += int(np.count_nonzero(is_last))
        if result.k != ALL:
            self.short_lists += int(np.count_nonzero(ranks[is_last] < result.k))
        # Only a fallback's rows have no score, and they end their lists.
        self.filled_rows += scores.null_count
        self.filled_lists += int(np.count_nonzero(to_numpy(scores.is_null())[is_last]))
        self.item_hashes = merged(self.item_hashes, lowest_hashes(whole(rows[result.item])))

    def sample_scores(self, scores: np.ndarray) -> None:
        """Gives the same sample as drawing a lot for every score would, but draws only the lowest lots."""
        random = np.random.default_rng()
        count = min(len(scores), SAMPLED_SCORES)
        # The gaps between sorted uniform numbers are exponential ones, scaled so that all of them add up to 1.
        gaps = random.exponential(size=count)
        later_gaps = random.gamma(len(scores) + 1 - count)
        lots = np.cumsum(gaps) / (gaps.sum() + later_gaps)
        drawn = random.choice(len(scores), count, replace=False)
        self._keep_lowest_lots(np.column_stack([lots, scores[drawn]]))

    def _keep_lowest_lots(self, more: np.ndarray) -> None:
        sample = np.concatenate([self.sample, more])
        if len(sample) > SAMPLED_SCORES:
            sample = sample[np.argpartition(sample[:, 0], SAMPLED_SCORES)[:SAMPLED_SCORES]]
        self.sample = sample

    def timing(self, stage: str) -> "_Timing":
        """Counts a `with` block's time under a stage, apart from compiling and from any such blocks within it."""
        return _Timing(self.seconds, stage)


class _Timing:
    """A class, since a generator's cost would show in a call of `predict` on few rows."""

    def __init__(self, seconds: defaultdict[str, float], stage: str) -> None:
        self._seconds = seconds
        self._stage = stage

    def _uncounted_time(self) -> float:
        return time.perf_counter() - COMPILE_CLOCK.seconds() - sum(self._seconds.values())

    def __enter__(self) -> None:
        self._started = self._uncounted_time()

    def __exit__(self, *error: object) -> None:
        self._seconds[self._stage] += self._uncounted_time() - self._started
