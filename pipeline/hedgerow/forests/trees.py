"""Decision trees as arrays: the only part of a model that an engine sees.

`forests/splits.py` says what a node tests. A negative child `c` is the leaf `~c`.

A *symmetric* tree, as CatBoost grows them, is full and has one split for each level. A model of such trees is held as
just those splits, since at depth 16 its nodes are 4,000 times as many. They are written out if something asks for them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow.forests.splits import Splits
from hedgerow.ragged import counting_within

MOST_LEVELS = 16  # of a symmetric tree, so that a leaf's number fits two bytes
LARGEST_WHOLE_LEAF = 2047  # 32 such leaves can be added in 16 bits


@dataclass(frozen=True, eq=False)
class Linear:
    """Leaves that are formulas: a constant plus `coefficient * x` for each term, from left to right.

    Where one of a leaf's features is missing, its plain value stands.
    """

    constant: np.ndarray  # for each leaf
    term_count: np.ndarray
    feature: np.ndarray  # for each term
    coefficient: np.ndarray


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree, as a reader builds it. Node 0 is the root; a tree without nodes is its single leaf.

    With `node_counts`, the arrays hold several trees end to end, which is far quicker to build. A child is then still
    numbered within its own tree.
    """

    feature: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    left: np.ndarray
    right: np.ndarray
    leaves: np.ndarray  # one value a leaf, or one row a leaf where a tree feeds consecutive outputs
    output: int | np.ndarray = 0  # an array has one for each tree
    sets: Mapping[int, np.ndarray] = field(default_factory=dict)  # by position in the arrays; its threshold is ignored
    linear: Linear | None = None
    node_counts: np.ndarray | None = None
    # Where each leaf was in the reader's own arrays, by which it finds what else the trainer recorded of the leaf.
    leaf_places: np.ndarray = field(default_factory=lambda: np.empty(0, int))


@dataclass(frozen=True, eq=False)
class Trees:
    """A model's trees end to end, in the order of summation, with nodes and leaves numbered throughout.

    `feature`, `left` and the like have an element for each node, however the trees are held.
    """

    output: np.ndarray  # for each tree
    leaf_count: np.ndarray
    splits: Splits  # one for each node or, in symmetric trees, for each level from the root down
    # (2, nodes), the left and then the right. Symmetric trees have None: each numbers its nodes level by level, so that
    # node n has the children 2n + 1 and 2n + 2, and its leaves from the left.
    children: np.ndarray | None
    leaves: np.ndarray  # (leaves, values a leaf), in the dtype of the sum
    linear: Linear | None = None
    # The leaves are float32 whole numbers from 0 to `LARGEST_WHOLE_LEAF`, for one output, and no sum of them is
    # rounded. So an engine may add them as integers, in any order.
    has_small_whole_leaves: bool = False

    def __len__(self) -> int:
        return len(self.leaf_count)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out any nodes that have been written out."""
        return Trees, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def is_symmetric(self) -> bool:
        return self.children is None

    @property
    def node_count(self) -> int:
        return len(self.leaves) - len(self)  # each tree has one node fewer than it has leaves

    @property
    def first_leaves(self) -> np.ndarray:
        """The number of each tree's first leaf."""
        return np.cumsum(self.leaf_count) - self.leaf_count

    @property
    def split_counts(self) -> np.ndarray:
        """How many of the `splits` each tree has."""
        return np.log2(self.leaf_count).astype(np.int64) if self.is_symmetric else self.leaf_count - 1

    @property
    def split_of_node(self) -> np.ndarray:
        """Which of the `splits` each node tests."""
        numbers = np.arange(len(self.splits))
        return np.repeat(numbers, 1 << counting_within(self.split_counts)) if self.is_symmetric else numbers

    @cached_property
    def node_splits(self) -> Splits:
        """The split of each node."""
        return self.splits.take(self.split_of_node) if self.is_symmetric else self.splits

    @cached_property
    def _node_children(self) -> np.ndarray:
        return _symmetric_children(self.leaf_count) if self.children is None else self.children

    @cached_property
    def root(self) -> np.ndarray:
        """Each tree's first node, or its only leaf."""
        first_leaves = self.first_leaves
        return np.where(self.leaf_count > 1, first_leaves - np.arange(len(self)), ~first_leaves).astype(np.int32)

    @property
    def left(self) -> np.ndarray:
        return self._node_children[0]

    @property
    def right(self) -> np.ndarray:
        return self._node_children[1]

    @property
    def feature(self) -> np.ndarray:
        return self.node_splits.feature

    @property
    def threshold(self) -> np.ndarray:
        return self.node_splits.threshold

    @property
    def missing_right(self) -> np.ndarray:
        return self.node_splits.missing_right

    @property
    def set_start(self) -> np.ndarray:
        return self.node_splits.set_start

    @property
    def members(self) -> np.ndarray:
        return self.node_splits.members

    def set_of(self, node: int) -> np.ndarray:
        """Returns the sorted values that send a row right at a node whose threshold is NaN."""
        return self.node_splits.set_of(node)

    @property
    def features_read(self) -> np.ndarray:
        """The number of the feature that each split reads, and then each term of a linear leaf."""
        return np.concatenate([self.splits.feature, self.linear.feature]) if self.linear else self.splits.feature

    def used_features(self) -> np.ndarray:
        """Returns the sorted numbers of the features that a condition or a linear leaf reads."""
        return np.flatnonzero(np.bincount(self.features_read))

    def with_splits(self, **arrays: np.ndarray) -> "Trees":
        """Returns the trees with other values in these fields of their `splits`."""
        return replace(self, splits=replace(self.splits, **arrays))

    def renumbered(self, new_feature: Sequence[int] | np.ndarray) -> "Trees":
        """Returns the trees with each feature number `f` replaced by `new_feature[f]`."""
        numbers = np.array(new_feature, np.int32)
        linear = self.linear and replace(self.linear, feature=numbers[self.linear.feature])
        return replace(self.with_splits(feature=numbers.take(self.splits.feature)), linear=linear)

    def between(self, first: int, last: int) -> "Trees":
        """Returns trees `first` to `last - 1`, with their nodes and leaves numbered from 0."""
        first_leaf = int(self.leaf_count[:first].sum())
        last_leaf = int(self.leaf_count[:last].sum())
        leaves = slice(first_leaf, last_leaf)
        split_counts = self.split_counts
        splits = self.splits.take(np.arange(split_counts[:first].sum(), split_counts[:last].sum()))

        children = self.children
        if children is not None:
            first_node = first_leaf - first
            children = children[:, first_node : first_node + len(splits)]
            children = np.where(children < 0, children + first_leaf, children - first_node)

        linear = self.linear
        if linear:
            terms = slice(linear.term_count[:first_leaf].sum(), linear.term_count[:last_leaf].sum())
            linear = Linear(
                constant=linear.constant[leaves],
                term_count=linear.term_count[leaves],
                feature=linear.feature[terms],
                coefficient=linear.coefficient[terms],
            )
        part = replace(
            self,
            output=self.output[first:last],
            leaf_count=self.leaf_count[first:last],
            splits=splits,
            children=children,
            leaves=self.leaves[leaves],
            linear=linear,
        )
        return part.compacted()

    def compacted(self) -> "Trees":
        """Returns the same trees, which are held as symmetric ones if they all are."""
        sizes = self.leaf_count
        if self.children is None or (sizes & (sizes - 1)).any() or sizes.max(initial=0) > 1 << MOST_LEVELS:
            return self
        node_in_tree = counting_within(sizes - 1)
        starts_level = (node_in_tree & (node_in_tree + 1)) == 0  # nodes 0, 1, 3, 7 and so on
        if (starts_level | self.splits.repeats()).all() and np.array_equal(self.children, _symmetric_children(sizes)):
            return replace(self, splits=self.splits.take(np.flatnonzero(starts_level)), children=None)
        return self

    def levels(self) -> list[np.ndarray]:
        """Returns an array for each depth, which holds the nodes of all trees at that depth."""
        levels = []
        nodes = self.root[self.root >= 0]
        while len(nodes):
            levels.append(nodes)
            children = np.concatenate([self.left[nodes], self.right[nodes]])
            nodes = children[children >= 0]
        return levels

    def depth(self) -> int:
        """Returns the most nodes that lie between a root and a leaf."""
        return int(self.split_counts.max()) if self.is_symmetric else len(self.levels())


def _symmetric_children(leaf_count: np.ndarray) -> np.ndarray:
    """Returns `Trees.children` for symmetric trees of these sizes."""
    node_counts = (leaf_count - 1).astype(np.int32)
    first_nodes = np.cumsum(node_counts, dtype=np.int32) - node_counts
    first_node = np.repeat(first_nodes, node_counts)
    end = np.repeat(first_nodes + node_counts, node_counts)
    first_leaf = np.repeat(first_nodes + np.arange(len(leaf_count), dtype=np.int32), node_counts)
    node_in_tree = np.arange(len(end), dtype=np.int32) - first_node
    children = first_node + 2 * node_in_tree + np.array([[1], [2]], np.int32)
    return np.where(children < end, children, ~(first_leaf + children - end))  # a tree's leaves follow its nodes


def join(trees: Sequence[Tree], dtype: type[np.floating]) -> Trees:
    """Puts trees end to end. Kernels check no index, so this raises `ValueError` unless each really is a tree."""
    node_counts = [[len(tree.feature)] if tree.node_counts is None else tree.node_counts for tree in trees]
    if not any(map(len, node_counts)):
        raise ValueError("it has no trees")
    for tree, counts in zip(trees, node_counts, strict=True):
        per_node = tree.feature, tree.threshold, tree.missing_right, tree.left, tree.right
        if {*map(len, per_node), len(tree.leaves) - len(counts)} != {np.sum(counts)}:
            raise ValueError("a tree's arrays differ in length")

    def joined(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees], dtype=dtype, casting="unsafe")

    node_count = np.concatenate(node_counts, dtype=np.int64)
    first_node = np.cumsum(node_count) - node_count
    first_leaf = first_node + np.arange(len(node_count))
    # These three have an element for each node, and tell of its tree.
    nodes_in_tree = np.repeat(node_count, node_count)
    nodes_before = np.repeat(first_node, node_count)
    leaves_before = np.repeat(first_leaf, node_count)

    def children(side: str) -> np.ndarray:
        child = joined(side, np.int64)
        outside = (child == 0) | (child >= nodes_in_tree) | (~child > nodes_in_tree)
        if outside.any():
            number = np.searchsorted(first_node, outside.argmax(), side="right") - 1
            raise ValueError(f"tree {number} has a child index out of range")
        return (child + np.where(child < 0, -leaves_before, nodes_before)).astype(np.int32)

    set_nodes, set_start, members = _join_sets(trees)
    threshold = joined("threshold", np.float64)
    threshold[set_nodes] = 0
    if np.isnan(threshold).any():
        raise ValueError("a threshold is not a number")
    threshold[set_nodes] = np.nan

    outputs = [np.full(len(counts), tree.output, np.int32) for tree, counts in zip(trees, node_counts, strict=True)]
    feature = joined("feature", np.int64).clip(-1, 2**31 - 1).astype(np.int32)
    result = Trees(
        output=np.concatenate(outputs),
        leaf_count=node_count + 1,
        splits=Splits(feature, threshold, joined("missing_right", bool), set_start, members),
        children=np.stack([children("left"), children("right")]),
        leaves=joined("leaves", dtype).reshape(len(threshold) + len(node_count), -1),
        linear=_join_linear(trees) if any(tree.linear for tree in trees) else None,
    )
    _check_shape(result)
    return result.compacted()


def _join_sets(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the nodes that have a set, and then `set_start` and `members` as in `Splits`."""
    nodes = []
    sets = []
    node_count = 0
    for tree in trees:
        for node in sorted(tree.sets):
            nodes.append(node_count + node)
            sets.append(np.asarray(tree.sets[node], np.float64))
        node_count += len(tree.feature)
    set_nodes = np.array(nodes, np.int64)
    members = np.concatenate([np.empty(0), *sets])
    node_of_member = np.repeat(set_nodes, np.array(list(map(len, sets)), np.int64))
    is_in_order = (np.diff(members) > 0) | (np.diff(node_of_member) > 0)
    if not is_in_order.all():
        sets = list(map(np.unique, sets))
        members = np.concatenate([np.empty(0), *sets])
    set_size = np.zeros(node_count, np.int64)
    set_size[set_nodes] = list(map(len, sets))
    return set_nodes, np.concatenate([[0], np.cumsum(set_size)]), members


def _join_linear(trees: Sequence[Tree]) -> Linear:
    parts = [tree.linear or _without_terms(tree.leaves) for tree in trees]
    for tree, part in zip(trees, parts, strict=True):
        fits_leaves = len(part.constant) == len(part.term_count) == len(tree.leaves) and part.term_count.min() >= 0
        fits_terms = sum(part.term_count.tolist()) == len(part.feature) == len(part.coefficient)
        if not (fits_leaves and fits_terms):
            raise ValueError("a linear tree's arrays differ in length")
    return Linear(
        constant=np.concatenate([part.constant for part in parts]),
        term_count=np.concatenate([part.term_count for part in parts]),
        feature=np.concatenate([part.feature for part in parts]),
        coefficient=np.concatenate([part.coefficient for part in parts]),
    )


def _without_terms(leaves: np.ndarray) -> Linear:
    """Restates plain leaves as formulas that are just a constant."""
    no_terms = np.empty(0, int)
    return Linear(constant=leaves, term_count=np.zeros(len(leaves), int), feature=no_terms, coefficient=no_terms)


def _check_shape(trees: Trees) -> None:
    if not trees.leaves.size:
        raise ValueError("its leaves have no values")
    # With one parent each, the walk from the roots must end, and misses only nodes on a cycle.
    parents = np.bincount(np.concatenate([trees.root, trees.left, trees.right]) + len(trees.leaves))
    if parents.max() > 1 or sum(map(len, trees.levels())) != len(trees.feature):
        raise ValueError("its nodes do not form trees: one has two parents or lies on a cycle")
