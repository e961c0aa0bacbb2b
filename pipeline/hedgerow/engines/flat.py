"""The plain array walk: slow, obvious, and the reference for every other engine."""

from collections.abc import Sequence

import numpy as np

from hedgerow.engines.engine import Blocks
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import kernel
from hedgerow.kernels.sorted_sets import position_in
from hedgerow.kernels.vectors import Vectors


class Flat:
    """An `Engine` that follows one row down one tree at a time."""

    def __init__(self, models: Sequence[Trees]) -> None:
        self._models = models

    def candidates(self) -> list[Blocks]:
        return [Blocks(tile_rows=2048, range_trees=max(map(len, self._models)))]

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        """Add each model's trees, in order, to its `(outputs, rows)` sums."""
        for first in range(0, sums[0].shape[1], blocks.tile_rows):
            tile = slice(first, first + blocks.tile_rows)
            rows = features.between(tile.start, tile.stop).matrix()
            for trees, total in zip(self._models, sums, strict=True):
                by_row = np.ascontiguousarray(total[:, tile].T)
                conditions = trees.feature, trees.threshold, trees.missing_right, trees.set_start, trees.members
                _walk(rows, trees.root, trees.output, conditions, trees.left, trees.right, trees.leaves, by_row)
                total[:, tile] = by_row.T


@kernel
def _walk(
    rows: np.ndarray,
    root: np.ndarray,
    output: np.ndarray,
    conditions: tuple[np.ndarray, ...],
    left: np.ndarray,
    right: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the leaves that `(rows, features)` values reach to `(rows, outputs)` sums."""
    feature, threshold, missing_right, set_start, members = conditions
    for row in range(len(rows)):
        for tree in range(len(root)):
            node = root[tree]
            while node >= 0:
                x = rows[row, feature[node]]
                if np.isnan(x):
                    goes_right = missing_right[node]
                elif np.isnan(threshold[node]):
                    goes_right = position_in(members, set_start[node], set_start[node + 1], x) >= 0
                else:
                    goes_right = x > threshold[node]
                node = right[node] if goes_right else left[node]
            for value in range(leaves.shape[1]):
                sums[row, output[tree] + value] += leaves[~node, value]
