"""Finds, without sorting, the rows that could be among their group's best k."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hedgerow.kernels.jit import inline, kernel
from hedgerow.kernels.lanes import WORD_BITS

LONG_RUN = 8  # times k: from this length, a run of one group's rows is thinned out by a running threshold
GROWTH = 4  # the threshold is raised each time that the rows seen have grown by this factor
BLOCK_ROWS = 128


def contenders(groups: np.ndarray, scores: np.ndarray, k: int | np.ndarray) -> np.ndarray:
    """The positions, in order, of the rows that score at least their group's k-th best.

    Groups are numbered from 0, and no score is NaN. `k` may differ for each group.
    """
    if not len(groups):
        return np.zeros(0, np.int64)
    limits = np.minimum(np.full(groups.max() + 1, k), len(groups))
    if len(groups) < LONG_RUN * limits.min() * len(limits):
        return _at_least_kth(groups, scores, limits)
    rows = np.empty(len(groups), np.int64)  # pages that are never written cost nothing
    count = _thin_runs(groups, scores, limits, np.empty(len(groups)), rows)
    if count == len(groups):
        return _at_least_kth(groups, scores, limits)
    rows = rows[:count]
    return rows[_at_least_kth(groups[rows], scores[rows], limits)]


def rows_reaching(groups: np.ndarray, scores: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The positions, in order, of the rows that score at least their group's floor."""
    rows = np.empty(len(groups), np.int64)
    return rows[: _list_reaching(groups, scores, floors, rows)]


def _at_least_kth(groups: np.ndarray, scores: np.ndarray, limits: np.ndarray) -> np.ndarray:
    least = np.empty(len(limits))
    _find_kth(groups, scores, limits, np.zeros(len(limits), np.int64), np.empty(len(groups)), least)
    return rows_reaching(groups, scores, least)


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


@inline
def _end_of_run(groups: np.ndarray, first: int) -> int:
    """The first row after this one that has another group."""
    group = groups[first]
    last = first + 1
    # Whole blocks are compared with no branch, which the compiler turns into vector code.
    while last + BLOCK_ROWS <= len(groups) and groups[last + BLOCK_ROWS - 1] == group:
        differences = 0
        for row in range(np.uint64(last), np.uint64(last + BLOCK_ROWS)):
            differences |= groups[row] ^ group
        if differences:
            break
        last += BLOCK_ROWS
    while last < len(groups) and groups[last] == group:
        last += 1
    return last


@inline
def _append_at_least(
    scores: np.ndarray, first: int, last: int, threshold: float, rows: np.ndarray, count: np.uint64
) -> np.uint64:
    """Add to the `count` in `rows` those from `first` to `last` that reach the threshold, and return the new count."""
    while first + WORD_BITS <= last:
        reached = np.uint64(0)  # a bit for each row, which the compiler finds with vector code
        for bit in range(np.uint64(WORD_BITS)):
            reached |= np.uint64(scores[np.uint64(first) + bit] >= threshold) << bit
        while reached:
            rows[count] = np.uint64(first) + trailing_zeros(reached)
            count += np.uint64(1)
            reached &= reached - np.uint64(1)
        first += WORD_BITS
    for row in range(np.uint64(first), np.uint64(last)):
        rows[count] = row
        count += np.uint64(scores[row] >= threshold)
    return count


@kernel
def _list_reaching(groups: np.ndarray, scores: np.ndarray, floors: np.ndarray, rows: np.ndarray) -> int:
    count = np.uint64(0)
    first = 0
    while first < len(groups):
        last = _end_of_run(groups, first)
        count = _append_at_least(scores, first, last, floors[groups[first]], rows, count)
        first = last
    return int(np.int64(count))


@kernel
def _thin_runs(groups: np.ndarray, scores: np.ndarray, limits: np.ndarray, work: np.ndarray, rows: np.ndarray) -> int:
    """Fill `rows` with all but those that are beaten by k rows of their own long run, and return their count."""
    count = np.uint64(0)
    first = 0
    while first < len(groups):
        last = _end_of_run(groups, first)
        k = limits[groups[first]]
        is_long = last - first >= LONG_RUN * k
        run_start = count
        threshold = -np.inf
        seen = first
        while seen < last:
            stop = min(last, first + GROWTH * max(k, seen - first)) if is_long else last
            count = _append_at_least(scores, seen, stop, threshold, rows, count)
            seen = stop
            if is_long:
                run_end = count
                for position in range(run_start, run_end):
                    work[position - run_start] = scores[np.uint64(rows[position])]
                threshold = _kth_best(work, 0, np.int64(run_end - run_start), k)
                count = run_start
                for position in range(run_start, run_end):
                    rows[count] = rows[position]
                    count += np.uint64(scores[np.uint64(rows[position])] >= threshold)
        first = last
    return int(np.int64(count))


@kernel
def _find_kth(
    groups: np.ndarray,
    scores: np.ndarray,
    limits: np.ndarray,
    ends: np.ndarray,
    gathered: np.ndarray,
    least: np.ndarray,
) -> None:
    """Fill `least` with each group's k-th best. `ends` is work space for each group, and `gathered` for each row."""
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
