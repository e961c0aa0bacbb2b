"""Adds leaf values with a load for each row, where a table is too large for this CPU's permutes."""

from typing import Any

import numpy as np

from hedgerow.kernels.jit import inline, on_demand
from hedgerow.kernels.lanes import pointer, size_in_bytes


@inline
def _add_four(totals: Any, table: Any, words: Any, position: int) -> Any:
    """Add the leaves of the four numbers in one word. Loads are what is scarce, so the numbers share one."""
    bits = np.uint64(2 * size_in_bytes(words))
    low = (np.uint64(1) << bits) - np.uint64(1)
    word = np.uint64(words[position])
    first = table[word & low]
    word >>= bits
    second = table[word & low]
    word >>= bits
    third = table[word & low]
    fourth = table[word >> bits]
    return totals[0] + first, totals[1] + second, totals[2] + third, totals[3] + fourth


@on_demand
def add_by_loads(
    dtype: Any, tables: int, table_bytes: int, windows: int, words: Any, stride: int, address: int, rows: int
) -> None:
    """Add the windows' leaf values, in order, to the sums at `address`.

    Each of the `words` holds four rows' leaf numbers, and a window's start `stride` words after the last one's.
    Eight rows go together, so that an addition seldom waits for the one before it.
    """
    for row in range(0, rows, 8):
        sums = pointer(address + row * size_in_bytes(pointer(0, dtype)), dtype)
        front = sums[0], sums[1], sums[2], sums[3]
        back = sums[4], sums[5], sums[6], sums[7]
        for window in range(windows):
            table = pointer(tables + window * table_bytes, dtype)
            position = window * stride + (row >> 2)
            front = _add_four(front, table, words, position)
            back = _add_four(back, table, words, position + 1)
        sums[0], sums[1], sums[2], sums[3] = front
        sums[4], sums[5], sums[6], sums[7] = back
