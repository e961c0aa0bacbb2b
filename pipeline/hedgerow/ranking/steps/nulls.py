"""Counts the nulls in each feature column, for `checks.max_null_share`."""

from collections.abc import Collection
from dataclasses import dataclass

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
            owner = batch.owner_of([name])
            tally.nulls[name] += batch.count(owner, to_numpy(owner.column(name).is_null(nan_is_null=True)))
