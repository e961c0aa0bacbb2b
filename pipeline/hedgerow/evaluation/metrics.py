"""Each user's NDCG, recall, precision and reciprocal rank, and the overlap of two lists."""

from typing import NamedTuple

import numpy as np

from hedgerow.evaluation.runs import UserItems
from hedgerow.kernels.jit import kernel
from hedgerow.ragged import starts_for
from hedgerow.tables.keys import ordered_numbers
from hedgerow.values.arrays import from_numpy

METRICS = "ndcg", "recall", "precision", "mrr"

_UNSEEN = -1


class Labels(NamedTuple):
    """Each user's relevant items, once each, from the highest gain down. That is the user's ideal list."""

    relevant: UserItems
    users: np.ndarray  # of each of those items
    gains: np.ndarray


class Places:
    """Finds items in their users' lists."""

    def __init__(self, item_count: int) -> None:
        self._place_of_item = np.zeros(item_count, np.int32)

    def of(self, wanted: UserItems, lists: UserItems) -> np.ndarray:
        """The first place of each wanted item in its user's list, from 1; or 0 if it is not there."""
        places = np.empty(len(wanted.items), np.int32)
        _find_places(*wanted, *lists, self._place_of_item, places)
        return places


def labels_by_user(
    users: np.ndarray, items: np.ndarray, gains: np.ndarray | None, user_count: int, places: Places
) -> Labels:
    """Gather labels that come in any order. A repeated label counts once, by its highest gain."""
    order = np.arange(len(items), dtype=np.int32)
    if gains is None:
        gains = np.ones(len(items))
    else:
        grades = ordered_numbers(from_numpy(-gains))
        order, _ = _sorted_by(grades, order, int(grades.max()) + 1)
    order, starts = _sorted_by(users, order, user_count)
    with_repeats = UserItems(starts, items[order])

    is_first_of_item = places.of(with_repeats, with_repeats) == with_repeats.places()
    kept = order[is_first_of_item]
    users = users[kept]
    relevant = UserItems(starts_for(np.bincount(users, minlength=user_count)), items[kept])
    return Labels(relevant, users, gains[kept])


def _sorted_by(numbers: np.ndarray, order: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort the positions in `order` by their numbers, which are below `count`; and say where each number's start.

    Positions with one number stay in their order.
    """
    starts = starts_for(np.bincount(numbers, minlength=count))
    ordered = np.empty_like(order)
    _deal(numbers, order, starts.copy(), ordered)
    return ordered, starts


def ideal_dcg(labels: Labels, k: int) -> np.ndarray:
    """The discounted gain of each user's best possible list."""
    places = labels.relevant.places()
    return _dcg(labels, np.flatnonzero(places <= k), places)


def user_metrics(labels: Labels, places: np.ndarray, ideal: np.ndarray, k: int) -> np.ndarray:
    """The `METRICS` of each user who has labels, shape (4, users), given each label's place in lists that end at k."""
    relevant_counts = labels.relevant.lengths
    has_labels = relevant_counts > 0
    hits = np.flatnonzero(places)
    hit_counts = np.bincount(labels.users[hits], minlength=len(has_labels))[has_labels]
    reciprocal_ranks = np.zeros(len(has_labels))
    np.maximum.at(reciprocal_ranks, labels.users[hits], 1 / places[hits])

    ndcg = _dcg(labels, hits, places)[has_labels] / ideal[has_labels]
    recall = hit_counts / relevant_counts[has_labels]
    precision = hit_counts / k
    return np.stack([ndcg, recall, precision, reciprocal_ranks[has_labels]])


def overlaps(baseline: UserItems, result: UserItems, places: Places) -> np.ndarray:
    """For each user who has both lists, the share of the baseline's that is in the result's."""
    kept_before = starts_for(places.of(baseline, result) > 0)
    kept_counts = np.diff(kept_before[baseline.starts])
    has_both = (baseline.lengths > 0) & (result.lengths > 0)
    return kept_counts[has_both] / baseline.lengths[has_both]


def _dcg(labels: Labels, chosen: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each user's discounted gain, from just the `chosen` labels, if each label had this place."""
    discounted = labels.gains[chosen] / np.log2(places[chosen] + 1.0)
    return np.bincount(labels.users[chosen], discounted, len(labels.relevant.lengths))


@kernel
def _deal(numbers: np.ndarray, order: np.ndarray, next_places: np.ndarray, ordered: np.ndarray) -> None:
    """The second pass of a counting sort. `next_places` has where each number's next position goes in `ordered`."""
    for position in order:
        number = numbers[position]
        ordered[next_places[number]] = position
        next_places[number] += 1


@kernel
def _find_places(
    wanted_starts: np.ndarray,
    wanted_items: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    place_of_item: np.ndarray,
    places: np.ndarray,
) -> None:
    """`place_of_item` is zero but for the items that one user wants, which are `_UNSEEN` until the list gives one."""
    for user in range(len(starts) - 1):
        wanted = range(wanted_starts[user], wanted_starts[user + 1])
        if len(wanted) == 0:
            continue
        for position in wanted:
            place_of_item[wanted_items[position]] = _UNSEEN
        for position in range(starts[user], starts[user + 1]):
            if place_of_item[items[position]] == _UNSEEN:
                place_of_item[items[position]] = position - starts[user] + 1
        for position in wanted:
            places[position] = max(0, place_of_item[wanted_items[position]])
        for position in wanted:
            place_of_item[wanted_items[position]] = 0
