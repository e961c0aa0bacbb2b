"""What every step of the search for a split is given: its rules, and working memory."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.kernels.jit import aligned_zeros
from hedgerow.training.histograms import BINS


class Rules(NamedTuple):
    """The limits and penalties on a split, in the histograms' units."""

    count_bits: int
    min_rows: int
    l2: float
    # Categories overfit easily. Each is drawn towards the mean, as if by this much more curvature.
    smoothing: float
    # A split also pays what sorting its categories would gain from noise, given this variance for a unit of curvature.
    variance: float


class Scratch(NamedTuple):
    """Working memory, since kernels allocate none. Each array has a row for every thread, with a value for each bin."""

    order: np.ndarray
    keys: np.ndarray  # by which categories are ordered
    gains: np.ndarray
    floats: np.ndarray  # two rows for every thread
    integers: np.ndarray  # likewise

    @classmethod
    def of(cls, threads: int) -> "Scratch":
        def rows(dtype: type, *shape: int) -> np.ndarray:
            return aligned_zeros(math.prod(shape) * BINS, dtype).reshape(*shape, BINS)

        return cls(
            order=rows(np.uint64, threads),
            keys=rows(np.int64, threads),
            gains=rows(np.float64, threads),
            floats=rows(np.float64, threads, 2),
            integers=rows(np.int64, threads, 2),
        )
