"""Puts a feature's bins in the orders whose cuts are tried as splits.

A number's bins are tried with the missing one last, and then first. A category's are ordered by their mean gradient,
among whose cuts is the best of all subsets; those without rows are left out. Each order is an *attempt*.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import WORD_BITS, fill, load, pointer, store
from hedgerow.training.histograms import BINS, sum_of
from hedgerow.training.split_rules import Rules

LARGEST_KEY = (1 << 63) - 1
KEYS_AT_ONCE = 32


@inline
def count_attempts(is_category: int, channels: int, missing_rows: int) -> int:
    """Says how many orderings to try. A category has one for each class of a Gini tree, if there are more than two."""
    if is_category:
        return channels - 1 if channels > 3 else 1
    return 2 if missing_rows > 0 else 1


@subkernel
def arrange(
    attempt: int, pool: Any, features: Any, feature: int, nodes: Any, rules: Rules, scratch: Any
) -> tuple[int, int]:
    """Puts in a `SCRATCH` the order that this attempt tries and, for a category, the key at each position.

    Returns the order's length, and how many categories have keys of their own.
    """
    bins = features[feature].bins
    order = scratch.order[:]
    if features[feature].is_category:
        order = order[: _list_present(pool, feature, nodes, bins, order)]
        keyed = _key_categories(pool, feature, nodes, order, attempt, rules, scratch)
        _sort_categories(order, scratch)
        return len(order), keyed
    is_missing_first = attempt > 0
    places = order[1:] if is_missing_first else order
    for bin_number in range(bins):
        places[bin_number] = bin_number
    order[0 if is_missing_first else bins] = MISSING
    return bins + 1, 0


@inline
def _list_present(pool: np.ndarray, feature: int, nodes: Any, bins: int, order: np.ndarray) -> int:
    """Lists the bins that hold any of the nodes' rows, and then the missing bin. Returns how many that makes."""
    channels = pool.shape[3]
    count = 0
    for first in range(0, bins, WORD_BITS):
        present = np.uint64(0)  # as bits, since stores that wait for each test would be several times as slow
        for node in nodes:
            last_channel = pointer(pool[node.slot, feature, first].ctypes.data + 8 * (channels - 1), np.int64)
            node_bits = np.uint64(0)
            for bit in range(min(WORD_BITS, bins - first) - 1, -1, -1):
                node_bits = node_bits + node_bits + np.uint64(last_channel[bit * channels] != 0)
            present |= node_bits
        while present:
            order[np.uint64(count)] = np.uint64(first) + trailing_zeros(present)
            count += 1
            present &= present - np.uint64(1)
    order[count] = MISSING
    return count + 1


@inline
def _key(mean: float) -> int:
    """Gives an integer that sorts as the float does, and whose lowest byte is free."""
    bits = int(np.float64(mean + 0.0).view(np.int64))  # adding 0 makes -0 into 0
    return (bits if bits >= 0 else bits ^ LARGEST_KEY) & -BINS


@inline
def _key_categories(
    pool: np.ndarray, feature: int, nodes: Any, order: np.ndarray, channel: int, rules: Rules, scratch: Any
) -> int:
    """Gives each bin in the order a key, for how far its gradients lie above the mean of their nodes.

    A category without weight gets the key of the missing bin, which is the last. Returns how many others there are.
    To make the keys all differ, each one's lowest byte is its bin.
    """
    excess = scratch.excess[: len(order)]
    weights = scratch.weights[: len(order)]
    excess[:] = 0
    weights[:] = 0
    for node in nodes:
        sums = pool[node.slot, feature]
        mean = sum_of(sums, channel, order) / max(1, sum_of(sums, sums.shape[1] - 1, order) >> rules.count_bits)
        for position, category in enumerate(order):
            weight = sums[category, -1] >> rules.count_bits
            excess[position] += sums[category, channel] - mean * weight
            weights[position] += weight
    missing_key = _key(excess[-1] / max(1.0, weights[-1] + rules.smoothing))
    keyed = 0
    for position in range(len(order)):
        key = _key(excess[position] / max(1.0, weights[position] + rules.smoothing))
        key = key if weights[position] else missing_key
        scratch.unsorted[position] = key | np.int64(order[position])
        keyed += key != missing_key
    return keyed


@intrinsic
def _raised_where_greater(_: Any, counts: Any, a: Any, b: Any) -> Any:
    """Adds 1 to the count in each lane where the integer `a` is greater than `b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.add(args[0], builder.zext(builder.icmp_signed(">", *args[1:]), args[0].type))

    return counts(counts, counts, counts), emit


@inline
def _sort_categories(order: np.ndarray, scratch: Any) -> None:
    """Sorts the first `unsorted` keys, and parts them into their bins, in `order`, and their `keys` proper.

    Each goes to the place given by how many are less, which takes no branches. That is twice as fast with rough keys,
    of 32 bits, and the few that those misplace are then moved.
    """
    keys = scratch.keys
    rough_keys = scratch.rough_keys
    for position in range(len(order)):
        rough_keys[position] = scratch.unsorted[position] >> 32 & -BINS | position
    for first in range(0, len(order), KEYS_AT_ONCE):
        some_keys = load(rough_keys, first, KEYS_AT_ONCE)
        places = fill(some_keys, np.int32(0))
        for other in rough_keys[: len(order)]:
            places = _raised_where_greater(places, some_keys, fill(some_keys, other))
        store(scratch.places, first, places)
    for position in range(len(order)):
        keys[scratch.places[position]] = scratch.unsorted[position]
    for position in range(1, len(order)):
        earlier = position
        while earlier > 0 and keys[earlier - 1] > keys[earlier]:
            keys[earlier - 1], keys[earlier] = keys[earlier], keys[earlier - 1]
            earlier -= 1
    for position in range(len(order)):
        order[position] = keys[position] & (BINS - 1)
        keys[position] &= -BINS
