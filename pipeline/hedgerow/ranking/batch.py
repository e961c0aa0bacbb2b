"""Some candidates on their way through a pipeline's steps."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from hedgerow.joins.lookups import Join
from hedgerow.kernels.vectors import Vectors
from hedgerow.values.arrays import from_numpy, rows_where


@dataclass
class Batch:
    """Steps fill in its fields, from the top down, and may drop rows with `keep`.

    `data` stays as it came. Every other field has an entry for just the rows that remain.
    """

    data: pa.RecordBatch | np.ndarray
    is_from_large_input: bool  # so calibrating the engines, and checking some of their sums, is worth its time
    positions: np.ndarray | None = None  # of the remaining rows in `data`, in order; None if all remain
    joins: list[Join] = field(default_factory=list)
    keys: dict[str, pa.Array] = field(default_factory=dict)  # the user and the item, checked and in one type
    vectors: Vectors | None = None  # the features that the trees test
    running_sums: dict[str, np.ndarray] = field(default_factory=dict)  # by model, where its first trees are done
    predictions: dict[str, np.ndarray] = field(default_factory=dict)  # by model
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # by their column's name in the result

    def __len__(self) -> int:
        return len(self.data if self.positions is None else self.positions)

    def column(self, name: str) -> pa.Array:
        """A column of the candidates or of a lookup. It is copied only now, and only for the rows that remain."""
        for join in self.joins:
            if name in join.table.names:
                return join.table.take(name, join.row_of)
        assert isinstance(self.data, pa.RecordBatch)
        if self.positions is None:
            return self.data.column(name)
        return rows_where(self.data.select([name]), self.remains()).column(0)

    def remains(self) -> np.ndarray:
        """For each row of `data`, whether it remains."""
        if self.positions is None:
            return np.ones(len(self.data), bool)
        remains = np.zeros(len(self.data), bool)
        remains[self.positions] = True
        return remains

    def keep(self, rows: np.ndarray) -> None:
        """Drop all but these of the remaining rows, which are given in order."""
        if len(rows) == len(self):
            return
        self.positions = rows if self.positions is None else self.positions[rows]
        self.joins = [Join(join.table, join.row_of[rows]) for join in self.joins]
        self.keys = {name: column.take(from_numpy(rows)) for name, column in self.keys.items()}
        self.vectors = None if self.vectors is None else self.vectors.take(rows)
        self.running_sums = {name: sums.take(rows, axis=1) for name, sums in self.running_sums.items()}
        self.predictions = {name: values[rows] for name, values in self.predictions.items()}
        self.scores = {name: values[rows] for name, values in self.scores.items()}
