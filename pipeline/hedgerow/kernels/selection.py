"""Finds, without sorting, the rows that could be among their group's best k."""

import numpy as np

from hedgerow.kernels.jit import inline, kernel


def contenders(groups: np.ndarray, scores: np.ndarray, k: int | np.ndarray) -> np.ndarray:
    """Mark the rows that score at least their group's k-th best. Groups are numbered from 0, and no score is NaN.

    `k` may differ for each group.
    """
    # Read-only views, so that Arrow's and NumPy's arrays need one compiled kernel between them.
    groups = np.broadcast_to(groups, groups.shape)
    scores = np.broadcast_to(scores, scores.shape)
    if not len(groups):
        return np.zeros(0, bool)
    group_count = groups.max() + 1
    kept = np.empty(len(groups), bool)
    _mark(
        groups,
        scores,
        limits=np.full(group_count, k),
        ends=np.zeros(group_count, np.int64),
        gathered=np.empty(len(groups)),
        least=np.empty(group_count),
        kept=kept,
    )
    return kept


@inline
def _kth_best(values: np.ndarray, first: int, last: int, k: int) -> float:
    """Return the k-th largest of `values[first:last]`, which it reorders.

    This is quickselect, with no branch on a score: a pass brings forward the values above a pivot, then its equals.
    """
    wanted = first + k - 1
    state = np.uint64(last)  # of a random generator, which picks the pivots
    while True:
        state = state * np.uint64(6364136223846793005) + np.uint64(1)
        pivot = values[first + np.int64(state >> np.uint64(33)) % (last - first)]
        above = np.uint64(first)
        for position in range(np.uint64(first), np.uint64(last)):
            value = values[position]
            values[position], values[above] = values[above], value
            above += np.uint64(value > pivot)
        if wanted < np.int64(above):
            last = np.int64(above)  # type: ignore[assignment]
            continue
        equal = above
        for position in range(above, np.uint64(last)):
            value = values[position]
            values[position], values[equal] = values[equal], value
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
    gathered: np.ndarray,
    least: np.ndarray,
    kept: np.ndarray,
) -> None:
    """Fill `kept`. `ends` and `least` are work space for each group, and `gathered` for each row."""
    # Counting and gathering go by runs of one group, so that on grouped input no row waits for the last one's store.
    start = 0
    for row in range(1, len(groups) + 1):
        if row == len(groups) or groups[row] != groups[start]:
            ends[groups[start]] += row - start
            start = row

    # Turn each group's count into its start.
    total = 0
    for group in range(len(ends)):
        count = ends[group]
        ends[group] = total
        total += count

    # Gather each group's scores, which moves its start on to its end.
    current = 0
    position = 0
    for row, group in enumerate(groups):
        if group != current:
            ends[current] = position
            current = group
            position = ends[group]
        gathered[np.uint64(position)] = scores[row]
        position += 1
    ends[current] = position

    for group, k in enumerate(limits):
        first = ends[group - 1] if group else 0
        least[group] = _kth_best(gathered, first, ends[group], k) if ends[group] - first > k else -np.inf
    for row, group in enumerate(groups):
        kept[row] = scores[row] >= least[np.uint64(group)]
