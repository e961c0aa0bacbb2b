"""Drops the candidates for which the job's `filter` is not true."""

from dataclasses import dataclass

import numpy as np

from hedgerow.expressions.expression import Expression
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


def is_true(values: np.ndarray) -> np.ndarray:
    """Which of an expression's values are neither false nor null."""
    return (values > 0) | (values < 0)  # which, unlike `!= 0`, is false for NaN


@dataclass(frozen=True)
class Filter(Step):
    expression: Expression
    stage = "filter"

    def apply(self, batch: Batch, tally: Tally) -> None:
        truths = self._truths(batch)
        passing = np.flatnonzero(is_true(truths))
        tally.filtered += len(batch) - len(passing)
        tally.filtered_by_null += int(np.count_nonzero(np.isnan(truths)))
        batch.keep(passing)

    def fates(self, batch: Batch) -> list[str | None]:
        truths = self._truths(batch).tolist()
        return ["filtered out, by a null" if np.isnan(truth) else None if truth else "filtered out" for truth in truths]

    def _truths(self, batch: Batch) -> np.ndarray:
        """For each row: 0 for false, NaN for null, and anything else for true."""
        owner = batch.owner_of(self.expression.names)
        columns = {name: owner.indexed(name) for name in self.expression.names}
        truths = self.expression.evaluate(columns, len(owner))
        return truths if owner is batch else truths[batch.rows_on(owner)]
