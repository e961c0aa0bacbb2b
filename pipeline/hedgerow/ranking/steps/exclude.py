"""Drops the candidates whose key is in one of the job's `exclude` tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.joins.index import KeyIndex, Keys
from hedgerow.joins.lookups import Lookup, LookupRows
from hedgerow.joins.shapes import JoinKey
from hedgerow.ranking.batch import Batch, Pairs
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.values.indexed import Indexed

# A user or item with more excluded rows than this counts for no more, or a side might be cut into single rows.
MOST_COUNTED_BYTES = 256 << 10


@dataclass(frozen=True)
class Exclude(Step):
    """On a grid it goes through the users' excluded rows, and marks their cells. Otherwise it looks up each row."""

    exclusions: Sequence[Lookup]
    stage = "exclude"

    def apply(self, batch: Batch, tally: Tally) -> None:
        is_excluded = self.excludes(batch)
        if count := np.count_nonzero(is_excluded):
            tally.excluded += int(count)
            batch.keep(np.flatnonzero(~is_excluded))

    def fates(self, batch: Batch) -> list[str | None]:
        return ["excluded" if is_excluded else None for is_excluded in self.excludes(batch)]

    def excludes(self, batch: Batch) -> np.ndarray:
        """For each remaining row, whether any of the tables has its key."""
        is_excluded = np.zeros(len(batch), bool)
        for number, exclusion in enumerate(self.exclusions):
            key = exclusion.shape.key
            table = next((side.excluded[number] for side in batch.sides if number in side.excluded), None)
            cells = _excluded_cells(key, table, batch.data) if table and isinstance(batch.data, Pairs) else None
            if cells is None:
                keys = _keys(key, batch)
                table = table or exclusion.rows_for(keys)
                is_excluded |= table.find(keys) != table.absent
            else:
                is_excluded |= cells if batch.positions is None else cells[batch.positions]
        return is_excluded


def bytes_to_fetch(exclusions: Sequence[Lookup], side: Batch) -> np.ndarray:
    """The memory that `fetch` would take for each row of a side."""
    sizes = np.zeros(len(side), np.int64)
    for _, exclusion, leads in _led_by(side, exclusions):
        sizes += np.minimum(exclusion.bytes_led_by(leads), MOST_COUNTED_BYTES)
    return sizes


def fetch(exclusions: Sequence[Lookup], side: Batch) -> None:
    """Give a side the excluded rows that any of its pairs could have, for all its batches to share."""
    for number, exclusion, leads in _led_by(side, exclusions):
        if table := exclusion.rows_led_by(leads):
            side.excluded[number] = table


def _led_by(side: Batch, exclusions: Sequence[Lookup]) -> Iterator[tuple[int, Lookup, Keys]]:
    """The exclusions whose lead is on this side, each with its number and the lead's values."""
    for number, exclusion in enumerate(exclusions):
        if exclusion.lead is not None and all(map(side.has, exclusion.lead.ours)):
            yield number, exclusion, _keys(exclusion.lead, side)


def _keys(key: JoinKey, batch: Batch) -> Keys:
    return key.of([batch.indexed(name) for name in key.ours])


def _excluded_cells(key: JoinKey, table: LookupRows, pairs: Pairs) -> np.ndarray | None:
    """Whether each cell of a grid is excluded; or None where it is better, or necessary, to look up each pair."""
    of_users = key.only([name for name in key.ours if pairs.users.has(name)])
    of_items = key.only([name for name in key.ours if name not in of_users.ours])
    if pairs.listed is not None or not of_users.ours or not of_items.ours:
        return None
    if not all(map(pairs.items.has, of_items.ours)):
        return None
    runs = table.runs_by(of_users.ours).rows_of(_keys(of_users, pairs.users), most_rows=len(pairs))
    if runs is None:
        return None
    counts, item_keys = runs

    if of_items not in pairs.prepared:
        pairs.prepared[of_items] = KeyIndex([_copied(part) for part in _keys(of_items, pairs.items)])
    items: KeyIndex = pairs.prepared[of_items]
    # A column for each distinct key of the items, and a last one for the rows whose item is not in this block.
    marks = np.zeros((len(pairs.users), items.absent + 1), bool)
    cells = np.repeat(np.arange(0, marks.size, items.absent + 1), counts)
    cells += items.find(item_keys)
    marks.ravel()[cells] = True
    if items.absent == len(pairs.items):
        return marks[:, :-1].ravel()
    marks[:, -1] = False
    return marks.take(items.number_of_row, axis=1).ravel()


def _copied(part: pa.Array | Indexed) -> pa.Array:
    return part.copied() if isinstance(part, Indexed) else part
