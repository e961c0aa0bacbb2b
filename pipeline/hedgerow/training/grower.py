"""Grows one tree, a level at a time.

For each level it counts the nodes' histograms, finds each node's best split in them, and regroups the rows by the
children. A level's nodes are `histograms.TASK` records: each has a stretch of the row order, and a slot in the *pool*
of histograms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.config.training_file import TrainSpec
from hedgerow.kernels.jit import aligned_zeros
from hedgerow.training import histograms, row_order, split_search
from hedgerow.training.feature_bins import FeatureBins
from hedgerow.training.grown_tree import GrownTree
from hedgerow.training.histograms import BINS, NO_SIBLING, TASK, Scales
from hedgerow.training.split_search import FEATURE, FeatureSplits, Rules, Scratch

POOL_BYTES = 128 << 20  # for histograms. A level that needs more is counted in parts, and cannot be subtracted from.
# For boosting's categories; see `Rules`.
RARE_ROWS = 10
SMOOTHING = 10.0


class _Splits(NamedTuple):
    """The best split of each of some nodes."""

    feature: np.ndarray
    goes_right: np.ndarray  # (nodes, 4): a bit for each bin
    gain: np.ndarray
    sides: np.ndarray  # (nodes, 2, channels): the sums on the left, and in all

    @classmethod
    def joined(cls, parts: Sequence["_Splits"]) -> "_Splits":
        return cls._make(np.concatenate(field) for field in zip(*parts, strict=True))


class Grower:
    """Grows trees on the same `(rows, features)` bins, reusing its memory from one to the next.

    With `gini_classes`, a tree splits by Gini impurity, and without by the squares of its gradients' sums.
    """

    subtracts = True  # tests and benchmarks turn this off, to compare with counting every node

    def __init__(
        self, bins: np.ndarray, features: Sequence[FeatureBins], spec: TrainSpec, gini_classes: int, threads: int
    ) -> None:
        self._bins = bins
        self._spec = spec
        self._threads = threads
        self._channels = (gini_classes or 1) + 1
        self._features = np.array([(len(feature.cuts) + 1, feature.is_category) for feature in features], FEATURE)
        self._order, self._spare = np.empty((2, len(bins)), np.uint32)
        self._scratch = Scratch.of(threads)

        # A cell is one feature's histogram for one node. A symmetric tree needs a whole level's at once.
        widest_level = 2 ** (spec.depth - 1)
        fewest_cells = widest_level if spec.grow == "symmetric" else 1
        affordable_cells = max(POOL_BYTES // (8 * BINS * self._channels), fewest_cells)
        self._cells = min(affordable_cells, widest_level * len(features))
        self._pool = aligned_zeros(self._cells * BINS * self._channels, np.int64).reshape(-1, BINS, self._channels)

    def grow(self, gradients: np.ndarray, scales: Scales) -> GrownTree:
        """Grows a tree for `gradients`, which is `(rows, 2)`: each row's gradient or class, and its curvature."""
        rules = self._rules(scales)
        gain_unit = scales.curvature / scales.gradient**2  # what a unit of gain in the histograms is worth
        row_order.reset(self._order)
        nodes = np.array([(0, len(self._bins), 0, NO_SIBLING, 0, 0)], TASK)
        parents_in_pool = False
        splits_by_level = []
        taken_by_level = []
        for depth in range(1, self._spec.depth + 1):
            splits = self._best_splits(nodes, gradients, scales, rules, parents_in_pool=parents_in_pool)
            gain = splits.gain * gain_unit
            taken = gain > self._least_gain(splits, scales)
            if self._spec.grow == "symmetric":  # each node was given the whole level's gain
                gain = gain / len(nodes)
            splits_by_level.append(splits._replace(gain=gain))
            taken_by_level.append(taken)
            if depth == self._spec.depth or not taken.any():
                break

            parents = nodes[taken]
            left_rows = scales.rows_in(splits.sides[taken, 0])
            spans = np.column_stack([parents["first"], parents["first"] + left_rows, parents["last"]])
            row_order.regroup(
                self._bins, self._order, self._spare, spans, splits.feature[taken], splits.goes_right[taken]
            )
            parents_in_pool = self.subtracts and self._fits(len(nodes)) and self._fits(2 * len(parents))
            nodes = _children(spans, parents["slot"] if parents_in_pool else None)
        return _assemble(_Splits.joined(splits_by_level), np.concatenate(taken_by_level), scales, rules)

    def _rules(self, scales: Scales) -> Rules:
        spec = self._spec
        if spec.grow == "tree":
            return Rules(scales.count_bits, spec.min_rows, l2=0.0, rare_rows=1, smoothing=0.0)
        unit = scales.curvature
        return Rules(scales.count_bits, spec.min_rows, spec.l2 * unit, RARE_ROWS, SMOOTHING * unit)

    def _least_gain(self, splits: _Splits, scales: Scales) -> np.ndarray | float:
        """Gives what each split must beat. For a single tree, `min_gain` is the fall in the node's impurity."""
        if self._spec.grow == "tree":
            return self._spec.min_gain * scales.weight_in(splits.sides[:, 1]) / scales.curvature
        return self._spec.min_gain

    def _fits(self, nodes: int) -> bool:
        """Says whether the pool can hold all the histograms of so many nodes."""
        return nodes * len(self._features) <= self._cells

    def _best_splits(
        self, nodes: np.ndarray, gradients: np.ndarray, scales: Scales, rules: Rules, *, parents_in_pool: bool
    ) -> _Splits:
        """Finds the best split for each node of a level, taking as many nodes at once as the pool can hold."""
        is_symmetric = self._spec.grow == "symmetric"
        nodes_at_once = len(nodes) if is_symmetric else max(1, self._cells // len(self._features))
        parts = []
        for first in range(0, len(nodes), nodes_at_once):
            part = nodes[first : first + nodes_at_once]
            if parents_in_pool:
                to_count = part[part["sibling"] != NO_SIBLING]  # the smaller children; subtraction gives the others
            else:
                part["slot"] = np.arange(len(part))
                to_count = part
            slots = np.ascontiguousarray(part["slot"])
            groups = slots.reshape(1, -1) if is_symmetric else slots.reshape(-1, 1)
            found = self._try_features(to_count, groups, gradients, scales, rules)

            group = np.repeat(np.arange(len(groups)), groups.shape[1])  # of each node
            feature = found.gain.argmax(axis=1)[group]
            sides = found.sides[np.arange(len(part)), feature]
            parts.append(_Splits(feature, found.goes_right[group, feature], found.gain[group, feature], sides))
        return _Splits.joined(parts)

    def _try_features(
        self, to_count: np.ndarray, groups: np.ndarray, gradients: np.ndarray, scales: Scales, rules: Rules
    ) -> FeatureSplits:
        """Counts histograms and finds every feature's best split, taking as many features at once as the pool can hold.

        `groups` is `(groups, nodes in each)`: the slots of the nodes that must share a condition.
        """
        features_at_once = min(len(self._features), self._cells // groups.size)
        parts = []
        for first in range(0, len(self._features), features_at_once):
            features = self._features[first : first + features_at_once]
            slot_count = self._cells // len(features)
            pool = self._pool[: slot_count * len(features)].reshape(slot_count, len(features), BINS, self._channels)
            tasks = histograms.plan_tasks(to_count, len(features), self._threads)
            histograms.count(len(tasks), tasks, self._bins, first, self._order, gradients, scales, pool)
            parts.append(split_search.best_splits(pool, groups, features, rules, self._scratch))
        return FeatureSplits._make(np.concatenate(field, axis=1) for field in zip(*parts, strict=True))


def _children(spans: np.ndarray, parent_slots: np.ndarray | None) -> np.ndarray:
    """Makes the next level's nodes from their parents' `(first, middle, last)` in the order.

    With `parent_slots`, the larger child takes over its parent's histogram, from which the smaller's task subtracts.
    """
    children = np.zeros((len(spans), 2), TASK)
    children["first"] = spans[:, :2]
    children["last"] = spans[:, 1:]
    children["sibling"] = NO_SIBLING
    if parent_slots is not None:
        smaller = np.arange(len(spans)), np.diff(spans).argmin(axis=1)
        free_slots = np.setdiff1d(np.arange(2 * len(spans)), parent_slots)
        children["slot"] = parent_slots[:, None]
        children["slot"][smaller] = free_slots[: len(spans)]
        children["sibling"][smaller] = parent_slots
    return children.ravel()


def _assemble(splits: _Splits, taken: np.ndarray, scales: Scales, rules: Rules) -> GrownTree:
    """Makes a tree from the best splits of all its levels, of which some were `taken`."""
    parents = np.flatnonzero(taken)
    left = splits.sides[parents, 0]
    right = splits.sides[parents, 1] - left
    root = splits.sides[0, 1]
    sums = np.vstack([root, np.stack([left, right], axis=1).reshape(-1, len(root))])  # (nodes, channels)
    rows = scales.rows_in(sums)
    weight = scales.weight_in(sums)
    value = sums[:, :-1] / np.maximum(weight + rules.l2, 1)[:, None] * (scales.curvature / scales.gradient)
    # Only a symmetric tree, which splits every node, has children that are too small. They take their parents' values.
    for child in 1 + np.flatnonzero(rows[1:] < rules.min_rows):
        value[child] = value[parents[(child - 1) // 2]]

    def zero_for_leaves(values: np.ndarray, dtype: type) -> np.ndarray:
        spread: np.ndarray = np.zeros((len(sums), *values.shape[1:]), dtype)
        spread[parents] = values[parents]
        return spread

    left_child = np.arange(len(sums), dtype=np.uint32)
    left_child[parents] = 1 + 2 * np.arange(len(parents))
    return GrownTree(
        feature=zero_for_leaves(splits.feature, np.uint32),
        goes_right=zero_for_leaves(splits.goes_right, np.uint64),
        left=left_child,
        value=value,
        gain=zero_for_leaves(splits.gain, np.float64),
        rows=rows,
        weight=weight / scales.curvature,
    )
