"""Counts the nulls in each feature column, for `checks.max_null_share`."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.values.arrays import to_numpy


@dataclass(frozen=True)
class CountNulls(Step):
    names: Collection[str]
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        for name in self.names:
            is_null = to_numpy(batch.column(name).is_null(nan_is_null=True))
            tally.nulls[name] += int(np.count_nonzero(is_null))
