"""Drops the rows that cannot be among their user's best."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.caps import rows_within_caps, value_numbers
from hedgerow.ranking.contenders import rows_within_limits
from hedgerow.ranking.result import SCORE, ResultSpec
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class KeepBest(Step):
    """A user may have rows in other batches, so what is left still goes to a `TopK`, which also settles ties."""

    result: ResultSpec
    stage = "rank"

    def apply(self, batch: Batch, tally: Tally) -> None:
        if batch.users is None:
            return
        if not self.result.max_per:
            batch.keep(rows_within_limits(batch.users, batch.items, batch.scores, self.result.limits))
            return

        def values_at(rows: np.ndarray | None) -> np.ndarray:
            some = copy(batch)
            if rows is not None:
                some.keep(rows)
            return value_numbers([some.indexed(name) for name in self.result.capped])

        batch.keep(rows_within_caps(batch.users, batch.items, batch.scores[SCORE], values_at, self.result))
