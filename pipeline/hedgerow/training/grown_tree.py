"""A tree as the trainer holds it, with conditions on bins instead of on values."""

from typing import NamedTuple

import numpy as np

from hedgerow.kernels.jit import inline
from hedgerow.kernels.lanes import pointer, prefetch
from hedgerow.training.pages import bin_of

PREFETCH_ROWS = 64  # how far ahead


class Conditions(NamedTuple):
    """The part of a `GrownTree` that leads rows to their leaves."""

    feature: np.ndarray
    goes_right: np.ndarray
    left: np.ndarray


class GrownTree(NamedTuple):
    """A tree's nodes and leaves, level by level. Each array has an entry for every one of them.

    A node's right child follows its left, and a leaf is its own left child.
    """

    feature: np.ndarray
    goes_right: np.ndarray  # (nodes, 4) of uint64: a bit for each bin
    left: np.ndarray
    value: np.ndarray  # (nodes, outputs)
    gain: np.ndarray
    rows: np.ndarray  # how many reach it
    weight: np.ndarray  # the sum of their curvatures

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.feature, self.goes_right, self.left)


@inline
def child_for(
    bins: np.ndarray, homes: np.ndarray | None, row: int, conditions: Conditions, node: np.uint32
) -> np.uint64:
    """Gives the child of a node to which a row goes. In a leaf, it stays. Rows are expected in order."""
    prefetch(bins.ctypes.data + (np.int64(row) + PREFETCH_ROWS) * bins.shape[1])
    feature, goes_right, left = conditions
    bin_number = bin_of(bins, np.uint64(row), feature[node], homes)
    word = pointer(goes_right.ctypes.data, np.uint64)[np.uint64(4) * node + (bin_number >> np.uint64(6))]
    return left[node] + (word >> (bin_number & np.uint64(63)) & np.uint64(1))
