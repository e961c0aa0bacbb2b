"""Grows one tree, a level at a time.

For each level it lists the rows of the nodes that must be counted, counts their histograms, and finds each node's best
split in them. Each node has a slot in the *pool* of histograms.
"""

from collections.abc import Sequence

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.config.training_file import TrainSpec
from hedgerow.kernels.jit import aligned_zeros, kernel
from hedgerow.training import split_search
from hedgerow.training.dataset import Dataset
from hedgerow.training.draws import Draws
from hedgerow.training.feature_bins import FeatureBins
from hedgerow.training.growing_tree import GrowingTree, Growth, add_level
from hedgerow.training.grown_tree import GrownTree
from hedgerow.training.histograms import BINS, Counter, Scales
from hedgerow.training.row_order import RowOrder
from hedgerow.training.split_rules import SCRATCH, Rules

POOL_BYTES = 128 << 20  # for histograms. A level that needs more is counted in parts, and cannot be subtracted from.
SMOOTHING = 10.0  # of boosting's categories; see `Rules`
VARIANCE_SAMPLE_ROWS = 20_000


class Grower:
    """Grows trees on the same rows, reusing its memory from one to the next.

    With `gini_classes`, a tree splits by Gini impurity, and without by the squares of its gradients' sums.
    """

    subtracts = True  # tests turn this off, to compare with counting every node

    def __init__(
        self,
        data: Dataset,
        features: Sequence[FeatureBins],
        spec: TrainSpec,
        gini_classes: int,
        threads: int,
        counter: Counter,
    ) -> None:
        self._spec = spec
        self._counter = counter
        self._channels = (gini_classes or 1) + 1
        self._features = split_search.describe(features)
        self._has_categories = any(feature.is_category for feature in features)
        self._rows = RowOrder(data.bins, data.homes, spec.depth, threads)
        self._scratch = aligned_zeros(threads, SCRATCH)
        self._draws = Draws(features, spec)

        # A cell is one feature's histogram for one node. A symmetric tree needs a whole level's at once.
        widest_level = 2 ** (spec.depth - 1)
        fewest_cells = widest_level if spec.grow == "symmetric" else 1
        affordable_cells = max(POOL_BYTES // (8 * BINS * self._channels), fewest_cells)
        self._cells = min(affordable_cells, widest_level * self._draws.most_features)
        self._pool = aligned_zeros(self._cells * BINS * self._channels, np.int64).reshape(-1, BINS, self._channels)

        self._tree = GrowingTree.empty(1, self._channels)
        is_boosted = spec.grow != "tree"
        self._growth = Growth(
            least_gain=float(spec.min_gain) if is_boosted else 0.0,
            least_gain_a_weight=0.0 if is_boosted else float(spec.min_gain),  # a fall in the node's own impurity
            is_symmetric=int(spec.grow == "symmetric"),
            fewest_rows=0 if spec.grow == "symmetric" else 2 * spec.min_rows,
            slots=self._cells // self._draws.most_features,
            subtracts=int(self.subtracts),
        )

    def add_leaves(self, tree: GrownTree, scores: np.ndarray) -> None:
        """Adds the latest tree to the scores of the rows that it grew on, whose leaves are already known."""
        self._rows.add_values(np.ascontiguousarray(tree.value[:, 0]), scores)

    def grow(self, gradients: np.ndarray, scales: Scales) -> GrownTree:
        """Grows a tree for `gradients`, which is `(rows, 2)`: each row's gradient or class, and its curvature."""
        rules = self._rules(gradients, scales)
        draw = self._draws.rows()
        features = self._draws.features()
        self._counter.start_tree(gradients, scales)
        self._tree.start(len(gradients))
        # The newest level's nodes are those from `first` to `last`, which is also the size of the tree.
        first = 0
        last = 1
        for _ in range(self._spec.depth):
            self._tree = self._tree.with_room(last + 2 * (last - first))
            self._rows.descend(self._tree, last, draw)
            self._search_level(first, last, features, rules)
            if first == 0:
                root_sums = self._root_sums(features)
            first, last = last, add_level(self._tree, first, last, scales, self._growth)
            if first == last:
                break
        else:
            self._tree.is_counted[first:last] = 0
            self._rows.descend(self._tree, last, draw)  # into the last level's leaves
        return self._tree.finish(last, root_sums, scales, rules.l2, rules.min_rows)

    def _rules(self, gradients: np.ndarray, scales: Scales) -> Rules:
        spec = self._spec
        if spec.grow == "tree":
            return Rules(scales.count_bits, spec.min_rows, l2=0.0, smoothing=0.0, variance=0.0)
        unit = scales.curvature
        variance = _variance_of(gradients) * scales.gradient**2 / unit if self._has_categories else 0.0
        return Rules(scales.count_bits, spec.min_rows, spec.l2 * unit, SMOOTHING * unit, variance)

    def _search_level(self, first: int, last: int, features: np.ndarray, rules: Rules) -> None:
        """Finds the best split for the nodes from `first` to `last`, taking as much at once as the pool can hold."""
        tree = self._tree
        is_symmetric = self._spec.grow == "symmetric"
        nodes_at_once = last - first if is_symmetric else min(last - first, max(1, self._growth.slots))
        features_at_once = self._cells // nodes_at_once
        for start in range(first, last, nodes_at_once):
            part = slice(start, min(start + nodes_at_once, last))
            nodes = tree.nodes[part]
            counted = nodes.compress(tree.is_counted[part])
            if len(counted) == 0:
                continue
            # The nodes of a group share one split.
            groups = nodes.reshape(1, -1) if is_symmetric else nodes.reshape(-1, 1)
            for first_feature in range(0, len(features), features_at_once):
                some_features = features[first_feature : first_feature + features_at_once]
                pool = self._slots_for(len(some_features))
                self._counter.count(counted, self._rows.order, some_features, pool)
                described = self._features.take(some_features)
                split_search.improve(tree, start, groups, described, pool, rules, self._scratch)

    def _root_sums(self, features: np.ndarray) -> np.ndarray:
        """Adds up the last histogram that was counted for the root. Any one of them holds all its rows."""
        last_cell = (len(features) - 1) % self._cells  # if the features outnumber the cells, they go in parts
        histogram = self._pool[last_cell]
        bins = self._features["bins"][features[-1]]
        return histogram[:bins].sum(axis=0) + histogram[MISSING]

    def _slots_for(self, features: int) -> np.ndarray:
        """Gives the pool as `(slots, features, bins, channels)`."""
        slots = self._cells // features
        return self._pool[: slots * features].reshape(slots, features, BINS, self._channels)


@kernel
def _variance_of(gradients: np.ndarray) -> float:
    """Estimates the gradients' variance for each unit of curvature."""
    squares = 0.0
    curvature = 0.0
    for row in range(0, len(gradients), 1 + len(gradients) // VARIANCE_SAMPLE_ROWS):
        squares += np.float64(gradients[np.uint64(row), 0]) ** 2
        curvature += gradients[np.uint64(row), 1]
    return squares / curvature if curvature else 0.0
