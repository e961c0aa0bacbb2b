"""Keeps each group's best k of any number of rows, arriving in any order."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import from_numpy, to_numpy, whole
from hedgerow.engines.selection import contenders
from hedgerow.ranking.layout import RANK, SCORE, Layout

SETTLE_BYTES = 16 << 20


class TopK:
    """Rows are first thinned by score alone, which is cheap. Only those left are sorted to settle ties."""

    def __init__(self, layout: Layout, k: int) -> None:
        self._layout, self._k = layout, k
        self._held: list[pa.Table] = []
        self._settle_at = SETTLE_BYTES
        self.nbytes = 0

    def add(self, rows: pa.Table) -> None:
        self._held.append(self._thinned(rows))
        self.nbytes += self._held[-1].nbytes
        if self.nbytes > self._settle_at:
            self._held = [self._settled()]
            self.nbytes = self._held[0].nbytes
            self._settle_at = max(SETTLE_BYTES, 2 * self.nbytes)

    def take(self) -> pa.Table | None:
        """Hand over the best so far, in order, and start afresh."""
        best = self._settled() if self._held else None
        self._held, self.nbytes = [], 0
        return best

    def _thinned(self, rows: pa.Table) -> pa.Table:
        groups = _group_numbers(rows, self._layout)
        return rows.take(from_numpy(contenders(groups, to_numpy(whole(rows[SCORE])), self._k)))

    def _settled(self) -> pa.Table:
        rows = self._thinned(pa.concat_tables(self._held))
        order = to_numpy(pc.sort_indices(rows, self._layout.order()))
        return rows.take(from_numpy(order[_ranks(_group_numbers(rows, self._layout)[order]) <= self._k]))


def with_ranks(best: pa.Table, layout: Layout) -> tuple[pa.Table, int]:
    """Number the rows of whole groups that are in order, and count the groups."""
    ranks = _ranks(_group_numbers(best, layout))
    return best.add_column(len(layout.keys), RANK, from_numpy(ranks)), int(np.count_nonzero(ranks == 1))


def _group_numbers(rows: pa.Table, layout: Layout) -> np.ndarray:
    return to_numpy(pc.dictionary_encode(whole(rows[layout.group])).indices)


def _ranks(groups: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.arange(1, len(groups) + 1) - np.repeat(starts, np.diff(starts, append=len(groups)))
