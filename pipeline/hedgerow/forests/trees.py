"""Decision trees as arrays: the only part of a model that an engine sees.

Every library's comparison is restated by its reader as one of two tests on a float64 value `x`. A row goes right when

- `x > threshold`, or
- `x` is a member of the node's set, where the threshold is NaN.

A NaN value goes right when the node's `missing_right` says so. A negative child `c` is the leaf `~c`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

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
        return self.members[self.set_start[node] : self.set_start[node + 1]]

    def used_features(self) -> np.ndarray:
        return np.union1d(self.feature, self.linear.feature) if self.linear else np.unique(self.feature)

    def renumbered(self, new_feature: Sequence[int] | np.ndarray) -> "Trees":
        numbers = np.array(new_feature, np.int32)
        linear = self.linear and replace(self.linear, feature=numbers[self.linear.feature])
        return replace(self, feature=numbers[self.feature], linear=linear)

    def between(self, first: int, last: int) -> "Trees":
        """Trees `first` to `last - 1`."""
        first_leaf, last_leaf = int(self.leaf_count[:first].sum()), int(self.leaf_count[:last].sum())
        nodes, leaves = slice(first_leaf - first, last_leaf - last), slice(first_leaf, last_leaf)
        set_start = self.set_start[nodes.start : nodes.stop + 1]

        def shifted(child: np.ndarray) -> np.ndarray:
            return np.where(child < 0, child + first_leaf, child - nodes.start)

        linear = self.linear
        if linear:
            terms = slice(linear.term_count[:first_leaf].sum(), linear.term_count[:last_leaf].sum())
            per_leaf = linear.constant[leaves], linear.term_count[leaves]
            linear = Linear(*per_leaf, linear.feature[terms], linear.coefficient[terms])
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
        """The nodes at each depth, over all trees."""
        levels, nodes = [], self.root
        while len(nodes := nodes[nodes >= 0]):
            levels.append(nodes)
            nodes = np.concatenate([self.left[nodes], self.right[nodes]])
        return levels


def join(trees: Sequence[Tree], dtype: type[np.floating]) -> Trees:
    """Put trees end to end. Kernels check no index, so this raises `ValueError` unless each really is a tree."""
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
    owner = np.repeat(np.arange(len(trees)), node_count)

    def children(side: str) -> np.ndarray:
        child = joined(side).astype(np.int64)
        outside = (child == 0) | (child >= node_count[owner]) | (~child > node_count[owner])
        if outside.any():
            raise ValueError(f"tree {owner[outside][0]} has a child index out of range")
        return np.where(child < 0, child - first_leaf[owner], child + first_node[owner]).astype(np.int32)

    sets = {
        first + node: np.unique(tree.sets[node])
        for tree, first in zip(trees, first_node.tolist(), strict=True)
        for node in sorted(tree.sets)
    }
    set_size = np.zeros(len(owner), np.int64)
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
        leaves=joined("leaves").astype(dtype).reshape(len(owner) + len(trees), -1),
        linear=_join_linear(trees) if any(tree.linear for tree in trees) else None,
    )
    _check_shape(result)
    return result


def _join_linear(trees: Sequence[Tree]) -> Linear:
    parts = [
        tree.linear or Linear(tree.leaves, np.zeros(len(tree.leaves), int), *np.empty((2, 0), int)) for tree in trees
    ]
    for tree, part in zip(trees, parts, strict=True):
        fits = len(part.constant) == len(part.term_count) == len(tree.leaves) and part.term_count.min() >= 0
        if not fits or not sum(part.term_count.tolist()) == len(part.feature) == len(part.coefficient):
            raise ValueError("a linear tree's arrays differ in length")
    return Linear(*(np.concatenate([getattr(part, own.name) for part in parts]) for own in fields(Linear)))


def _check_shape(trees: Trees) -> None:
    if not trees.leaves.size:
        raise ValueError("its leaves have no values")
    # With one parent each, the walk from the roots must end, and misses only nodes on a cycle.
    parents = np.bincount(np.concatenate([trees.root, trees.left, trees.right]) + len(trees.leaves))
    if parents.max() > 1 or sum(map(len, trees.levels())) != len(trees.feature):
        raise ValueError("its nodes do not form trees: one has two parents or lies on a cycle")
