"""Reads each candidate's user and item."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import only_user
from hedgerow.tables.keys import as_key, group_numbers
from hedgerow.values.arrays import from_numpy, to_numpy


@dataclass(frozen=True)
class ReadKeys(Step):
    """A null key is an error. This follows the filter, so that a filter can drop such rows."""

    result: ResultSpec
    types: Mapping[str, pa.DataType]  # for each key column, the type that holds it in every file
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        if not self.result.k:
            return
        if self.result.group is None:
            batch.users = np.zeros(len(batch), np.int32)
            batch.distinct_users = only_user()
        else:
            batch.users, batch.distinct_users = self._numbered(self.result.group, batch)
        batch.items = self._comparable(str(self.result.item), batch)

    def _numbered(self, name: str, batch: Batch) -> tuple[np.ndarray, pa.Array]:
        """Each row's number among the column's distinct keys, and those keys."""
        owner = batch.owner_of([name])
        if owner is batch:
            return group_numbers(as_key(name, batch.column(name), self.types[name]))
        keys = as_key(name, owner.column(name), self.types[name], may_be_null=True)
        is_null = keys.is_null(nan_is_null=True)
        if batch.count(owner, to_numpy(is_null)):
            as_key(name, keys.filter(is_null), self.types[name])  # raises
        encoded = pc.dictionary_encode(keys, null_encoding="encode")
        rows = batch.rows_on(owner)
        are_distinct = len(encoded.dictionary) == len(keys)
        return rows if are_distinct else to_numpy(encoded.indices)[rows], encoded.dictionary

    def _comparable(self, name: str, batch: Batch) -> pa.Array:
        if batch.owner_of([name]) is batch:
            return as_key(name, batch.column(name), self.types[name])
        numbers, _ = self._numbered(name, batch)
        return from_numpy(numbers)
