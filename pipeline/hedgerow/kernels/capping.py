"""Walks down ranked rows, and skips each that has a value whose share is used up.

Throughout, `values` has shape (columns, rows) and numbers each column's values from 0, and `shares` says for each
column how many of a group's rows may have one value. Groups are numbered from 0.
"""

import numpy as np

from hedgerow.kernels.jit import inline, kernel

UNCAPPED = -1  # as the number of a value
MOST_TRACKED = 256  # a value's best rows are kept in order, which is slow for more than this many


def capped_ranks(groups: np.ndarray, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each row's place, from 1, among those of its group that are not skipped; or 0 if it is skipped.

    A group's rows must be together, best first.
    """
    ranks = np.empty(len(groups), np.int64)
    _rank(_int32(groups), _int32(values), _int32(shares), _zero_counts(values), ranks)
    return ranks


def capped_floors(
    groups: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    values: np.ndarray,
    shares: np.ndarray,
    enough: np.ndarray,
) -> np.ndarray:
    """For each group, the score at which a walk down its rows has taken `enough` for that group; or else -inf.

    The rows may be in any order. `items` are numbered from 0, and a group's walk takes each at most once.
    """
    floors = np.full(len(enough), -np.inf)
    sizes = np.bincount(groups, minlength=len(enough))
    _find_floors(
        _int32(groups),
        _int32(items),
        scores,
        _int32(values),
        _int32(shares),
        enough.astype(np.int64),
        ends=np.cumsum(sizes) - sizes,
        order=np.empty(len(groups), np.int64),
        taker=np.full(items.max(initial=0) + 1, -1),
        counts=_zero_counts(values),
        floors=floors,
    )
    return floors


def best_of_each_value(
    groups: np.ndarray, is_wanted: np.ndarray, items: np.ndarray, scores: np.ndarray, values: np.ndarray, share: int
) -> np.ndarray:
    """The positions of the wanted groups' rows, but for many that are beaten by `share` other items with their value.

    It is for one column, so `values` has shape (rows,). It makes one pass, and sees only within runs of one group.
    """
    value_count = int(values.max(initial=0)) + 1
    if share > MOST_TRACKED or share * value_count > len(groups):
        return np.flatnonzero(is_wanted[groups])
    rows = np.empty(len(groups), np.int64)
    count = _track_best(
        _int32(groups),
        is_wanted,
        _int32(items),
        scores,
        _int32(values),
        best_scores=np.empty((value_count, share)),
        best_items=np.empty((value_count, share), np.int32),
        run_of=np.full(value_count, -1),
        rows=rows,
    )
    return rows[:count]


def _int32(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.int32)


def _zero_counts(values: np.ndarray) -> np.ndarray:
    """Work space: for each column and value, how many of a group's rows have been taken."""
    return np.zeros((len(values), values.max(initial=0) + 1), np.int32)


@inline
def _take(row: int, values: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> bool:
    """Count the row, unless one of its values has had its share."""
    for column in range(len(shares)):
        value = values[column, row]
        if value != UNCAPPED and counts[column, value] >= shares[column]:
            return False
    for column in range(len(shares)):
        if values[column, row] != UNCAPPED:
            counts[column, values[column, row]] += 1
    return True


@inline
def _forget(row: int, values: np.ndarray, counts: np.ndarray) -> None:
    for column in range(len(values)):
        if values[column, row] != UNCAPPED:
            counts[column, values[column, row]] = 0


@kernel
def _rank(groups: np.ndarray, values: np.ndarray, shares: np.ndarray, counts: np.ndarray, ranks: np.ndarray) -> None:
    first = 0
    taken = 0
    for row in range(len(groups)):
        if groups[row] != groups[first]:
            for earlier in range(first, row):
                _forget(earlier, values, counts)
            first = row
            taken = 0
        if _take(row, values, shares, counts):
            taken += 1
            ranks[row] = taken
        else:
            ranks[row] = 0


@inline
def _sift_down(heap: np.ndarray, size: int, position: int, scores: np.ndarray) -> None:
    """Restore a heap of rows, which has the best at its top."""
    row = heap[position]
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size:
            child += int(scores[heap[child + 1]] > scores[heap[child]])
        if scores[heap[child]] <= scores[row]:
            break
        heap[position] = heap[child]
        position = child
    heap[position] = row


@kernel
def _find_floors(
    groups: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    values: np.ndarray,
    shares: np.ndarray,
    enough: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    taker: np.ndarray,
    counts: np.ndarray,
    floors: np.ndarray,
) -> None:
    """Fill `floors`. `ends` comes with each group's start in `order`, and `taker` is the last group to take an item."""
    for row, group in enumerate(groups):
        order[ends[group]] = row
        ends[group] += 1

    for group in range(len(ends)):
        heap = order[ends[group - 1] if group else 0 : ends[group]]
        size = len(heap)
        if size < enough[group]:
            continue
        for position in range(size // 2 - 1, -1, -1):
            _sift_down(heap, size, position, scores)
        taken = 0
        while size and taken < enough[group]:
            row = heap[0]
            size -= 1
            heap[0], heap[size] = heap[size], row
            _sift_down(heap, size, 0, scores)
            if taker[items[row]] != group and _take(row, values, shares, counts):
                taker[items[row]] = group
                taken += 1
        if taken == enough[group]:
            floors[group] = scores[heap[size]]
        for row in heap[size:]:
            _forget(row, values, counts)


@inline
def _insert(scores: np.ndarray, items: np.ndarray, score: float, item: int) -> None:
    """Put a score among the best, which are in order, in place of its item's or else of the worst."""
    place = 0
    while place < len(items) - 1 and items[place] != item:
        place += 1
    if score <= scores[place]:
        return
    while place and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        items[place] = items[place - 1]
        place -= 1
    scores[place] = score
    items[place] = item


@kernel
def _track_best(
    groups: np.ndarray,
    is_wanted: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    values: np.ndarray,
    best_scores: np.ndarray,
    best_items: np.ndarray,
    run_of: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Fill `rows`, and return their count. `run_of` is the first row of the run that each value's best are from."""
    worst = np.uint64(best_scores.shape[1] - 1)
    count = 0
    run = 0
    for row in range(len(groups)):
        if groups[row] != groups[np.uint64(run)]:
            run = row
        if not is_wanted[np.uint64(groups[row])]:
            continue
        if values[row] != UNCAPPED:
            value = np.uint64(values[row])
            if run_of[value] != run:
                run_of[value] = run
                for place in range(best_scores.shape[1]):
                    best_scores[value, place] = -np.inf
                    best_items[value, place] = -1
            if scores[row] < best_scores[value, worst]:
                continue
            _insert(best_scores[value], best_items[value], scores[row], items[row])
        rows[count] = row
        count += 1
    return count
