"""The plain array walk: slow, obvious, and the reference for every other engine."""

from collections.abc import Sequence

import numpy as np

from hedgerow.engines.engine import Blocks
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import kernel
from hedgerow.kernels.sorted_sets import position_in
from hedgerow.kernels.vectors import Vectors


class Flat:
    """An `Engine` that follows one row down one tree at a time, or all rows down a symmetric one."""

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
                add_trees = _add_symmetric if trees.is_symmetric else _add_any
                add_trees(trees, rows, by_row)
                total[:, tile] = by_row.T


def _add_any(trees: Trees, rows: np.ndarray, sums: np.ndarray) -> None:
    _walk(rows, trees.root, trees.output, _conditions(trees), trees.left, trees.right, trees.leaves, sums)


def _add_symmetric(trees: Trees, rows: np.ndarray, sums: np.ndarray) -> None:
    """Their nodes are not written out, which would cost far more than scoring a few rows."""
    columns = np.ascontiguousarray(rows.T)
    reached = np.empty(len(rows), np.uint32)
    _walk_levels(columns, trees.split_counts, trees.output, _conditions(trees), trees.leaves, reached, sums)


def _conditions(trees: Trees) -> tuple[np.ndarray, ...]:
    splits = trees.splits
    return splits.feature, splits.threshold, splits.missing_right, splits.set_start, splits.members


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


@kernel
def _walk_levels(
    columns: np.ndarray,
    depths: np.ndarray,
    output: np.ndarray,
    conditions: tuple[np.ndarray, ...],
    leaves: np.ndarray,
    reached: np.ndarray,
    sums: np.ndarray,
) -> None:
    """As `_walk`, for symmetric trees and `(features, rows)` values. A row's turns spell its leaf's number."""
    feature, threshold, missing_right, set_start, members = conditions
    first_split = 0
    first_leaf = 0
    for tree, depth in enumerate(depths):
        reached[:] = 0
        for split in range(first_split, first_split + depth):
            values = columns[feature[split]]
            cut = threshold[split]
            goes_right_if_missing = missing_right[split]
            for row in range(len(reached)):
                x = values[row]
                if np.isnan(cut):
                    is_met = position_in(members, set_start[split], set_start[split + 1], x) >= 0
                else:
                    is_met = x > cut
                goes_right = goes_right_if_missing if np.isnan(x) else is_met
                reached[row] = 2 * reached[row] + int(goes_right)
        for value in range(leaves.shape[1]):
            leaf_values = leaves[first_leaf:, value]
            totals = sums[:, output[tree] + value]
            for row in range(len(reached)):
                totals[row] += leaf_values[reached[row]]
        first_split += depth
        first_leaf += 1 << depth
