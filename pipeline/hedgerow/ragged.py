"""Positions within an array that holds runs of different sizes, end to end."""

import numpy as np


def starts_for(sizes: np.ndarray) -> np.ndarray:
    """Returns where each run starts, and then where the last one ends: sizes `[2, 3]` give `0 2 5`."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def counting_within(sizes: np.ndarray) -> np.ndarray:
    """Returns each element's place in its run: sizes `[2, 3]` give `0 1 0 1 2`."""
    starts = np.cumsum(sizes) - sizes
    return np.arange(sizes.sum()) - np.repeat(starts, sizes)


def each_reversed(sizes: np.ndarray) -> np.ndarray:
    """Returns the positions that turn each run round: sizes `[2, 3]` give `1 0 4 3 2`."""
    ends = np.cumsum(sizes)
    starts = ends - sizes
    return np.repeat(starts + ends - 1, sizes) - np.arange(sizes.sum())
