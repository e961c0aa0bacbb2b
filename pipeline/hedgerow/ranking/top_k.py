"""Keeps each group's best k of any number of rows, arriving in any order."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import from_numpy, to_numpy, whole
from hedgerow.engines.selection import contenders
from hedgerow.features.keys import group_numbers
from hedgerow.ranking.cascade import is_sampled
from hedgerow.ranking.layout import ALL, EARLY, RANK, SCORE, Layout
from hedgerow.ranking.tally import Tally

SETTLE_BYTES = 16 << 20


class TopK:
    """Rows are first thinned by score alone, which is cheap. Only those left are sorted to settle ties.

    With a cascade it keeps the best by the early score too, since only a user's whole rows show which survive.
    """

    def __init__(self, layout: Layout) -> None:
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
        groups = _groups(rows, self._layout)
        kept = [contenders(groups, to_numpy(whole(rows[by])), limit) for by, limit in self._limits.items()]
        return rows.take(from_numpy(np.flatnonzero(np.any(kept, axis=0))))

    def _settled(self) -> pa.Table:
        rows = self._thinned(pa.concat_tables(self._held))
        order = to_numpy(pc.sort_indices(rows, self._layout.order()))
        kept = _ranks(_groups(rows, self._layout)[order]) <= self._limits[SCORE]
        if self._layout.cascade:
            kept |= survivors(rows, self._layout)[order]
        return rows.take(from_numpy(order[kept]))


def survivors(rows: pa.Table, layout: Layout) -> np.ndarray:
    """Which rows are among their user's best `keep` by the early score. Only users with a tie at the cut are sorted."""
    if not layout.cascade:
        return np.ones(len(rows), bool)
    groups, keep = _groups(rows, layout), layout.cascade.keep
    kept = contenders(groups, to_numpy(whole(rows[EARLY])), keep)
    crowded = np.flatnonzero(kept & (np.bincount(groups[kept]) > keep)[groups])
    order = crowded[to_numpy(pc.sort_indices(rows.take(from_numpy(crowded)), layout.order(EARLY)))]
    kept[order] = _ranks(groups[order]) <= keep
    return kept


def ranked(best: pa.Table, layout: Layout, tally: Tally) -> pa.Table:
    """The output for whole users, from what a `TopK` has kept of them."""
    groups, k = _groups(best, layout), layout.k or ALL
    if layout.cascade:
        survived = survivors(best, layout)
        truly_best = (_ranks(groups) <= k) & is_sampled(whole(best[layout.group]), layout.cascade)
        tally.true_best += int(truly_best.sum())
        tally.true_best_kept += int((truly_best & survived).sum())
        kept = np.flatnonzero(survived)[_ranks(groups[survived]) <= k]
        best, groups = best.drop_columns(EARLY).take(from_numpy(kept)), groups[kept]
    return best.add_column(len(layout.keys), RANK, from_numpy(_ranks(groups)))


def _groups(rows: pa.Table, layout: Layout) -> np.ndarray:
    return group_numbers(whole(rows[layout.group]))[0]


def _ranks(groups: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.arange(1, len(groups) + 1) - np.repeat(starts, np.diff(starts, append=len(groups)))
