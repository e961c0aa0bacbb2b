"""Adds leaf values with a load for each row, where a table is too large for this CPU's permutes."""

from typing import Any

import numpy as np

from hedgerow.kernels.jit import inline, on_demand
from hedgerow.kernels.lanes import opaque, pointer, prefetch, size_in_bytes


@inline
def _add_two(totals: Any, table: Any, word: int, bits: int) -> Any:
    """Add the leaves of the two lowest numbers in a word, and return the totals and the rest of the word."""
    low = np.uint64((1 << bits) - 1)
    first = table[word & low]
    second = table[(word >> np.uint64(bits)) & low]
    # x86 reads a register's two lowest bytes in one instruction each, but LLVM would take three to reach the others.
    rest = opaque(word >> np.uint64(2 * bits))
    return (totals[0] + first, totals[1] + second), rest


@on_demand
def add_by_loads(
    dtype: Any, tables: int, width: int, windows: int, number_type: Any, reached: int, stride: int, sums: Any, rows: int
) -> None:
    """Add the leaves of some windows, in order, to the sums. Tables of `width` lie end to end from address `tables`.

    Leaf numbers of one byte or two lie from address `reached`, each window's `stride` bytes after the last one's.
    Eight rows go together, so that an addition seldom waits for the one before it. Loads are what is scarce, so one
    fetches several leaf numbers.
    """
    number_bytes = size_in_bytes(pointer(reached, number_type))
    bits = 8 * number_bytes
    table_bytes = width * size_in_bytes(sums)
    # The next range's tables are fetched meanwhile, unless so few rows would leave most of their lines unread.
    next_line = tables + windows * table_bytes
    lines_a_turn = -(-windows * table_bytes // (8 * rows)) if width <= 2 * rows else 0
    for row in range(0, rows, 8):
        for _ in range(lines_a_turn):
            prefetch(next_line)
            next_line += 64
        a = sums[row], sums[row + 1]
        b = sums[row + 2], sums[row + 3]
        c = sums[row + 4], sums[row + 5]
        d = sums[row + 6], sums[row + 7]
        for window in range(windows):
            table = pointer(tables + window * table_bytes, dtype)
            words = pointer(reached + window * stride + row * number_bytes, np.uint64)
            a, word = _add_two(a, table, words[0], bits)
            b, word = _add_two(b, table, word, bits)
            c, word = _add_two(c, table, word if bits == 8 else words[1], bits)
            d, word = _add_two(d, table, word, bits)
        sums[row], sums[row + 1] = a
        sums[row + 2], sums[row + 3] = b
        sums[row + 4], sums[row + 5] = c
        sums[row + 6], sums[row + 7] = d
