"""Drops the rows that cannot be among their user's best."""

from dataclasses import dataclass

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.contenders import rows_within_limits
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class KeepBest(Step):
    """A user may have rows in other batches, so what is left still goes to a `TopK`, which also settles ties."""

    result: ResultSpec
    stage = "rank"

    def apply(self, batch: Batch, tally: Tally) -> None:
        assert batch.users is not None
        batch.keep(rows_within_limits(batch.users, batch.items, batch.scores, self.result.limits))
