"""Reads each candidate's user and item."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.tables.keys import as_key


@dataclass(frozen=True)
class ReadKeys(Step):
    """A null key is an error. This follows the filter, so that a filter can drop such rows."""

    types: Mapping[str, pa.DataType]  # for each key column, the type that holds it in every file
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        batch.keys = {name: as_key(name, batch.column(name), kind) for name, kind in self.types.items()}
