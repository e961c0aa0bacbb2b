"""A tree as the trainer holds it, with conditions on bins instead of on values."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.kernels.jit import inline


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


@inline
def right_bit(goes_right: np.ndarray, node: int, bin_number: int) -> Any:
    """Gives 1 if the node sends that bin right, and otherwise 0. Callers add it to an index, to avoid a branch."""
    return goes_right[np.uint64(node), bin_number >> 6] >> np.uint64(bin_number & 63) & np.uint64(1)
