"""Works out the job's `score` from the models' predictions and any columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.expressions.expression import Expression
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.result import SCORE
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.values.arrays import from_numpy
from hedgerow.values.conversion import value_text
from hedgerow.values.indexed import Indexed


@dataclass(frozen=True)
class Score(Step):
    expression: Expression | None  # without one, the only model's prediction is the score
    key_names: Sequence[str]  # by which an error names the row
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        batch.scores[SCORE] = self.of(batch.predictions, batch)

    def of(self, predictions: Mapping[str, np.ndarray], batch: Batch) -> np.ndarray:
        """The float64 score of each row. One that is NaN or +inf is an error, since it cannot be ranked fairly."""
        operands: dict[str, pa.Array | Indexed] = {name: from_numpy(values) for name, values in predictions.items()}
        if self.expression:
            operands |= {name: batch.indexed(name) for name in self.expression.names if name not in predictions}
            scores = self.expression.evaluate(operands, len(batch))
        else:
            (scores,) = predictions.values()
        is_usable = scores < np.inf  # false for NaN too
        if not is_usable.all():
            row = int(is_usable.argmin())
            shown = {name: batch.indexed(name) for name in self.key_names} | operands
            facts = ", ".join(f"{name} is {_text_at(column, row)}" for name, column in shown.items())
            fault, remedy = ("NaN", "coalesce()") if np.isnan(scores[row]) else ("infinite", "clip()")
            raise DataError(f"the score is {fault} where {facts}; use {remedy}, or filter such rows out")
        return scores.astype(np.float64, copy=False)


def _text_at(column: pa.Array | Indexed, row: int) -> str:
    if isinstance(column, Indexed):
        return value_text(column.values, int(column.rows[row]))
    return value_text(column, row)
