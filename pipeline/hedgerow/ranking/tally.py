"""What happened to the rows on their way through, for the gates and the report."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from hedgerow.engines.calibration import Calibration
from hedgerow.features.columns import MatchCounts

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
    categories: MatchCounts = field(default_factory=MatchCounts)  # by position among the feature columns
    lookups: MatchCounts = field(default_factory=MatchCounts)  # candidates whose key each lookup did and did not have
    nulls: defaultdict[str, int] = field(default_factory=partial(defaultdict, int))  # by column, where they are counted
    calibrations: set[Calibration] = field(default_factory=set)
    seconds: defaultdict[str, float] = field(default_factory=partial(defaultdict, float))  # by stage
    sample: ScoreSample = field(default_factory=lambda: _NO_SAMPLE)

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

    def sample_scores(self, scores: np.ndarray) -> None:
        lots = np.random.default_rng().random(len(scores))
        highest_lot = self.sample[:, 0].max() if len(self.sample) == SAMPLED_SCORES else 1
        drawn = lots < highest_lot
        self._keep_lowest_lots(np.column_stack([lots[drawn], scores[drawn]]))

    def _keep_lowest_lots(self, more: np.ndarray) -> None:
        sample = np.concatenate([self.sample, more])
        if len(sample) > SAMPLED_SCORES:
            sample = sample[np.argpartition(sample[:, 0], SAMPLED_SCORES)[:SAMPLED_SCORES]]
        self.sample = sample

    def timing(self, stage: str) -> "_Timing":
        """Counts a `with` block's time under a stage. That of a block within it counts only for the inner stage."""
        return _Timing(self.seconds, stage)


class _Timing:
    """A class, since a generator's cost would show in a call of `predict` on few rows."""

    def __init__(self, seconds: defaultdict[str, float], stage: str) -> None:
        self._seconds = seconds
        self._stage = stage

    def _uncounted_time(self) -> float:
        return time.perf_counter() - sum(self._seconds.values())

    def __enter__(self) -> None:
        self._started = self._uncounted_time()

    def __exit__(self, *error: object) -> None:
        self._seconds[self._stage] += self._uncounted_time() - self._started
