"""A tree as the trainer holds it, with conditions on bins instead of on values."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.kernels.jit import inline
from hedgerow.kernels.lanes import prefetch
from hedgerow.training.pages import bin_of

PREFETCH_ROWS = 64  # how far ahead
# `goes_right` has a bit for each bin. The right child follows the `left`, which in a leaf is itself.
SPLIT = np.dtype([("goes_right", np.uint64, 4), ("feature", np.uint32), ("left", np.uint32), ("gain", np.float64)])


class GrownTree(NamedTuple):
    """A tree's nodes and leaves, level by level. Each array has an entry for every one of them."""

    splits: np.ndarray  # of `SPLIT`
    value: np.ndarray  # (nodes, outputs)
    rows: np.ndarray  # how many reach it
    weight: np.ndarray  # the sum of their curvatures


@inline
def child_for(bins: np.ndarray, homes: np.ndarray | None, row: int, split: Any) -> np.uint64:
    """Gives the child to which a `SPLIT` sends a row. In a leaf, it stays. Rows are expected in order."""
    prefetch(bins.ctypes.data + (np.int64(row) + PREFETCH_ROWS) * bins.shape[1])
    bin_number = bin_of(bins, np.uint64(row), split.feature, homes)
    word = split.goes_right[bin_number >> np.uint64(6)]
    return split.left + (word >> (bin_number & np.uint64(63)) & np.uint64(1))
