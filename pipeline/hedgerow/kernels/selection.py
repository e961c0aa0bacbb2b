"""Finds, without sorting, the rows that could be among their group's best k."""

import numpy as np

from hedgerow.kernels.jit import inline, kernel


def contenders(groups: np.ndarray, scores: np.ndarray, k: int | np.ndarray) -> np.ndarray:
    """Which rows score at least their group's k-th best. Groups are numbered from 0, and no score is NaN.

    `k` may differ for each group.
    """
    # Read-only views, so that Arrow's and NumPy's arrays need one compiled kernel between them.
    groups, scores = np.broadcast_to(groups, groups.shape), np.broadcast_to(scores, scores.shape)
    if not len(groups):
        return np.zeros(0, bool)
    ends, kept = np.zeros(groups.max() + 1, np.int64), np.empty(len(groups), bool)
    _mark(groups, scores, np.full(len(ends), k), ends, np.empty(len(groups)), np.empty(len(ends)), kept)
    return kept


@inline
def _kth_best(values: np.ndarray, first: int, last: int, k: int) -> float:
    """Quickselect, with no branch on a score: a pass brings forward the values above a pivot, then its equals."""
    wanted, state = first + k - 1, np.uint64(last)
    while True:
        state = state * np.uint64(6364136223846793005) + np.uint64(1)
        pivot, above = values[first + np.int64(state >> np.uint64(33)) % (last - first)], np.uint64(first)
        for at in range(np.uint64(first), np.uint64(last)):
            value = values[at]
            values[at], values[above] = values[above], value
            above += np.uint64(value > pivot)
        if wanted < np.int64(above):
            last = np.int64(above)  # type: ignore[assignment]
            continue
        equal = above
        for at in range(above, np.uint64(last)):
            value = values[at]
            values[at], values[equal] = values[equal], value
            equal += np.uint64(value == pivot)
        if wanted < np.int64(equal):
            return pivot
        first = np.int64(equal)  # type: ignore[assignment]


@kernel
def _mark(
    groups: np.ndarray,
    scores: np.ndarray,
    limits: np.ndarray,
    ends: np.ndarray,
    spare: np.ndarray,
    least: np.ndarray,
    kept: np.ndarray,
) -> None:
    # Both passes go by runs of one group, so that on grouped input no row waits for the count that the last one stored.
    start = 0
    for row in range(1, len(groups) + 1):
        if row == len(groups) or groups[row] != groups[start]:
            ends[groups[start]], start = ends[groups[start]] + row - start, row
    total = 0
    for group in range(len(ends)):
        total, ends[group] = total + ends[group], total
    current, at = 0, 0
    for row, group in enumerate(groups):  # gathers each group's scores, and moves its start on to its end
        if group != current:
            ends[current], current, at = at, group, ends[group]
        spare[np.uint64(at)], at = scores[row], at + 1
    ends[current] = at
    for group, k in enumerate(limits):
        first = ends[group - 1] if group else 0
        least[group] = _kth_best(spare, first, ends[group], k) if ends[group] - first > k else -np.inf
    for row, group in enumerate(groups):
        kept[row] = scores[row] >= least[np.uint64(group)]
