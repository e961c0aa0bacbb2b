"""Works out what a node gains from each cut in an ordering of a feature's bins.

Below, `sums` is one feature's histogram for one node, `(bins, channels)`, and `order` is an ordering of its bins.
"""

from typing import Any

import numpy as np

from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import pointer, prefetch
from hedgerow.training.histograms import unpack_rows
from hedgerow.training.split_rules import Rules

NOISE = 1e-13  # of a node's score: a smaller gain is rounding


@inline
def _as_float(number: int) -> float:
    """Gives just what `float` does, by steps for which AVX2 has vector instructions.

    Each half of the number is set into the lowest bits of a large power of two, and those powers are taken off again.
    """
    bits = np.uint64(number)
    low = np.uint64(bits & np.uint64(0xFFFFFFFF) | np.uint64(0x43300000_00000000)).view(np.float64)
    high = np.uint64(bits >> np.uint64(32) ^ np.uint64(0x45300000_80000000)).view(np.float64)
    return high - (2.0**84 + 2.0**63 + 2.0**52) + low


@inline
def _accumulate(
    sums: np.ndarray, channel: int, order: np.ndarray, running: np.ndarray, running_last: np.ndarray
) -> None:
    """Fills in the running totals along the order, of one channel and of the last."""
    channels = sums.shape[1]
    values = pointer(sums.ctypes.data + 8 * channel, np.int64)
    last_values = pointer(sums.ctypes.data + 8 * (channels - 1), np.int64)
    total = 0
    last_total = 0
    next_feature = sums.ctypes.data + sums.size * 8  # whose histogram is fetched meanwhile
    for position in range(len(order)):
        prefetch(next_feature + 16 * position)
        offset = np.int64(order[position]) * channels
        total += values[offset]
        last_total += last_values[offset]
        running[position] = total
        running_last[position] = last_total


@inline
def _cuts_with_fewer(rows: int, running_last: np.ndarray, count_bits: int) -> int:
    """Counts the cuts that leave fewer than so many rows on their left, by a binary search."""
    below = 0
    remaining = len(running_last)
    while remaining > 1:
        half = remaining // 2
        below += half if unpack_rows(running_last[np.uint64(below + half - 1)], count_bits) < rows else 0
        remaining -= half
    return below


@subkernel
def add_gains(sums: np.ndarray, order: np.ndarray, rules: Rules, l2: float, scratch: Any) -> None:
    """Adds to the `gains` of a `SCRATCH` what one node gains from the cut after each position in the order.

    The loops over cuts are kept simple, with `&` in place of `and`, so that they become vector instructions.
    """
    gains = scratch.gains
    left_squares = scratch.left_squares
    right_squares = scratch.right_squares
    running = scratch.running
    running_last = scratch.running_last[: len(order)]
    end = len(order) - 1
    _accumulate(sums, 0, order, running, running_last)
    # In a small node, most cuts leave too few rows on one side. The others are taken in whole vectors.
    most_rows = unpack_rows(running_last[end], rules.count_bits) - rules.min_rows
    first_cut = _cuts_with_fewer(rules.min_rows, running_last, rules.count_bits) // 4 * 4
    last_cut = (_cuts_with_fewer(most_rows + 1, running_last, rules.count_bits) + 3) // 4 * 4

    squared_totals = 0.0
    for channel in range(sums.shape[1] - 1):
        if channel > 0:  # the first was needed above
            _accumulate(sums, channel, order, running, running_last)
        total = float(running[end])
        squared_totals += total * total
        for cut in range(np.uint64(first_cut), np.uint64(last_cut)):
            left = _as_float(running[cut])
            right = total - left
            left_squares[cut] = left * left + left_squares[cut] if channel else left * left
            right_squares[cut] = right * right + right_squares[cut] if channel else right * right

    count_bits = np.uint64(rules.count_bits)
    weight = float(running_last[end] >> rules.count_bits)
    unsplit = squared_totals / (weight + l2)
    for cut in range(np.uint64(first_cut), np.uint64(last_cut)):
        left_rows = unpack_rows(scratch.running_last[cut], rules.count_bits)
        left_weight = _as_float(np.uint64(scratch.running_last[cut]) >> count_bits)
        left_divisor = left_weight + l2
        right_divisor = weight - left_weight + l2
        # Each side's square over its divisor, with one division in place of two.
        split = (left_squares[cut] * right_divisor + right_squares[cut] * left_divisor) / (left_divisor * right_divisor)
        gain = split - unsplit
        has_rows = (left_rows >= rules.min_rows) & (left_rows <= most_rows)
        has_weight = (left_weight > 0) & (left_weight < weight)
        gains[cut] += gain if has_rows & has_weight & (gain > NOISE * unsplit) else 0.0


@inline
def greatest_gain(gains: np.ndarray, cuts: int) -> float:
    """Gives the greatest of the first gains, or 0."""
    # None is negative, so their bits are in the same order, and the greatest of integers is found with vectors.
    gain_bits = pointer(gains.ctypes.data, np.int64)
    greatest = 0
    for cut in range(cuts):
        greatest = max(greatest, gain_bits[cut])
    return np.int64(greatest).view(np.float64)


@inline
def cut_with(gain: float, gains: np.ndarray, cuts: int) -> int:
    """Finds the first cut with this gain. Where empty bins make the next ones alike, it takes the middle one."""
    first = 0
    while gains[first] != gain:
        first += 1
    last = first
    while last + 1 < cuts and gains[last + 1] == gain:
        last += 1
    return (first + last) // 2
