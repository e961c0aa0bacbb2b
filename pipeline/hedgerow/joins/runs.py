"""An exclusion's rows, grouped by the parts of its key that belong to a user."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hedgerow.cluster.exchange import in_order
from hedgerow.joins.index import KeyIndex, Keys
from hedgerow.values.arrays import from_numpy


class Runs:
    """The rows that agree in the `grouping` parts are a *run*, of which the `other` parts are kept."""

    def __init__(self, grouping: Sequence[pa.Array], others: Sequence[pa.Array]) -> None:
        self._index = KeyIndex(grouping)
        self._others = others
        numbers = self._index.number_of_row
        self._order, _ = in_order(numbers)
        self._counts = np.bincount(numbers, minlength=self._index.absent + 1)
        self._counts[self._index.absent] = 0
        self._firsts = np.cumsum(self._counts) - self._counts

    def rows_of(self, keys: Keys, most_rows: int) -> tuple[np.ndarray, list[pa.Array]] | None:
        """The length of each key's run, and the other parts of those runs, end to end; or None if they are too long."""
        numbers = self._index.find(keys)
        counts = self._counts[numbers]
        if counts.sum() > most_rows:
            return None
        rows = from_numpy(self._order[positions_in_runs(self._firsts[numbers], counts)])
        return counts, [part.take(rows) for part in self._others]


def positions_in_runs(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The positions of runs that start at `firsts` and have these lengths, end to end."""
    positions = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    positions += np.arange(len(positions))
    return positions
