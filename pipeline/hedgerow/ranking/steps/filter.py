"""Drops the candidates for which the job's `filter` is not true."""

from dataclasses import dataclass

import numpy as np

from hedgerow.expressions.expression import Expression
from hedgerow.expressions.truths import FALSE, NULL, TRUE
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally

_FATES = {TRUE: None, FALSE: "filtered out", NULL: "filtered out, by a null"}


@dataclass(frozen=True)
class Filter(Step):
    expression: Expression
    stage = "filter"

    def apply(self, batch: Batch, tally: Tally) -> None:
        truths = self._truths(batch)
        passing = np.flatnonzero(truths == TRUE)
        tally.filtered += len(batch) - len(passing)
        tally.filtered_by_null += int(np.count_nonzero(truths == NULL))
        batch.keep(passing)

    def fates(self, batch: Batch) -> list[str | None]:
        return [_FATES[truth] for truth in self._truths(batch).tolist()]

    def _truths(self, batch: Batch) -> np.ndarray:
        owner = batch.owner_of(self.expression.names)
        columns = {name: owner.indexed(name) for name in self.expression.names}
        truths = self.expression.truths(columns, len(owner))
        return truths if owner is batch else truths[batch.rows_on(owner)]
