"""Finds each candidate's row in each lookup."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.joins.lookups import Join, Lookup
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class JoinLookups(Step):
    """It copies no column: later steps fetch those that they need, through `Batch.column`."""

    lookups: Sequence[Lookup]
    stage = "join"

    def apply(self, batch: Batch, tally: Tally) -> None:
        for number, lookup in enumerate(self.lookups):
            keys = lookup.shape.as_keys(batch.column(lookup.shape.key))
            table = lookup.rows_for(keys)
            row_of = table.find(keys)
            batch.joins.append(Join(table, row_of))
            absent = int(np.count_nonzero(row_of == table.absent))
            tally.lookups.unseen[number] += absent
            tally.lookups.matched[number] += len(batch) - absent
