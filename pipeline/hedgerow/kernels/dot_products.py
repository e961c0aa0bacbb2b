"""Dot products of vectors that lie end to end in one array, summed in float64 in index order.

Each sum is serial, so four pairs of vectors are taken together, with one pair's sum in each lane.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from hedgerow.kernels.float_lanes import widened
from hedgerow.kernels.jit import inline, kernel
from hedgerow.kernels.lanes import Lanes, load, prefetch, shuffle, size_in_bytes, store

PAIRS = 4
PREFETCH_PAIRS = 16  # how far ahead to ask for vectors, which may lie anywhere in a large table
NEARBY_ELEMENTS = 1024
_SUMS = Lanes(types.float64, PAIRS)


class Operand(NamedTuple):
    """One side of each pair. Pair `i` has the `lengths[rows[i]]` elements from `starts[rows[i]]` on."""

    elements: np.ndarray  # float32 or float64
    starts: np.ndarray
    lengths: np.ndarray  # -1 for a null vector
    rows: np.ndarray


@intrinsic
def _zeros(_: Any) -> Any:
    """Return a sum of 0 for each of four pairs."""
    return _SUMS(), lambda context, builder, signature, args: context.get_value_type(_SUMS)(None)


@intrinsic
def _transposed(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return four vectors, of which the first has the first lane of each of these, and so on."""
    result = types.UniTuple(_SUMS, PAIRS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = []
        for half in [0, 1, 4, 5], [2, 3, 6, 7]:
            a_and_c = shuffle(builder, args[0], args[2], half)
            b_and_d = shuffle(builder, args[1], args[3], half)
            columns += [shuffle(builder, a_and_c, b_and_d, order) for order in ([0, 4, 2, 6], [1, 5, 3, 7])]
        return context.make_tuple(builder, result, columns)

    return result(a, b, c, d), emit


@inline
def _start(side: Operand, pair: int) -> int:
    return side.starts[np.uintp(side.rows[np.uintp(pair)])]  # unsigned, so that numba tests for no negative index


@inline
def _length(side: Operand, pair: int) -> int:
    return side.lengths[np.uintp(side.rows[np.uintp(pair)])]


@inline
def _prefetch_four(side: Operand, first: int) -> None:
    """Ask for the start of four pairs' vectors, unless they lie together, which the CPU foresees by itself."""
    if 0 <= _start(side, first + PAIRS - 1) - _start(side, first) < NEARBY_ELEMENTS:
        return
    for step in range(PAIRS):
        address = np.intp(side.elements.ctypes.data) + _start(side, first + step) * size_in_bytes(side.elements)
        prefetch(address)
        prefetch(address + 64)


@inline
def _four_products(a: Operand, b: Operand, pair: int, position: int) -> Any:
    a_four = load(a.elements, _start(a, pair) + position, 4)
    b_four = load(b.elements, _start(b, pair) + position, 4)
    return widened(a_four) * widened(b_four)


@inline
def _sum_four_pairs(a: Operand, b: Operand, first: int, count: int) -> Any:
    """Return the sums of the first `count` products, a multiple of four, of each of the pairs from `first` on."""
    sums = _zeros()
    for position in range(0, count, 4):
        products = _transposed(
            _four_products(a, b, first, position),
            _four_products(a, b, first + 1, position),
            _four_products(a, b, first + 2, position),
            _four_products(a, b, first + 3, position),
        )
        sums = sums + products[0]
        sums = sums + products[1]
        sums = sums + products[2]
        sums = sums + products[3]
    return sums


@inline
def _shared_length(a: Operand, b: Operand, first: int) -> int:
    """Return the length that all the vectors of four pairs have, or -1 if they differ or are null."""
    length = _length(a, first)
    differences = 0
    for step in range(PAIRS):
        differences |= (_length(a, first + step) ^ length) | (_length(b, first + step) ^ length)
    return -1 if differences else length


@kernel
def dot_products(a: Operand, b: Operand, out: np.ndarray) -> int:
    """Write each pair's product, or NaN if a vector is null. Return the first pair of unequal lengths, or else -1."""
    for first in range(0, len(out), PAIRS):
        if first + PREFETCH_PAIRS + PAIRS <= len(out):
            _prefetch_four(a, first + PREFETCH_PAIRS)
            _prefetch_four(b, first + PREFETCH_PAIRS)

        shared_length = _shared_length(a, b, first) if first + PAIRS <= len(out) else -1
        done = max(shared_length, 0) & ~3
        if done:
            store(out, first, _sum_four_pairs(a, b, first, done))
            if done == shared_length:
                continue

        for pair in range(first, min(first + PAIRS, len(out))):
            length = _length(a, pair)
            if length < 0 or _length(b, pair) < 0:
                out[pair] = np.nan
                continue
            if length != _length(b, pair):
                return pair
            total = out[pair] if done else 0.0
            a_start = _start(a, pair)
            b_start = _start(b, pair)
            for position in range(done, length):
                total += np.float64(a.elements[a_start + position]) * np.float64(b.elements[b_start + position])
            out[pair] = total
    return -1


@kernel
def any_null(validity: np.ndarray, first_bits: np.ndarray, lengths: np.ndarray) -> bool:
    """Return whether any vector has a null element, which is a clear bit in an Arrow bitmap."""
    for vector in range(len(lengths)):
        bit = first_bits[vector]
        end = bit + lengths[vector]
        while bit < end:
            count = min(8 - (bit & 7), end - bit)
            wanted = ((1 << count) - 1) << (bit & 7)
            if validity[bit >> 3] & wanted != wanted:
                return True
            bit += count
    return False
