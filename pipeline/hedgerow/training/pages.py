"""Finds the bins of features that are *pages*: up to 255 categories each, of a column that has many.

A row is in only one of a column's pages, so they all share two bytes: the row's bin, and then the number of its page.
To every other page, the row is a missing value. So however many pages there are, a row is added to just one histogram.
"""

from collections.abc import Sequence

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline, record
from hedgerow.kernels.lanes import pointer
from hedgerow.training.histograms import BINS

# Where a feature's bins are: in this column of the rows' bytes. Of the two bytes from there on, a page reads both,
# and any other feature only the first, as if it were page 0. Its rows are all in the first `bins`, or are missing.
HOME = record("column", "page", "mask", "bins")
ONE_BYTE = 0xFF
TWO_BYTES = 0xFFFF


def plain_homes(bin_counts: Sequence[int]) -> np.ndarray:
    """Gives the `HOME`s of features that are not pages: each is the column of its number."""
    return np.array([(column, 0, ONE_BYTE, bins) for column, bins in enumerate(bin_counts)], HOME)


def has_pages(homes: np.ndarray) -> bool:
    return bool(homes[-1]["mask"] == TWO_BYTES)  # pages come last


@inline
def bin_of(bins: np.ndarray, row: np.uint64, feature: np.uint32, homes: np.ndarray | None) -> np.uint64:
    """Gives a row's bin of one feature. Without `homes`, there are no pages."""
    if homes is None:
        return np.uint64(bins[row, feature])
    home = homes[feature]
    return bin_at(bins, row, home.column, home.page, home.mask)


@inline
def bin_at(bins: np.ndarray, row: np.uint64, column: int, page: int, mask: int) -> np.uint64:
    """Gives a row's bin of the feature whose `HOME` has these fields. It may read one byte past the last row."""
    both_bytes = pointer(bins.ctypes.data + column + np.int64(row) * bins.shape[1], np.uint16)[0]
    return bin_in_page(both_bytes & mask, page)


@inline
def bin_in_page(both_bytes: int, page: int) -> np.uint64:
    """Gives the low byte if the high one is this page's number, and otherwise the missing bin."""
    return min(np.uint64(both_bytes - page * BINS), np.uint64(MISSING))


@inline
def count_plain(homes: np.ndarray) -> int:
    """Counts the features that are not pages, which come first."""
    count = len(homes)
    while count > 0 and homes[count - 1].mask != ONE_BYTE:
        count -= 1
    return count
