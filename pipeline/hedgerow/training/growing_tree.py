"""A tree while it grows: which of a level's splits are taken, and how their children will get their histograms."""

from typing import NamedTuple

import numpy as np

from hedgerow.kernels.jit import inline, kernel
from hedgerow.training.grown_tree import SPLIT, GrownTree
from hedgerow.training.histograms import NO_SIBLING, NODE, Scales, unpack_rows


class GrowingTree(NamedTuple):
    """Arrays with an entry for each node, numbered as in a `GrownTree`, and room for more. Tree after tree reuses them.

    A node of the newest level holds the best split yet found for it, or a gain of 0.
    """

    splits: np.ndarray  # of `SPLIT`, whose gain is in the histograms' units until the split is taken
    sides: np.ndarray  # (nodes, 2, channels): the sums on the split's left and on its right
    nodes: np.ndarray  # of `histograms.NODE`
    is_counted: np.ndarray  # 1 for those of the newest level whose rows must be counted

    @classmethod
    def empty(cls, room: int, channels: int) -> "GrowingTree":
        return cls(
            splits=np.zeros(room, SPLIT),
            sides=np.zeros((room, 2, channels), np.int64),
            nodes=np.zeros(room, NODE),
            is_counted=np.zeros(room, np.uint8),
        )

    def with_room(self, room: int) -> "GrowingTree":
        """Gives this tree or, if it has no room for so many nodes, a copy that has."""
        if room <= len(self.nodes):
            return self
        larger = self.empty(room, self.sides.shape[2])
        for new, old in zip(larger, self, strict=True):
            new[: len(old)] = old
        return larger

    def start(self, rows: int) -> None:
        """Starts again, from a root of at most so many rows."""
        self.nodes[0] = rows, 0, NO_SIBLING, 0, 0
        self.is_counted[0] = 1
        self.splits["gain"][0] = 0

    def finish(self, size: int, root_sums: np.ndarray, scales: Scales, l2: float, min_rows: int) -> GrownTree:
        """Gives a copy of the first `size` nodes, with their values. `l2` is in the histograms' units."""
        grown = GrownTree(
            splits=self.splits[:size].copy(),
            value=np.empty((size, len(root_sums) - 1)),
            rows=np.empty(size, np.int64),
            weight=np.empty(size),
        )
        _fill_values(grown, self.sides, root_sums, scales, l2, min_rows)
        return grown


@inline
def _set_value(tree: GrownTree, number: int, sums: np.ndarray, scales: Scales, l2: float) -> None:
    weight = sums[-1] >> scales.count_bits
    tree.rows[number] = unpack_rows(sums[-1], scales.count_bits)
    tree.weight[number] = weight / scales.curvature
    for output in range(len(sums) - 1):
        tree.value[number, output] = sums[output] / max(weight + l2, 1.0) * (scales.curvature / scales.gradient)


@kernel
def _fill_values(
    tree: GrownTree, sides: np.ndarray, root_sums: np.ndarray, scales: Scales, l2: float, min_rows: int
) -> None:
    _set_value(tree, 0, root_sums, scales, l2)
    for parent in range(len(tree.splits)):
        left = tree.splits[parent].left
        if left == parent:
            continue
        for side in range(2):
            _set_value(tree, left + side, sides[parent, side], scales, l2)
            if tree.rows[left + side] < min_rows:  # as it may be in a symmetric tree, which splits every node
                for output in range(tree.value.shape[1]):
                    tree.value[left + side, output] = tree.value[parent, output]


class Growth(NamedTuple):
    """The rules by which a level is added."""

    # A split must gain more than the first, plus the second times the node's weight.
    least_gain: float
    least_gain_a_weight: float
    is_symmetric: int  # 1 or 0, as `subtracts` is
    fewest_rows: int  # of a node that is worth searching
    slots: int  # how many nodes' histograms the pool holds at once
    subtracts: int


@inline
def _make_leaf(tree: GrowingTree, number: int) -> None:
    split = tree.splits[number]
    split.feature = 0
    split.goes_right[:] = 0
    split.left = number
    split.gain = 0


@inline
def _take_splits(tree: GrowingTree, first: int, last: int, scales: Scales, growth: Growth) -> int:
    """Gives children to the level's nodes whose splits gain enough. Returns the tree's new size."""
    size = last
    for number in range(first, last):
        tree.is_counted[number] = 0
        split = tree.splits[number]
        sides = tree.sides[number]
        weight = ((sides[0, -1] + sides[1, -1]) >> scales.count_bits) / scales.curvature
        gain = split.gain * (scales.curvature / scales.gradient**2)
        if gain == 0 or gain <= growth.least_gain + growth.least_gain_a_weight * weight:
            _make_leaf(tree, number)
            continue
        # In a symmetric tree, each node was given the whole level's gain.
        split.gain = gain / (last - first) if growth.is_symmetric else gain
        split.left = size
        for side in range(2):
            _make_leaf(tree, size)
            tree.nodes[size].rows = unpack_rows(sides[side, -1], scales.count_bits)
            tree.nodes[size].sibling = NO_SIBLING
            size += 1
    return size


@inline
def _inherit_slots(tree: GrowingTree, first: int, last: int, free_slot: int, growth: Growth) -> None:
    """Has each parent's smaller child counted into a free slot. The larger takes the parent's, to subtract from."""
    nodes = tree.nodes
    for parent in range(first, last):
        left = np.int64(tree.splits[parent].left)
        if left == parent:
            continue
        is_left_smaller = nodes[left].rows <= nodes[left + 1].rows
        smaller = left if is_left_smaller else left + 1
        larger = left + 1 if is_left_smaller else left
        nodes[smaller].slot = free_slot
        nodes[larger].slot = nodes[parent].slot
        nodes[larger].sibling = free_slot
        tree.is_counted[smaller] = nodes[larger].rows >= growth.fewest_rows  # since the larger needs it too
        tree.is_counted[larger] = 0
        free_slot += 1


@kernel
def add_level(tree: GrowingTree, first: int, last: int, scales: Scales, growth: Growth) -> int:
    """Adds the children of the nodes from `first` to `last`, the newest level. Returns the tree's new size."""
    size = _take_splits(tree, first, last, scales, growth)
    nodes = tree.nodes
    # A level that was counted in parts is no longer in the pool. It has more nodes than slots, so it leaves none free.
    free_slot = last - first
    for parent in range(first, last):
        free_slot = max(free_slot, nodes[parent].slot + 1)
    if growth.subtracts and free_slot + (size - last) // 2 <= growth.slots:
        _inherit_slots(tree, first, last, free_slot, growth)
    else:
        for child in range(last, size):
            nodes[child].slot = child - last if growth.is_symmetric else (child - last) % max(1, growth.slots)
            tree.is_counted[child] = nodes[child].rows >= growth.fewest_rows

    position = 0  # in the order
    for child in range(last, size):
        nodes[child].first = nodes[child].last = position  # `last` moves on as rows are listed
        if tree.is_counted[child]:
            position += nodes[child].rows
    return size
