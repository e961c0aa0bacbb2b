"""What every step of the search for a split is given: its rules, and working memory."""

from typing import NamedTuple

import numpy as np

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


# A thread's working memory, since kernels allocate none. Each field has a value for every bin.
SCRATCH = np.dtype(
    [
        ("order", np.uint64, BINS),
        ("gains", np.float64, BINS),
        # For ordering categories.
        ("excess", np.float64, BINS),
        ("weights", np.float64, BINS),
        ("unsorted", np.int64, BINS),
        ("rough_keys", np.int32, BINS),
        ("places", np.uint32, BINS),
        ("keys", np.int64, BINS),
        # For weighing cuts.
        ("running", np.int64, BINS),
        ("running_last", np.int64, BINS),
        ("left_squares", np.float64, BINS),
        ("right_squares", np.float64, BINS),
    ]
)
