"""Decision trees as arrays: the only part of a model that an engine sees.

Each reader restates its library's comparisons as one of two conditions on a float64 value `x`. A row goes right when

- `x > threshold`, or
- `x` is a member of the node's set, where the threshold is NaN.

A NaN value goes right when the node's `missing_right` says so. A negative child `c` is the leaf `~c`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np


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
    """One tree, as a reader builds it. Node 0 is the root; a tree without nodes is its single leaf."""

    feature: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    left: np.ndarray
    right: np.ndarray
    leaves: np.ndarray  # one value a leaf, or one row a leaf where a tree feeds consecutive outputs
    output: int = 0
    sets: Mapping[int, np.ndarray] = field(default_factory=dict)  # by node; its threshold is then ignored
    linear: Linear | None = None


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

    def __len__(self) -> int:
        return len(self.root)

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
    if not trees:
        raise ValueError("it has no trees")
    for number, tree in enumerate(trees):
        per_node = tree.feature, tree.threshold, tree.missing_right, tree.left, tree.right
        if any(len(array) != len(tree.leaves) - 1 for array in per_node):
            raise ValueError(f"the arrays of tree {number} differ in length")

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    node_count = np.array([len(tree.feature) for tree in trees])
    first_node = np.cumsum(node_count) - node_count
    first_leaf = first_node + np.arange(len(trees))
    tree_of_node = np.repeat(np.arange(len(trees)), node_count)

    def children(side: str) -> np.ndarray:
        child = joined(side).astype(np.int64)
        outside = (child == 0) | (child >= node_count[tree_of_node]) | (~child > node_count[tree_of_node])
        if outside.any():
            raise ValueError(f"tree {tree_of_node[outside][0]} has a child index out of range")
        return np.where(child < 0, child - first_leaf[tree_of_node], child + first_node[tree_of_node]).astype(np.int32)

    sets = {}
    for tree, first in zip(trees, first_node.tolist(), strict=True):
        for node in sorted(tree.sets):
            sets[first + node] = np.unique(tree.sets[node])
    set_size = np.zeros(len(tree_of_node), np.int64)
    set_size[list(sets)] = [len(members) for members in sets.values()]
    threshold = joined("threshold").astype(np.float64)
    if np.isnan(np.delete(threshold, list(sets))).any():
        raise ValueError("a threshold is not a number")
    threshold[list(sets)] = np.nan

    result = Trees(
        root=np.where(node_count > 0, first_node, ~first_leaf).astype(np.int32),
        output=np.array([tree.output for tree in trees], np.int32),
        leaf_count=node_count + 1,
        feature=joined("feature").astype(np.int64).clip(-1, 2**31 - 1).astype(np.int32),
        threshold=threshold,
        missing_right=joined("missing_right").astype(bool),
        left=children("left"),
        right=children("right"),
        set_start=np.concatenate([[0], np.cumsum(set_size)]),
        members=np.concatenate([np.empty(0), *sets.values()]).astype(np.float64),
        leaves=joined("leaves").astype(dtype).reshape(len(tree_of_node) + len(trees), -1),
        linear=_join_linear(trees) if any(tree.linear for tree in trees) else None,
    )
    _check_shape(result)
    return result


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
