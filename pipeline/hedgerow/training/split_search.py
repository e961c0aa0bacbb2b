"""Finds each feature's best split in the histograms of a *group*: one node, or a symmetric tree's whole level.

Every split is a cut in an ordering of the bins. A number's bins are tried with the missing one last, and then first.
A category's are ordered by their mean gradient, among whose cuts is the best of all subsets.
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
    """In the histograms' own units."""

    count_bits: int
    min_rows: int
    l2: float
    # Categories overfit easily: rare ones are ordered as missing values are, and all are drawn towards the mean.
    rare_rows: int
    smoothing: float


class Found(NamedTuple):
    gain: np.ndarray  # (groups, features)
    goes_right: np.ndarray  # (groups, features, 4): a bit for each bin
    sides: np.ndarray  # (nodes, features, 2, channels): the sums on the left, and in all


class Scratch(NamedTuple):
    """A row of each for every thread, with a value for each bin."""

    order: np.ndarray
    keys: np.ndarray
    gains: np.ndarray
    floats: np.ndarray
    integers: np.ndarray

    @classmethod
    def of(cls, threads: int) -> "Scratch":
        order, (keys, gains) = np.zeros((threads, BINS), np.uint64), np.zeros((2, threads, BINS))
        return cls(order, keys, gains, np.zeros((threads, 3, BINS)), np.zeros((threads, BINS), np.int64))


@inline
def _rows(channel: int, rules: Rules) -> int:
    return channel & (1 << rules.count_bits) - 1


@inline
def _sum_of(sums: np.ndarray, channel: int, bins: np.ndarray) -> int:
    total = 0
    for own in bins:
        total += sums[own, np.uint64(channel)]
    return total


@inline
def _accumulate(sums: np.ndarray, channel: int, order: np.ndarray, running: np.ndarray) -> None:
    total = 0
    for at in range(len(order)):
        running[at] = total = total + sums[order[at], np.uint64(channel)]


@inline
def _add_gains(
    sums: np.ndarray, order: np.ndarray, rules: Rules, l2: float, floats: Any, running: Any, gains: Any
) -> None:
    """One node's, for the cut after each place in the order. The loops are kept simple, so that they become vectors."""
    on_left, on_right, end = floats[0], floats[1], len(order) - 1
    for channel in range(sums.shape[1] - 1):
        _accumulate(sums, channel, order, running)
        total = running[end]
        for at in range(len(order)):
            left, right = float(running[at]), float(total - running[at])
            on_left[at] = left * left + (on_left[at] if channel else 0.0)
            on_right[at] = right * right + (on_right[at] if channel else 0.0)
    _accumulate(sums, sums.shape[1] - 1, order, running)
    rows, weight = _rows(running[end], rules), running[end] >> rules.count_bits
    whole = on_left[end] / (weight + l2)
    for at in range(end):
        left_rows, left_weight = _rows(running[at], rules), running[at] >> rules.count_bits
        gain = on_left[at] / (left_weight + l2) + on_right[at] / (weight - left_weight + l2) - whole
        is_allowed = (min(left_rows, rows - left_rows) >= rules.min_rows) & (left_weight > 0) & (left_weight < weight)
        gains[at] += gain if is_allowed & (gain > NOISE * whole) else 0.0


@inline
def _key_categories(
    pool: np.ndarray, slots: np.ndarray, order: np.ndarray, channel: int, rules: Rules, floats: Any, keys: Any
) -> None:
    """By how far each one's gradients lie above the mean of their nodes."""
    floats[:] = 0
    excess, weights, rows = floats[0], floats[1], floats[2]
    for slot in slots:
        sums = pool[slot]
        mean = _sum_of(sums, channel, order) / max(1, _sum_of(sums, sums.shape[1] - 1, order) >> rules.count_bits)
        for own in order:
            weight = sums[own, -1] >> rules.count_bits
            excess[own] += sums[own, channel] - mean * weight
            weights[own] += weight
            rows[own] += _rows(sums[own, -1], rules)
    for own in order[:-1]:
        if rows[own] < rules.rare_rows:
            excess[MISSING] += excess[own]
            weights[MISSING] += weights[own]
    for own in order:
        like = own if rows[own] >= rules.rare_rows else np.uint64(MISSING)
        keys[own] = excess[like] / max(1.0, weights[like] + rules.smoothing)


@inline
def _sort(order: np.ndarray, keys: np.ndarray) -> None:
    """Shell's sort, which needs no memory."""
    for gap in (57, 23, 10, 4, 1):
        for end in range(gap, len(order)):
            moving, at = order[end], end
            while at >= gap and keys[order[at - gap]] > keys[moving]:
                order[at], at = order[at - gap], at - gap
            order[at] = moving


@inline
def _best_cut(order: np.ndarray, keys: np.ndarray, gains: np.ndarray) -> tuple[float, int]:
    """Bins with equal keys stay together. Where empty bins make several cuts alike, it takes the middle one."""
    best, first, last = 0.0, 0, 0
    for at in range(len(order) - 1):
        if gains[at] >= best and keys[order[at]] != keys[order[at + 1]]:
            if gains[at] > best:
                best, first, last = gains[at], at, at
            elif at == last + 1:
                last = at
    return best, (first + last) // 2


@inline
def _arrange(
    attempt: int, pool: Any, slots: Any, is_category: int, rules: Rules, order: Any, floats: Any, keys: Any
) -> None:
    """A category has an attempt for each class of a Gini tree, where there are more than two."""
    missing_first = int(attempt > 0 and not is_category)
    for own in range(len(order) - 1):
        order[own + missing_first], keys[own] = own, own
    # Missing values alone on one side are the first attempt's last cut, so in the second they stay with bin 0.
    order[missing_first - 1], keys[MISSING] = MISSING, 0 if missing_first else MISSING
    if is_category:
        _key_categories(pool, slots, order, attempt, rules, floats, keys)
        _sort(order, keys)


@threaded
def search(
    task: int,
    thread: int,
    pool: np.ndarray,
    groups: np.ndarray,
    features: np.ndarray,
    rules: Rules,
    scratch: Scratch,
    found: Found,
) -> None:
    """One feature for one group. `groups` has the slots of each one's nodes."""
    group, at = divmod(task, len(features))
    own_pool, slots, is_category, channels = pool[:, at], groups[group], features[at].is_category, pool.shape[3]
    order, keys, gains = scratch.order[thread, : features[at].bins + 1], scratch.keys[thread], scratch.gains[thread]
    floats, goes_right, sides = (
        scratch.floats[thread],
        found.goes_right[group, at],
        found.sides[group * len(slots) :, at],
    )
    best, missing, surplus, l2 = 0.0, 0, 0, rules.l2 + rules.smoothing * is_category
    for slot in slots:
        missing += _rows(own_pool[slot, MISSING, -1], rules)
    for attempt in range((channels - 1 if channels > 3 else 1) if is_category else 1 + (missing > 0)):
        _arrange(attempt, own_pool, slots, is_category, rules, order, floats, keys)
        gains[:] = 0
        for slot in slots:
            _add_gains(pool[slot, at], order, rules, l2, floats, scratch.integers[thread], gains)
        gain, cut = _best_cut(order, keys, gains)
        if gain > best or not attempt:
            best, goes_right[:], surplus = gain, ~np.uint64(0), 0
            for own in order[: cut + 1]:
                goes_right[own >> np.uint64(6)] ^= np.uint64(1) << (own & np.uint64(63))
            for node, slot in enumerate(slots):
                for channel in range(channels):
                    sides[node, 0, channel] = left = _sum_of(pool[slot, at], channel, order[: cut + 1])
                    sides[node, 1, channel] = left + _sum_of(pool[slot, at], channel, order[cut + 1 :])
                surplus += 2 * _rows(sides[node, 0, -1], rules) - _rows(sides[node, 1, -1], rules)
    if surplus > 0 and not (missing or is_category):  # with none to learn from, missing values follow most rows
        goes_right[-1] &= ~np.uint64(0) >> np.uint64(1)
    found.gain[group, at] = best
