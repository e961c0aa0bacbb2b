"""Keeps each user's best k items of any number of rows, arriving in any order. An item counts by its best row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.ranking.cascade import is_sampled
from hedgerow.ranking.contenders import contending_rows, is_first_of_pair
from hedgerow.ranking.result import ALL, EARLY, RANK, SCORE, ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.tables.keys import group_numbers
from hedgerow.values.arrays import from_numpy, to_numpy, whole

SETTLE_BYTES = 16 << 20


class TopK:
    """Rows are first thinned by score alone, which is cheap. Only those left are sorted to settle ties.

    With a cascade it keeps the best by the early score too, since only a user's whole rows show which survive.
    """

    def __init__(self, layout: ResultSpec) -> None:
        self._layout = layout
        self._limits = {SCORE: layout.k or ALL} | ({EARLY: layout.cascade.keep} if layout.cascade else {})
        self._held: list[pa.Table] = []
        self._settle_at = SETTLE_BYTES
        self.nbytes = 0

    def add(self, rows: pa.Table) -> None:
        self._held.append(self._thinned(rows))
        self.nbytes += self._held[-1].nbytes
        if self.nbytes > self._settle_at and self._layout.k != ALL:
            self._held = [self._settled()]
            self.nbytes = self._held[0].nbytes
            self._settle_at = max(SETTLE_BYTES, 2 * self.nbytes)

    def take(self) -> pa.Table | None:
        """Hand over the best so far, in order, and start afresh."""
        best = self._settled() if self._held else None
        self._held, self.nbytes = [], 0
        return best

    def _thinned(self, rows: pa.Table) -> pa.Table:
        users, items = _keys(rows, self._layout)
        kept = np.zeros(len(rows), bool)
        for score_name, limit in self._limits.items():
            kept[contending_rows(users, items, to_numpy(whole(rows[score_name])), limit)] = True
        return rows.take(from_numpy(np.flatnonzero(kept)))

    def _settled(self) -> pa.Table:
        rows = self._thinned(pa.concat_tables(self._held))
        order = sorted_order(rows, self._layout)
        users, items = _keys(rows, self._layout)
        kept = _among_first(users[order], items.take(from_numpy(order)), self._limits[SCORE])
        if self._layout.cascade:
            kept |= survivors(rows, self._layout)[order]
        return rows.take(from_numpy(order[kept]))


def sorted_order(rows: pa.Table, layout: ResultSpec, by: str = SCORE) -> np.ndarray:
    """The rows' positions by user, and then from the best down."""
    # As fields, since Arrow would take a name that starts with a dot for a path.
    sort_keys = [(pc.field(name), direction) for name, direction in layout.order(by)]
    return to_numpy(pc.sort_indices(rows, sort_keys))


def survivors(rows: pa.Table, layout: ResultSpec) -> np.ndarray:
    """Which rows a cascade keeps: of each user's best `keep` items by the early score, the best row by that score."""
    assert layout.cascade
    keep = layout.cascade.keep
    users, items = _keys(rows, layout)
    contending = contending_rows(users, items, to_numpy(whole(rows[EARLY])), keep)
    kept = np.zeros(len(rows), bool)
    kept[contending] = True

    # Only users with a tie at the cut, or a repeated item, need sorting.
    is_unsettled = np.bincount(users[contending]) > keep
    is_repeat = ~is_first_of_pair(users[contending], items.take(from_numpy(contending)))
    is_unsettled[users[contending[is_repeat]]] = True
    unsettled = contending[is_unsettled[users[contending]]]
    order = unsettled[sorted_order(rows.take(from_numpy(unsettled)), layout, EARLY)]
    kept[order] = _among_first(users[order], items.take(from_numpy(order)), keep)
    return kept


def ranked(best: pa.Table, layout: ResultSpec, tally: Tally) -> pa.Table:
    """The output for whole users, from what a `TopK` has kept of them."""
    users, items = _keys(best, layout)
    if layout.cascade:
        k = layout.k or ALL
        survived = survivors(best, layout)
        truly_best = _among_first(users, items, k) & is_sampled(whole(best[layout.group]), layout.cascade)
        tally.true_best += int(truly_best.sum())
        tally.true_best_kept += int((truly_best & survived).sum())
        kept = np.flatnonzero(survived)[_ranks(users[survived]) <= k]
        best = best.drop_columns(EARLY).take(from_numpy(kept))
        users = users[kept]
    return best.add_column(len(layout.keys), RANK, from_numpy(_ranks(users)))


def _keys(rows: pa.Table, layout: ResultSpec) -> tuple[np.ndarray, pa.Array]:
    """Each row's user, as a number from 0, and its item."""
    return group_numbers(whole(rows[layout.group]))[0], whole(rows[layout.item])


def _among_first(users: np.ndarray, items: pa.Array, count: int) -> np.ndarray:
    """Of rows in order, which are the first row of one of their user's first `count` items."""
    kept = is_first_of_pair(users, items)
    kept[kept] = _ranks(users[kept]) <= count
    return kept


def _ranks(users: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.diff(users, prepend=-1))
    return np.arange(1, len(users) + 1) - np.repeat(starts, np.diff(starts, append=len(users)))
