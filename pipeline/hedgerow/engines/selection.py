"""Finds, without sorting, the rows that could be among their group's best k."""

import numpy as np

from hedgerow.engines.jit import kernel


def contenders(groups: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """The rows that score at least their group's k-th best. Groups are numbered from 0, and no score is NaN."""
    sizes = np.minimum(np.bincount(groups), min(k, len(groups)))
    starts = np.concatenate([[0], np.cumsum(sizes)])
    heaps = np.full(starts[-1], -np.inf)
    # Read-only views throughout, so that Arrow's and NumPy's arrays need one compiled kernel between them.
    _fill_heaps(np.broadcast_to(groups, groups.shape), np.broadcast_to(scores, scores.shape), starts, heaps)
    return np.flatnonzero(scores >= heaps[starts[:-1]][groups])


@kernel
def _fill_heaps(groups: np.ndarray, scores: np.ndarray, starts: np.ndarray, heaps: np.ndarray) -> None:
    """Keep each group's best scores in a heap with the least of them on top."""
    for row in range(len(groups)):
        top, score = starts[groups[row]], scores[row]
        if score <= heaps[top]:
            continue
        size, at, child = starts[groups[row] + 1] - top, 0, 1
        while child < size:
            child += heaps[top + min(child + 1, size - 1)] < heaps[top + child]
            if heaps[top + child] >= score:
                break
            heaps[top + at] = heaps[top + child]
            at, child = child, 2 * child + 1
        heaps[top + at] = score
