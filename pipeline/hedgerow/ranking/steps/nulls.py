"""Counts the nulls in each feature column, for `checks.max_null_share`."""

from collections.abc import Collection
from dataclasses import dataclass

from hedgerow.expressions.located import Located
from hedgerow.features.structs import field_values
from hedgerow.forests.forest import Column
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.values.arrays import to_numpy
from hedgerow.values.indexed import Indexed


@dataclass(frozen=True)
class CountNulls(Step):
    columns: Collection[Column]
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        for dotted_name, column in {column.dotted_name: column for column in self.columns}.items():
            owner = batch.owner_of([column.name])
            found = owner.indexed(column.name)
            values, rows = Located(*found).used() if isinstance(found, Indexed) else (found, None)
            is_null = to_numpy(field_values(values, column.path).is_null(nan_is_null=True))
            tally.nulls[dotted_name] += batch.count(owner, is_null if rows is None else is_null[rows])
