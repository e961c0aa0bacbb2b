"""Recognises a model of symmetric trees: full trees that have one condition on each level, as CatBoost grows them."""

import numpy as np

from hedgerow.engines.bitslice.masks import NO_ROWS
from hedgerow.forests.trees import Trees

MOST_LEVELS = 16  # a leaf's number must fit two bytes


def repeats(trees: Trees) -> np.ndarray:
    """Say, for each node, whether it has the same condition as the node before it."""
    threshold_bits = trees.threshold.view(np.int64)  # by which the NaN of one set equals that of another
    is_repeat = np.zeros(len(trees.feature), bool)
    is_repeat[1:] = threshold_bits[1:] == threshold_bits[:-1]
    is_repeat[1:] &= trees.feature[1:] == trees.feature[:-1]
    is_repeat[1:] &= trees.missing_right[1:] == trees.missing_right[:-1]
    if len(trees.members):
        set_sizes = np.diff(trees.set_start)
        is_repeat[1:] &= set_sizes[1:] == set_sizes[:-1]
        nodes = np.flatnonzero(is_repeat & (set_sizes > 0))
        sizes = set_sizes[nodes]
        node_of_member = np.repeat(nodes, sizes)
        positions = np.flatnonzero(np.repeat(is_repeat, set_sizes))
        differs = trees.members[positions] != trees.members[positions - np.repeat(sizes, sizes)]
        is_repeat[node_of_member[differs]] = False
    return is_repeat


def is_symmetric(trees: Trees) -> bool:
    """Say whether every tree is symmetric, with its nodes numbered level by level and its leaves from the left."""
    sizes = trees.leaf_count
    if (sizes & (sizes - 1)).any() or sizes.max() > 1 << MOST_LEVELS:
        return False
    is_repeat = repeats(trees)
    first_leaves = (np.cumsum(sizes) - sizes).astype(np.int32)
    for size in np.unique(sizes[sizes > 1]).tolist():
        roots = trees.root[sizes == size]
        numbers = np.arange(size - 1)
        starts_level = numbers & (numbers + 1) == 0
        if not (_runs(is_repeat, roots, size - 1) | starts_level).all():
            return False
        if not _is_in_level_order(trees, roots, first_leaves[sizes == size], size):
            return False
    return True


def planes_of(trees: Trees, condition_slots: np.ndarray) -> np.ndarray:
    """Return `(trees, MOST_LEVELS)` slots: each symmetric tree's conditions from the bottom up, and then `NO_ROWS`."""
    nodes_in_level = trees.leaf_count[:, None] >> np.arange(1, MOST_LEVELS + 1)
    first_nodes = trees.root[:, None] + nodes_in_level - 1
    planes = np.full(first_nodes.shape, NO_ROWS, np.uint32)
    planes[nodes_in_level > 0] = condition_slots[first_nodes[nodes_in_level > 0]]
    return planes


def _is_in_level_order(trees: Trees, roots: np.ndarray, first_leaves: np.ndarray, size: int) -> bool:
    """Say whether, in these trees of `size` leaves, node n has the children 2n + 1 and 2n + 2."""
    upper = size // 2 - 1  # the nodes above the lowest level
    for side, children in enumerate([trees.left, trees.right]):
        found = _runs(children, roots, size - 1)
        nodes = found[:, :upper] - roots[:, None]
        leaves = ~found[:, upper:] - first_leaves[:, None]
        if (nodes != np.arange(1 + side, size - 1, 2)).any() or (leaves != np.arange(side, size, 2)).any():
            return False
    return True


def _runs(values: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Return `(starts, length)` values: those from each start onwards."""
    return np.lib.stride_tricks.sliding_window_view(values, length)[starts]
