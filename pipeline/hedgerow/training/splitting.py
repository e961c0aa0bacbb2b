"""Finds each feature's best split in the histograms of a *group*: one node, or a symmetric tree's whole level.

Every split is a cut in an ordering of the bins. A number's bins are tried with the missing one last, and then first.
A category's are ordered by their mean gradient, among whose cuts is the best of all subsets.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.engines.binning import MISSING
from hedgerow.engines.jit import inline, record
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
    """A row for each thread."""

    order: np.ndarray
    keys: np.ndarray
    gains: np.ndarray
    by_bin: np.ndarray
    running: np.ndarray

    @classmethod
    def of(cls, threads: int, channels: int) -> "Scratch":
        order, running = np.zeros((threads, BINS), np.uint64), np.zeros((threads, channels + 16), np.int64)
        return cls(order, np.zeros((threads, BINS)), np.zeros((threads, BINS)), np.zeros((threads, BINS, 3)), running)


@inline
def _rows(channel: int, rules: Rules) -> int:
    return channel & (1 << rules.count_bits) - 1


@inline
def _add_gains(
    channels: int,
    sums: np.ndarray,
    total: np.ndarray,
    order: np.ndarray,
    rules: Rules,
    l2: float,
    left: Any,
    gains: Any,
) -> None:
    """One node's, for the cut after each place in the order."""
    last, whole = channels - 1, 0.0
    rows, weight = _rows(total[last], rules), total[last] >> rules.count_bits
    for channel in range(channels):
        left[channel] = 0
        whole += float(total[channel]) ** 2 / (weight + l2) if channel < last else 0
    for at in range(len(order) - 1):
        for channel in range(channels):
            left[channel] += sums[order[at], channel]
        left_rows, left_weight = _rows(left[last], rules), left[last] >> rules.count_bits
        if rows - left_rows < rules.min_rows:
            break
        if left_rows >= rules.min_rows and 0 < left_weight < weight:
            on_left = on_right = 0.0
            for channel in range(last):
                on_left += float(left[channel]) ** 2
                on_right += float(total[channel] - left[channel]) ** 2
            gain = on_left / (left_weight + l2) + on_right / (weight - left_weight + l2) - whole
            gains[at] += gain if gain > NOISE * whole else 0


@inline
def _key_categories(
    pool: np.ndarray,
    slots: np.ndarray,
    totals: np.ndarray,
    bins: int,
    channel: int,
    rules: Rules,
    by_bin: Any,
    keys: Any,
) -> None:
    """By how far each one's gradients lie above the mean of their nodes."""
    by_bin[:] = 0
    for node, slot in enumerate(slots):
        mean = totals[node, channel] / max(1, totals[node, -1] >> rules.count_bits)
        for at in range(bins + 1):
            own = at if at < bins else MISSING
            weight = pool[slot, own, -1] >> rules.count_bits
            by_bin[own, 0] += pool[slot, own, channel] - mean * weight
            by_bin[own, 1] += weight
            by_bin[own, 2] += _rows(pool[slot, own, -1], rules)
    for own in range(bins):
        if by_bin[own, 2] < rules.rare_rows:
            by_bin[MISSING, 0] += by_bin[own, 0]
            by_bin[MISSING, 1] += by_bin[own, 1]
    for own in range(BINS):
        like = own if by_bin[own, 2] >= rules.rare_rows else MISSING
        keys[own] = by_bin[like, 0] / max(1.0, by_bin[like, 1] + rules.smoothing)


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
def _sum_bins(channels: int, sums: np.ndarray, bins: int, unless: np.ndarray, result: np.ndarray) -> None:
    for channel in range(channels):
        total = 0
        for at in range(bins + 1):
            own = np.uint64(at if at < bins else MISSING)
            total += 0 if unless[own >> np.uint64(6)] >> (own & np.uint64(63)) & np.uint64(1) else sums[own, channel]
        result[channel] = total


@inline
def _search(
    channels: int, pool: Any, slots: Any, feature: Any, rules: Rules, scratch: Any, goes_right: Any, sides: Any
) -> float:
    """`pool` is one feature's `(slots, bins, channels)`."""
    (all_order, keys, gains, by_bin, running), bins = scratch, feature.bins
    order, best, missing = all_order[: bins + 1], 0.0, 0
    goes_right[:] = 0
    for node, slot in enumerate(slots):
        _sum_bins(channels, pool[slot], bins, goes_right, sides[node, 1])
        missing += _rows(pool[slot, MISSING, -1], rules)
    l2 = rules.l2 + rules.smoothing * feature.is_category
    for attempt in range((channels - 1 if channels > 3 else 1) if feature.is_category else 1 + (missing > 0)):
        for at in range(bins):
            order[at], keys[at] = at, at
        order[bins], keys[MISSING] = MISSING, MISSING
        if feature.is_category:
            _key_categories(pool, slots, sides[:, 1], bins, attempt, rules, by_bin, keys)
            _sort(order, keys)
        elif attempt:
            for at in range(bins):
                order[at + 1] = at
            order[0], keys[MISSING] = MISSING, 0  # missing values alone on one side were the first attempt's last cut
        gains[:] = 0
        for node, slot in enumerate(slots):
            _add_gains(channels, pool[slot], sides[node, 1], order, rules, l2, running, gains)
        gain, cut = _best_cut(order, keys, gains)
        if gain > best:
            best, goes_right[:] = gain, ~np.uint64(0)
            for own in order[: cut + 1]:
                goes_right[own >> np.uint64(6)] ^= np.uint64(1) << (own & np.uint64(63))
    surplus = 0
    for node, slot in enumerate(slots):
        _sum_bins(channels, pool[slot], bins, goes_right, sides[node, 0])
        surplus += 2 * _rows(sides[node, 0, -1], rules) - _rows(sides[node, 1, -1], rules)
    if surplus > 0 and not (missing or feature.is_category):  # with none to learn from, they follow most rows
        goes_right[3] &= ~np.uint64(0) >> np.uint64(1)
    return best


@threaded
def search(
    task: int,
    thread: int,
    pool: np.ndarray,
    slots: np.ndarray,
    features: np.ndarray,
    rules: Rules,
    scratch: Scratch,
    found: Found,
) -> None:
    """One feature for one group. `slots` is `(groups, nodes in each)`."""
    (group, at), size = divmod(task, len(features)), slots.shape[1]
    own = (
        scratch.order[thread],
        scratch.keys[thread],
        scratch.gains[thread],
        scratch.by_bin[thread],
        scratch.running[thread],
    )
    arguments = (
        pool[:, at],
        slots[group],
        features[at],
        rules,
        own,
        found.goes_right[group, at],
        found.sides[group * size :, at],
    )
    # The usual number of channels is spelled out, so that the loops over them compile away.
    found.gain[group, at] = _search(2, *arguments) if pool.shape[3] == 2 else _search(pool.shape[3], *arguments)
