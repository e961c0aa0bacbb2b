"""Drops the candidates whose key is in one of the job's `exclude` tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.joins.lookups import Lookup
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class Exclude(Step):
    exclusions: Sequence[Lookup]
    stage = "exclude"

    def apply(self, batch: Batch, tally: Tally) -> None:
        allowed = np.flatnonzero(~self.excludes(batch))
        tally.excluded += len(batch) - len(allowed)
        batch.keep(allowed)

    def fates(self, batch: Batch) -> list[str | None]:
        return ["excluded" if is_excluded else None for is_excluded in self.excludes(batch)]

    def excludes(self, batch: Batch) -> np.ndarray:
        """For each remaining row, whether any of the tables has its key."""
        is_excluded = np.zeros(len(batch), bool)
        for exclusion in self.exclusions:
            key = exclusion.shape.key
            keys = key.of([batch.column(name) for name in key.ours])
            table = exclusion.rows_for(keys)
            is_excluded |= table.find(keys) != table.absent
        return is_excluded
