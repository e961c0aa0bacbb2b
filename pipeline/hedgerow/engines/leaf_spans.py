"""Numbers trees' leaves from left to right, so that those under any node are consecutive: the node's *span*."""

from typing import NamedTuple

import numpy as np

from hedgerow.forests.trees import Trees


class LeafSpans(NamedTuple):
    """Each array has the nodes at the front and the leaves at the back, so that a negative child indexes its leaf."""

    low: np.ndarray  # the number of its first leaf
    high: np.ndarray  # one past that of its last
    depth: np.ndarray


def leaf_spans(trees: Trees, first_numbers: np.ndarray) -> LeafSpans:
    """Return the span of every node and leaf, given the number of each tree's leftmost leaf."""
    levels = trees.levels()
    size = np.ones(len(trees.feature) + len(trees.leaves), np.int64)
    for nodes in reversed(levels):
        size[nodes] = size[trees.left[nodes]] + size[trees.right[nodes]]

    low = np.empty_like(size)
    low[trees.root] = first_numbers
    depth = np.zeros_like(size)
    for level, nodes in enumerate(levels):
        left = trees.left[nodes]
        right = trees.right[nodes]
        low[left] = low[nodes]
        low[right] = low[nodes] + size[left]
        depth[left] = depth[right] = level + 1
    return LeafSpans(low, low + size, depth)
