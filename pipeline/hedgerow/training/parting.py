"""Parts a node's rows into those that go left and those that go right, eight at a time, and keeping their order.

Rows are given as 16-bit positions. First their bins are gathered, and then vector instructions do the rest. The loops
take whole steps and so run past the end, for which every array needs `PADDING`, and padding must hold valid positions.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from hedgerow.kernels.float_lanes import word_of
from hedgerow.kernels.jit import CACHE_LINE, inline, subkernel
from hedgerow.kernels.lanes import I32, WORD_BITS, both, equal, fill, load, pointer, prefetch, shift_down, store
from hedgerow.kernels.table_lookup import lookup
from hedgerow.training.histograms import BINS
from hedgerow.training.pages import TWO_BYTES, bin_in_page

PADDING = WORD_BITS


class ChunkBins(NamedTuple):
    """Where some rows' bins lie: at `address + row * row_step + column * column_step`."""

    address: np.int64
    row_step: int
    column_step: int


class Upcoming(NamedTuple):
    """Memory that will soon be wanted. So many of its bytes are fetched for each row that is dealt with."""

    address: int
    bytes_a_row: int


def _picks_of(chosen: int) -> list[int]:
    """Lists the bytes of eight 16-bit lanes, starting with those of the lanes whose bits are set."""
    return sorted(range(16), key=lambda byte: not chosen >> (byte // 2) & 1)


_PICKS = np.array([_picks_of(chosen) for chosen in range(256)], np.uint8)
_BIT_VALUES = np.resize(1 << np.arange(8), PADDING).astype(np.uint8)


@intrinsic
def _picked(_: Any, lanes: Any, picks: Any) -> Any:
    """Gives the bytes of the lanes in the order of `picks`. LLVM makes a byte shuffle of it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = builder.bitcast(args[0], args[1].type)
        result = ir.Constant(source.type, None)
        for byte in range(picks.count):
            pick = builder.extract_element(args[1], I32(byte))
            result = builder.insert_element(result, builder.extract_element(source, pick), I32(byte))
        return builder.bitcast(result, args[0].type)

    return lanes(lanes, picks), emit


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@inline
def _fetch_for_eight(upcoming: Upcoming, first: int) -> None:
    address = upcoming.address + first * upcoming.bytes_a_row
    prefetch(address)
    prefetch(address + 4 * upcoming.bytes_a_row)
    if 4 * upcoming.bytes_a_row > CACHE_LINE:
        prefetch(address + 2 * upcoming.bytes_a_row)
        prefetch(address + 6 * upcoming.bytes_a_row)


@subkernel
def gather(bins: ChunkBins, home: Any, positions: np.ndarray, upcoming: Upcoming, row_bins: np.ndarray) -> None:
    """Fills `row_bins` with the bins of the rows at these positions, for the feature that has this `pages.HOME`."""
    page = home.page
    is_page = home.mask == TWO_BYTES
    column = pointer(bins.address + home.column * bins.column_step, np.uint8)
    rows = pointer(positions.ctypes.data, np.uint16)
    found = pointer(row_bins.ctypes.data, np.uint8)
    for first in range(0, len(positions), 8):
        _fetch_for_eight(upcoming, first)
        if is_page:
            for number in range(8):
                byte = rows[first + number] * bins.row_step
                found[first + number] = bin_in_page(column[byte] + BINS * column[byte + bins.column_step], page)
        else:
            for number in range(8):
                found[first + number] = column[rows[first + number] * bins.row_step]


@inline
def _going_left(row_bins: np.ndarray, first: int, goes_right: Any) -> int:
    """Gives a bit for each of 64 rows, the lowest for the first."""
    bins = load(row_bins, first, WORD_BITS)
    set_bytes = lookup(goes_right, 0, 32, shift_down(bins, fill(bins, 3)))
    bits = lookup(_BIT_VALUES, 0, 16, both(bins, fill(bins, 7)))
    return word_of(equal(both(set_bytes, bits), fill(bins, 0)))


@inline
def _store_chosen(target: np.ndarray, end: int, eight: Any, chosen: int) -> int:
    """Stores from `end` on the lanes whose bits are set, and then junk. Gives the new end."""
    store(target, end, _picked(eight, load(_PICKS, 16 * chosen, 16)))
    return end + _count_bits(chosen)


@inline
def part(positions: np.ndarray, row_bins: np.ndarray, goes_right: Any, upcoming: Upcoming, rights: np.ndarray) -> int:
    """Brings forward the positions that go left, and says how many they are.

    `goes_right` points at 32 bytes with a bit for each bin, and 32 more may be read. `rights` is working memory.
    """
    count = len(positions)
    beyond = load(positions, count, 16)  # which junk will overwrite
    left_end = 0
    right_end = 0
    for first in range(0, count, WORD_BITS):
        lefts = _going_left(row_bins, first, goes_right)
        if count - first < WORD_BITS:
            lefts &= (1 << (count - first)) - 1
        for step in range(0, WORD_BITS, 8):
            _fetch_for_eight(upcoming, first + step)
            eight = load(positions, first + step, 8)
            left_end = _store_chosen(positions, left_end, eight, lefts >> step & 0xFF)
            right_end = _store_chosen(rights, right_end, eight, ~lefts >> step & 0xFF)
    for first in range(0, count - left_end, 16):
        store(positions, left_end + first, load(rights, first, 16))
    store(positions, count, beyond)
    return left_end
