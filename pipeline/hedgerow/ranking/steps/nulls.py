"""Counts the nulls in each feature column, for `checks.max_null_share`."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hedgerow.expressions.located import Located
from hedgerow.features.structs import field_values
from hedgerow.forests.forest import Column
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.values.arrays import is_missing
from hedgerow.values.indexed import Indexed


@dataclass(frozen=True)
class CountNulls(Step):
    columns: Collection[Column]
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        for dotted_name, column in {column.dotted_name: column for column in self.columns}.items():
            owner = batch.owner_of([column.name])
            tally.nulls[dotted_name] += batch.count(owner, _is_null(column, owner))


def _is_null(column: Column, owner: Batch) -> np.ndarray:
    """For each row, whether the column or field is null. A list or struct is not copied to each row that shares it."""
    if (column.path or column.element) and isinstance(found := owner.indexed(column.name), Indexed):
        used = Located(*found).used()
        return is_missing(field_values(used.values, column.path))[used.rows]
    return is_missing(field_values(owner.column(column.name), column.path))
