"""Works out the job's `derive` columns."""

from collections.abc import Mapping
from dataclasses import dataclass

from hedgerow.expressions.expression import Expression
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class Derive(Step):
    """Each column is worked out in the smallest place that has all its operands: a lookup, a side, or the batch."""

    expressions: Mapping[str, Expression]  # each after those that it uses
    stage = "derive"

    def prepare(self, side: Batch) -> None:
        for name, expression in self.expressions.items():
            if all(map(side.has, expression.names)):
                _derive(name, expression, side)

    def apply(self, batch: Batch, tally: Tally) -> None:
        for name, expression in self.expressions.items():
            if not any(side.has(name) for side in batch.sides):
                _derive(name, expression, batch)


def _derive(name: str, expression: Expression, batch: Batch) -> None:
    join = batch.join_with(expression.names) if expression.names else None
    if join is None:
        operands = {operand: batch.indexed(operand) for operand in expression.names}
        batch.derived[name] = expression.values(operands, len(batch))
    elif name not in join.table.names:  # a loaded table keeps it for later batches
        operands = {operand: join.table.column(operand) for operand in expression.names}
        join.table.add_column(name, expression.values(operands, join.table.absent + 1))
