"""Finds each feature's best split in the histograms of a *group*: one node, or a symmetric tree's whole level.

Every split is a cut in an ordering of the bins. A number's bins are tried with the missing one last, and then first.
A category's are ordered by their mean gradient, among whose cuts is the best of all subsets.

Below, `sums` is one feature's histogram for one node, `(bins, channels)`, and `order` is an ordering of its bins.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline, record
from hedgerow.training.histograms import BINS
from hedgerow.training.threads import threaded

FEATURE = record("bins", "is_category")  # not counting the missing bin
NOISE = 1e-13  # of a node's score: a smaller gain is rounding


class Rules(NamedTuple):
    """The limits and penalties on a split, in the histograms' units."""

    count_bits: int
    min_rows: int
    l2: float
    # Categories overfit easily: rare ones are ordered as missing values are, and all are drawn towards the mean.
    rare_rows: int
    smoothing: float


class FeatureSplits(NamedTuple):
    """Each feature's best split for each group. A feature that cannot be split has a gain of 0."""

    gain: np.ndarray  # (groups, features)
    goes_right: np.ndarray  # (groups, features, 4): a bit for each bin
    sides: np.ndarray  # (nodes, features, 2, channels): the sums on the left, and in all


class Scratch(NamedTuple):
    """Working memory, since kernels allocate none. Each array has a row for every thread, with a value for each bin."""

    order: np.ndarray
    keys: np.ndarray  # by which the bins are ordered
    gains: np.ndarray
    floats: np.ndarray  # three rows for every thread
    integers: np.ndarray

    @classmethod
    def of(cls, threads: int) -> "Scratch":
        return cls(
            order=np.zeros((threads, BINS), np.uint64),
            keys=np.zeros((threads, BINS)),
            gains=np.zeros((threads, BINS)),
            floats=np.zeros((threads, 3, BINS)),
            integers=np.zeros((threads, BINS), np.int64),
        )


def best_splits(
    pool: np.ndarray, groups: np.ndarray, features: np.ndarray, rules: Rules, scratch: Scratch
) -> FeatureSplits:
    """Searches every feature for every group, on all threads.

    `pool` is `(slots, features, bins, channels)`. `groups` is `(groups, nodes in each)`, and holds the nodes' slots.
    """
    found = FeatureSplits(
        gain=np.empty((len(groups), len(features))),
        goes_right=np.empty((len(groups), len(features), BINS // 64), np.uint64),
        sides=np.empty((groups.size, len(features), 2, pool.shape[3]), np.int64),
    )
    _search(found.gain.size, pool, groups, features, rules, scratch, found)
    return found


@inline
def _rows(last_channel: int, rules: Rules) -> int:
    """Unpacks the count of rows."""
    return last_channel & ((1 << rules.count_bits) - 1)


@inline
def _sum_of(sums: np.ndarray, channel: int, bins: np.ndarray) -> int:
    total = 0
    for bin_number in bins:
        total += sums[bin_number, np.uint64(channel)]
    return total


@inline
def _accumulate(sums: np.ndarray, channel: int, order: np.ndarray, running: np.ndarray) -> None:
    """Fills `running` with a channel's running total along the order."""
    total = 0
    for position in range(len(order)):
        total += sums[order[position], np.uint64(channel)]
        running[position] = total


@inline
def _add_gains(
    sums: np.ndarray, order: np.ndarray, rules: Rules, l2: float, floats: Any, running: Any, gains: Any
) -> None:
    """Adds to `gains` what one node gains from the cut after each position in the order.

    The loops are kept simple, with `&` in place of `and`, so that they become vector instructions.
    """
    left_squares = floats[0]
    right_squares = floats[1]
    end = len(order) - 1
    for channel in range(sums.shape[1] - 1):
        _accumulate(sums, channel, order, running)
        total = running[end]
        for cut in range(len(order)):
            left = float(running[cut])
            right = float(total - running[cut])
            left_squares[cut] = left * left + (left_squares[cut] if channel else 0.0)
            right_squares[cut] = right * right + (right_squares[cut] if channel else 0.0)
    _accumulate(sums, sums.shape[1] - 1, order, running)
    rows = _rows(running[end], rules)
    weight = running[end] >> rules.count_bits
    unsplit = left_squares[end] / (weight + l2)
    for cut in range(end):
        left_rows = _rows(running[cut], rules)
        left_weight = running[cut] >> rules.count_bits
        gain = left_squares[cut] / (left_weight + l2) + right_squares[cut] / (weight - left_weight + l2) - unsplit
        is_allowed = (min(left_rows, rows - left_rows) >= rules.min_rows) & (left_weight > 0) & (left_weight < weight)
        gains[cut] += gain if is_allowed & (gain > NOISE * unsplit) else 0.0


@inline
def _key_categories(
    sums_by_slot: np.ndarray, slots: np.ndarray, order: np.ndarray, channel: int, rules: Rules, floats: Any, keys: Any
) -> None:
    """Sets each category's key to how far its gradients lie above the mean of their nodes."""
    floats[:] = 0
    excess = floats[0]
    weights = floats[1]
    rows = floats[2]
    for slot in slots:
        sums = sums_by_slot[slot]
        mean = _sum_of(sums, channel, order) / max(1, _sum_of(sums, sums.shape[1] - 1, order) >> rules.count_bits)
        for category in order:
            weight = sums[category, -1] >> rules.count_bits
            excess[category] += sums[category, channel] - mean * weight
            weights[category] += weight
            rows[category] += _rows(sums[category, -1], rules)
    for category in order[:-1]:  # the last is the missing bin
        if rows[category] < rules.rare_rows:
            excess[MISSING] += excess[category]
            weights[MISSING] += weights[category]
    for category in order:
        counted_as = category if rows[category] >= rules.rare_rows else np.uint64(MISSING)
        keys[category] = excess[counted_as] / max(1.0, weights[counted_as] + rules.smoothing)


@inline
def _sort(order: np.ndarray, keys: np.ndarray) -> None:
    """Sorts the bins by their keys, with Shell's sort, which needs no memory."""
    for gap in (57, 23, 10, 4, 1):
        for end in range(gap, len(order)):
            moving = order[end]
            position = end
            while position >= gap and keys[order[position - gap]] > keys[moving]:
                order[position] = order[position - gap]
                position -= gap
            order[position] = moving


@inline
def _best_cut(order: np.ndarray, keys: np.ndarray, gains: np.ndarray) -> tuple[float, int]:
    """Gives the best gain, and the last position that its cut sends left.

    Bins with equal keys stay together. Where empty bins make several cuts alike, it takes the middle one.
    """
    best = 0.0
    first = last = 0
    for cut in range(len(order) - 1):
        if gains[cut] >= best and keys[order[cut]] != keys[order[cut + 1]]:
            if gains[cut] > best:
                best = gains[cut]
                first = last = cut
            elif cut == last + 1:
                last = cut
    return best, (first + last) // 2


@inline
def _count_attempts(is_category: int, channels: int, missing_rows: int) -> int:
    """Says how many orderings to try. A category has one for each class of a Gini tree, if there are more than two."""
    if is_category:
        return channels - 1 if channels > 3 else 1
    return 2 if missing_rows > 0 else 1


@inline
def _arrange(
    attempt: int, sums_by_slot: Any, slots: Any, is_category: int, rules: Rules, order: Any, floats: Any, keys: Any
) -> None:
    """Fills `order` and `keys` with the ordering that this attempt tries."""
    first_position = 1 if attempt > 0 and not is_category else 0  # 1 leaves room for the missing bin
    for bin_number in range(len(order) - 1):
        order[bin_number + first_position] = bin_number
        keys[bin_number] = bin_number
    order[first_position - 1] = MISSING  # first, or else last
    # Missing values alone on one side are the first attempt's last cut, so in the second they stay with bin 0.
    keys[MISSING] = 0 if first_position else MISSING
    if is_category:
        _key_categories(sums_by_slot, slots, order, attempt, rules, floats, keys)
        _sort(order, keys)


@threaded
def _search(
    task: int,
    thread: int,
    pool: np.ndarray,
    groups: np.ndarray,
    features: np.ndarray,
    rules: Rules,
    scratch: Scratch,
    found: FeatureSplits,
) -> None:
    """Finds one feature's best split for one group, and writes it into `found`."""
    group, feature = divmod(task, len(features))
    sums_by_slot = pool[:, feature]
    slots = groups[group]
    is_category = features[feature].is_category
    channels = pool.shape[3]
    order = scratch.order[thread, : features[feature].bins + 1]
    keys = scratch.keys[thread]
    gains = scratch.gains[thread]
    floats = scratch.floats[thread]
    goes_right = found.goes_right[group, feature]
    sides = found.sides[group * len(slots) :, feature]
    l2 = rules.l2 + rules.smoothing if is_category else rules.l2

    missing_rows = 0
    for slot in slots:
        missing_rows += _rows(sums_by_slot[slot, MISSING, -1], rules)
    best = 0.0
    left_surplus = 0  # how many more rows go left than right
    for attempt in range(_count_attempts(is_category, channels, missing_rows)):
        _arrange(attempt, sums_by_slot, slots, is_category, rules, order, floats, keys)
        gains[:] = 0
        for slot in slots:
            _add_gains(pool[slot, feature], order, rules, l2, floats, scratch.integers[thread], gains)
        gain, cut = _best_cut(order, keys, gains)
        if gain > best or attempt == 0:
            best = gain
            goes_right[:] = ~np.uint64(0)
            for bin_number in order[: cut + 1]:
                goes_right[bin_number >> np.uint64(6)] ^= np.uint64(1) << (bin_number & np.uint64(63))
            left_surplus = 0
            for node, slot in enumerate(slots):
                for channel in range(channels):
                    left = _sum_of(pool[slot, feature], channel, order[: cut + 1])
                    sides[node, 0, channel] = left
                    sides[node, 1, channel] = left + _sum_of(pool[slot, feature], channel, order[cut + 1 :])
                left_surplus += 2 * _rows(sides[node, 0, -1], rules) - _rows(sides[node, 1, -1], rules)
    # With none to learn from, missing values follow most rows. Theirs is the highest bit.
    if left_surplus > 0 and not (missing_rows or is_category):
        goes_right[-1] &= ~np.uint64(0) >> np.uint64(1)
    found.gain[group, feature] = best
