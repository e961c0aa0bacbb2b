"""What a histogram holds: the sums of a node's gradients, by feature and bin. And who counts it.

The sums are fixed-point integers, so their order cannot change them, and a parent's minus one child's is exactly the
other's. A bin's last *channel* holds the curvature, above `count_bits` that count the rows. The channels before it hold
the gradient or, for a Gini tree, each class's weight.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline, kernel, record
from hedgerow.kernels.lanes import pointer

BINS = 256
MOST_ROWS = 200_000_000  # beyond these, the count would leave too few bits for the curvature
# For `Scales.coarsened`.
FEWEST_COARSE_ROWS = 65_536
COARSE_BITS = 13, 9  # of the mean gradient and the mean curvature
MOST_TINY_SHARE = 0.005  # of the rows, that may be left with an integer below 2
SAMPLE_ROWS = 4096
LEAST_SUM = 1e-30  # near where float32 gradients end

# A node that is to be split. Its histograms are in one `slot` of the pool. Either they are counted, from the rows that
# are listed from `first` to `last` of the order, or they are its parent's, less those in the slot `sibling`.
NODE = record("rows", "slot", "sibling", "first", "last")
NO_SIBLING = -1


class Scales(NamedTuple):
    """Powers of two, by which gradients and curvatures become integers."""

    gradient: float
    curvature: float
    count_bits: int

    @classmethod
    def of(cls, sizes: Sequence[float], rows: int) -> "Scales":
        """Chooses scales at which no sum overflows. `sizes` has the sums of the absolute gradients and curvatures."""
        gradient_sum, curvature_sum = np.maximum(sizes, LEAST_SUM)
        count_bits = rows.bit_length()
        return cls(
            gradient=2.0 ** (61 - math.frexp(gradient_sum)[1]),
            curvature=2.0 ** (62 - count_bits - math.frexp(curvature_sum)[1]),
            count_bits=count_bits,
        )

    def coarsened(self, sizes: Sequence[float], gradients: np.ndarray) -> "Scales":
        """Gives scales whose integers are small enough to be packed, and so counted faster; or else these.

        The rows must be many, so that their roundings cancel. And hardly any may be far below the mean, since a part
        of the data whose labels or weights are much smaller than the rest must still be learnt.
        """
        rows = len(gradients)
        if rows < FEWEST_COARSE_ROWS:
            return self
        # Each of these has a value for the gradient, and one for the curvature.
        exponents = np.frexp(np.maximum(sizes, LEAST_SUM) / rows)[1]
        coarse = np.minimum(2.0 ** (COARSE_BITS - exponents), (self.gradient, self.curvature))
        sample = np.abs(gradients[:: rows // SAMPLE_ROWS]) * coarse
        if np.count_nonzero((sample > 0) & (sample < 2)) > MOST_TINY_SHARE * len(sample):
            return self
        return Scales(float(coarse[0]), float(coarse[1]), self.count_bits)

    def rows_in(self, sums: np.ndarray) -> np.ndarray:
        """Unpacks the counts of rows from `(nodes, channels)` sums."""
        return sums[:, -1] & ((1 << self.count_bits) - 1)

    def weight_in(self, sums: np.ndarray) -> np.ndarray:
        """Unpacks the curvatures, still scaled, from `(nodes, channels)` sums."""
        return sums[:, -1] >> self.count_bits


class Rows(NamedTuple):
    """What is counted for one tree."""

    bins: np.ndarray
    gradients: np.ndarray
    scales: Scales


class Counter(Protocol):
    """Counts histograms over one `(rows, columns)` array of bins. Every counter gives the very same sums."""

    def start_tree(self, gradients: np.ndarray, scales: Scales) -> None:
        """Takes what each row adds from now on: `(rows, 2)` float32s, which `row_integers` turns into channels.

        A Gini tree has a row's class in place of its gradient. That class's channel gets the row's curvature.
        """

    def count(self, nodes: np.ndarray, order: np.ndarray, features: np.ndarray, pool: np.ndarray, /) -> None:
        """For each of some `NODE`s, sets `pool[slot, : len(features)]` to the sums over the rows `order[first:last]`.

        `pool` is `(slots, at least the features, bins, channels)`. The `features` ascend, and a node's rows need not.
        Bins that a feature does not use may be left holding anything.
        """


def row_integers(gradients: np.ndarray, scales: Scales) -> np.ndarray:
    """Gives every row's `fixed_point` channels, as `(rows, 2)`."""
    integers = np.empty(gradients.shape, np.int64)
    _fill_integers(gradients, scales, integers)
    return integers


@inline
def sum_of(sums: np.ndarray, channel: int, bins: np.ndarray) -> int:
    """Adds up one channel of some of the bins of a `(bins, channels)` histogram."""
    total = 0
    for bin_number in bins:
        total += sums[bin_number, np.uint64(channel)]
    return total


@inline
def clear_histogram(sums: np.ndarray, bins: int) -> None:
    """Sets a `(bins, channels)` histogram to 0, in the bins that the feature uses."""
    cells = pointer(sums.ctypes.data, np.int64)
    for cell in range(bins * sums.shape[1]):
        cells[cell] = 0
    for channel in range(sums.shape[1]):
        sums[MISSING, channel] = 0


@inline
def add_histogram(sums: np.ndarray, sign: int, other: np.ndarray, bins: int) -> None:
    """Adds another histogram to `sums`, or with a `sign` of -1 subtracts it, in the bins that the feature uses."""
    cells = pointer(sums.ctypes.data, np.int64)
    other_cells = pointer(other.ctypes.data, np.int64)
    for cell in range(bins * sums.shape[1]):
        cells[cell] += sign * other_cells[cell]
    for channel in range(sums.shape[1]):
        sums[MISSING, channel] += sign * other[MISSING, channel]


@inline
def unpack_rows(last_channel: int, count_bits: int) -> int:
    """Gives the count of rows in a sum."""
    return last_channel & ((1 << count_bits) - 1)


@inline
def fixed_point(gradients: np.ndarray, row: int, scales: Scales) -> tuple[Any, Any]:
    """Gives a row's two channels: its gradient, and its curvature above a count of one."""
    gradient, curvature = as_integers(np.int64, gradients[row, 0], gradients[row, 1], scales.gradient, scales.curvature)
    return gradient, curvature << scales.count_bits | 1


@inline
def as_integers(
    kind: Any, gradient: float, curvature: float, gradient_scale: Any, curvature_scale: Any
) -> tuple[Any, Any]:
    """Scales and rounds a gradient and a curvature, to a type of integer that must hold them."""
    # Any curvature counts for something, or a leaf could have a gradient and nothing to divide it by.
    weight = max(kind(curvature * curvature_scale + np.float32(0.5)), kind(curvature > 0))
    return kind(gradient * gradient_scale), weight


@kernel
def _fill_integers(gradients: np.ndarray, scales: Scales, integers: np.ndarray) -> None:
    for row in range(len(gradients)):
        integers[row, 0], integers[row, 1] = fixed_point(gradients, row, scales)
