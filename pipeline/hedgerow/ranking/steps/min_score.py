"""Drops the rows that score below the job's `min_score`."""

from dataclasses import dataclass

import numpy as np

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.result import SCORE
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class MinScore(Step):
    """It cuts only the end off a ranking, so it can follow `KeepBest`, which leaves it few rows to look at."""

    least: float
    stage = "rank"

    def apply(self, batch: Batch, tally: Tally) -> None:
        batch.keep(np.flatnonzero(batch.scores[SCORE] >= self.least))
