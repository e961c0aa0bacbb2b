"""Decision trees as arrays: the only part of a model that an engine sees.

Each reader restates its library's comparisons as one of two conditions on a float64 value `x`. A row goes right when

- `x > threshold`, or
- `x` is a member of the node's set, where the threshold is NaN.

A NaN value goes right when the node's `missing_right` says so. A negative child `c` is the leaf `~c`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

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
    """A model's trees end to end, in the order of summation, with nodes and leaves numbered throughout."""

    root: np.ndarray  # for each tree
    output: np.ndarray
    leaf_count: np.ndarray
    feature: np.ndarray  # for each node
    threshold: np.ndarray
    missing_right: np.ndarray
    left: np.ndarray
    right: np.ndarray
    set_start: np.ndarray  # node n's set is members[set_start[n] : set_start[n + 1]], sorted
    members: np.ndarray
    leaves: np.ndarray  # (leaves, values a leaf), in the dtype of the sum
    linear: Linear | None = None
    # The leaves are float32 whole numbers from 0 to `LARGEST_WHOLE_LEAF`, and no sum of them is rounded. So an engine
    # may add them as integers, in any order.
    has_whole_leaves: bool = False

    def __len__(self) -> int:
        return len(self.root)

    @property
    def first_leaves(self) -> np.ndarray:
        """The number of each tree's first leaf."""
        return np.cumsum(self.leaf_count) - self.leaf_count

    def set_of(self, node: int) -> np.ndarray:
        """Returns the sorted values that send a row right at a node whose threshold is NaN."""
        return self.members[self.set_start[node] : self.set_start[node + 1]]

    def used_features(self) -> np.ndarray:
        """Returns the sorted numbers of the features that a condition or a linear leaf reads."""
        return np.union1d(self.feature, self.linear.feature) if self.linear else np.unique(self.feature)

    def renumbered(self, new_feature: Sequence[int] | np.ndarray) -> "Trees":
        """Returns the trees with each feature number `f` replaced by `new_feature[f]`."""
        numbers = np.array(new_feature, np.int32)
        linear = self.linear and replace(self.linear, feature=numbers[self.linear.feature])
        return replace(self, feature=numbers[self.feature], linear=linear)

    def between(self, first: int, last: int) -> "Trees":
        """Returns trees `first` to `last - 1`, with their nodes and leaves numbered from 0."""
        first_leaf = int(self.leaf_count[:first].sum())
        last_leaf = int(self.leaf_count[:last].sum())
        leaves = slice(first_leaf, last_leaf)
        nodes = slice(first_leaf - first, last_leaf - last)  # each tree has one node fewer than it has leaves
        set_start = self.set_start[nodes.start : nodes.stop + 1]

        def shifted(child: np.ndarray) -> np.ndarray:
            return np.where(child < 0, child + first_leaf, child - nodes.start)

        linear = self.linear
        if linear:
            terms = slice(linear.term_count[:first_leaf].sum(), linear.term_count[:last_leaf].sum())
            linear = Linear(
                constant=linear.constant[leaves],
                term_count=linear.term_count[leaves],
                feature=linear.feature[terms],
                coefficient=linear.coefficient[terms],
            )
        return Trees(
            root=shifted(self.root[first:last]),
            output=self.output[first:last],
            leaf_count=self.leaf_count[first:last],
            feature=self.feature[nodes],
            threshold=self.threshold[nodes],
            missing_right=self.missing_right[nodes],
            left=shifted(self.left[nodes]),
            right=shifted(self.right[nodes]),
            set_start=set_start - set_start[0],
            members=self.members[set_start[0] : set_start[-1]],
            leaves=self.leaves[leaves],
            linear=linear,
            has_whole_leaves=self.has_whole_leaves,
        )

    def levels(self) -> list[np.ndarray]:
        """Returns an array for each depth, which holds the nodes of all trees at that depth."""
        levels = []
        nodes = self.root[self.root >= 0]
        while len(nodes):
            levels.append(nodes)
            children = np.concatenate([self.left[nodes], self.right[nodes]])
            nodes = children[children >= 0]
        return levels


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
    result = Trees(
        root=np.where(node_count > 0, first_node, ~first_leaf).astype(np.int32),
        output=np.concatenate(outputs),
        leaf_count=node_count + 1,
        feature=joined("feature", np.int64).clip(-1, 2**31 - 1).astype(np.int32),
        threshold=threshold,
        missing_right=joined("missing_right", bool),
        left=children("left"),
        right=children("right"),
        set_start=set_start,
        members=members,
        leaves=joined("leaves", dtype).reshape(len(threshold) + len(node_count), -1),
        linear=_join_linear(trees) if any(tree.linear for tree in trees) else None,
    )
    _check_shape(result)
    return result


def _join_sets(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the nodes that have a set, and then `set_start` and `members` as in `Trees`."""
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
