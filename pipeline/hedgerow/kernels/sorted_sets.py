"""Membership of sorted sets."""

import numpy as np

from hedgerow.kernels.jit import inline


@inline
def position_in(members: np.ndarray, first: int, last: int, x: float) -> int:
    """Return where `x` is among the sorted `members[first:last]`, counted from `first`, or -1."""
    position = first
    count = last - first
    while count > 1:
        half = count >> 1
        position += half * (members[np.uint64(position + half)] <= x)  # a product has no branch to mispredict
        count -= half
    return position - first if count and members[np.uint64(position)] == x else -1


@inline
def kind_of(x: float, members: np.ndarray, first: int, last: int) -> int:
    """Number the values that a feature's sets can tell apart: 0 for any other, then each member, then missing."""
    return last - first + 1 if np.isnan(x) else position_in(members, first, last, x) + 1
