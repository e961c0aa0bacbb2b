"""Finds each candidate's row in each lookup."""

from collections.abc import Sequence
from dataclasses import dataclass

from hedgerow.joins.index import Keys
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
            if awaits_join(side, number, lookup):
                side.joins[number] = _join(lookup, side)

    def apply(self, batch: Batch, tally: Tally) -> None:
        for number, lookup in enumerate(self.lookups):
            owner = next((side for side in batch.sides if number in side.joins), batch)
            if number not in owner.joins:
                batch.joins[number] = _join(lookup, batch)
            table, row_of = owner.joins[number]
            absent = batch.count(owner, row_of == table.absent)
            tally.lookups.unseen[number] += absent
            tally.lookups.matched[number] += len(batch) - absent


def awaits_join(batch: Batch, number: int, lookup: Lookup) -> bool:
    """Whether the batch, with its sides, has the whole of this lookup's key, and has not been joined to it yet."""
    owners = batch, *batch.sides
    if any(number in owner.joins for owner in owners):
        return False
    return all(any(owner.has(name) for owner in owners) for name in lookup.shape.key.ours)


def keys_for(lookup: Lookup, batch: Batch) -> Keys:
    key = lookup.shape.key
    return key.of([batch.indexed(name) for name in key.ours])


def _join(lookup: Lookup, batch: Batch) -> Join:
    keys = keys_for(lookup, batch)
    table = lookup.rows_for(keys)
    return Join(table, table.find(keys))
