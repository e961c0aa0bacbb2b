"""Finds each candidate's row in each lookup."""

from collections.abc import Sequence
from dataclasses import dataclass

from hedgerow.joins.lookups import Join, Lookup
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class JoinLookups(Step):
    """It copies no column: later steps fetch those that they need, through `Batch.column`."""

    lookups: Sequence[Lookup]
    stage = "join"

    def prepare(self, side: Batch) -> None:
        for number, lookup in enumerate(self.lookups):
            if all(map(side.has, lookup.shape.key.ours)):
                side.joins[number] = _join(lookup, side)

    def apply(self, batch: Batch, tally: Tally) -> None:
        for number, lookup in enumerate(self.lookups):
            owner = next((side for side in batch.sides if number in side.joins), batch)
            if owner is batch:
                batch.joins[number] = _join(lookup, batch)
            table, row_of = owner.joins[number]
            absent = batch.count(owner, row_of == table.absent)
            tally.lookups.unseen[number] += absent
            tally.lookups.matched[number] += len(batch) - absent


def _join(lookup: Lookup, batch: Batch) -> Join:
    key = lookup.shape.key
    keys = key.of([batch.indexed(name) for name in key.ours])
    table = lookup.rows_for(keys)
    return Join(table, table.find(keys))
