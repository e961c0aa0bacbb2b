"""Reads each candidate's user and item."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.surplus import has_surplus
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import only_user
from hedgerow.tables.keys import as_key, group_numbers, run_starts
from hedgerow.values.arrays import from_numpy, to_numpy

FEWEST_SHUFFLED_ROWS = 1 << 14  # a smaller batch's users are always numbered
PROBED_ROWS = 1024


@dataclass(frozen=True)
class ReadKeys(Step):
    """A null key is an error. This follows the filter, so that a filter can drop such rows."""

    result: ResultSpec
    types: Mapping[str, pa.DataType]  # for each key column, the type that holds it in every file
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        if not self.result.k:
            return
        group = self.result.group
        if group is None:
            batch.users = np.zeros(len(batch), np.int32)
            batch.distinct_users = only_user()
        elif batch.owner_of([group]) is not batch:
            batch.users, batch.distinct_users = self._numbered(group, batch)
        else:
            users = as_key(group, batch.column(group), self.types[group])
            if not self._are_too_shuffled(users):
                batch.users, batch.distinct_users = group_numbers(users)
        batch.items = self._comparable(str(self.result.item), batch)

    def _are_too_shuffled(self, users: pa.Array) -> bool:
        """Whether few users have k rows here, so that numbering them, which is slow, would let few rows be dropped."""
        if not self.result.is_plain_top_k or len(users) < FEWEST_SHUFFLED_ROWS:
            return False
        are_scattered = len(run_starts(users[:PROBED_ROWS])) > PROBED_ROWS // 2
        return are_scattered and not has_surplus(users, self.result)

    def _numbered(self, name: str, batch: Batch) -> tuple[np.ndarray, pa.Array]:
        """For a column of one side: each pair's number among its distinct keys, and those keys."""
        owner = batch.owner_of([name])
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
