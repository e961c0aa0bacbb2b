"""What happened to the rows on their way through."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from hedgerow.features.columns import MatchCounts

SAMPLE_SCORES = 2000


@dataclass
class Tally:
    categories: MatchCounts = field(default_factory=MatchCounts)
    lookups: MatchCounts = field(default_factory=MatchCounts)  # candidates whose key each lookup did and did not have
    nulls: Counter[str] = field(default_factory=Counter)  # by column, where they are counted
    filtered: int = 0
    filtered_by_null: int = 0  # those of them where the filter was null, rather than false
    verified: int = 0  # rows that were scored again on `flat`
    true_best: int = 0  # rows in the true top k of the users that a cascade sampled
    true_best_kept: int = 0
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # Lots and scores: those with the lowest lots are a fair sample, however tallies are added together.
    sample: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    def add(self, other: "Tally") -> None:
        self.categories.add(other.categories)
        self.lookups.add(other.lookups)
        self.nulls.update(other.nulls)
        self.filtered += other.filtered
        self.filtered_by_null += other.filtered_by_null
        self.verified += other.verified
        self.true_best += other.true_best
        self.true_best_kept += other.true_best_kept
        for stage, seconds in other.seconds.items():
            self.seconds[stage] += seconds
        self._keep_lowest(other.sample)

    def sample_scores(self, scores: np.ndarray) -> None:
        lots = np.random.default_rng().random(len(scores))
        drawn = lots < (self.sample[:, 0].max() if len(self.sample) == SAMPLE_SCORES else 1)
        self._keep_lowest(np.column_stack([lots[drawn], scores[drawn]]))

    def _keep_lowest(self, more: np.ndarray) -> None:
        both = np.concatenate([self.sample, more])
        is_full = len(both) > SAMPLE_SCORES
        self.sample = both[np.argpartition(both[:, 0], SAMPLE_SCORES)[:SAMPLE_SCORES]] if is_full else both

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Time spent in a stage within this one counts only for the inner."""
        started, before = time.perf_counter(), sum(self.seconds.values())
        yield
        self.seconds[stage] += time.perf_counter() - started - (sum(self.seconds.values()) - before)
