"""Fetches a tile's bytes from a lookup table whose rows were binned earlier."""

import math
from typing import Any

import numpy as np

from hedgerow.kernels.byte_transposes import PIECE, gather_slices
from hedgerow.kernels.jit import CACHE_LINE, aligned_zeros, inline, on_demand, record
from hedgerow.kernels.lanes import all_same, constant, fill, load, pointer, prefetch, store
from hedgerow.kernels.table_lookup import REGISTER_BYTES

# Where a search's byte lies for a lookup's first row, the step to the next row's, and how many bytes a row has from
# there on. The address is 0 for no lookup.
BINNED = record("address", "stride", "count")
LANES = constant(REGISTER_BYTES)
ROWS_AHEAD = 64
MOST_PADDING = 0.25  # of a row of a binned lookup


def room_for_paths(rows: int, searches: int) -> np.ndarray:
    """Return `(rows, at least searches)` bytes. If it wastes little, a row is padded to span the fewest cache lines."""
    power_of_two = 1 << max(searches - 1, 0).bit_length()
    whole_lines = math.ceil(searches / CACHE_LINE) * CACHE_LINE
    padded = min(power_of_two, whole_lines)
    width = padded if padded - searches <= MOST_PADDING * padded else searches
    room = aligned_zeros(rows * width + PIECE, np.uint8)  # a gather reads past the bytes that it wants
    return room[:-PIECE].reshape(rows, width)


@inline
def _prefetch_rows(binned: Any, index: Any, first: int, last: int, count: int) -> None:
    for row in range(first, last):
        address = binned.address + np.int64(index[row]) * binned.stride
        prefetch(address)
        prefetch(address + count - 1)


@on_demand
def gather(binned: Any, index: Any, rows: int, spare_index: np.ndarray, gathered: np.ndarray) -> None:
    """Fetch each row's byte with those after it, which are the next searches', since scattered loads are slow.

    `gathered` is filled as `(searches, rows)`, as far as it or the lookup's searches go.
    """
    count = min(binned.count, len(gathered))
    stride = gathered.shape[1]
    # Whole registers of rows are fetched, so the last one is filled up.
    for row in range(rows):
        spare_index[row] = index[row]
    for row in range(rows, rows + -rows % len(LANES)):
        spare_index[row] = index[rows - 1]

    for first in range(0, rows, len(LANES)):
        lookup_rows = load(spare_index, first, LANES)
        if all_same(lookup_rows, fill(lookup_rows, index[first])):
            shared = pointer(binned.address + np.int64(index[first]) * binned.stride, np.uint8)
            for byte in range(count):
                store(gathered, byte * stride + first, fill(load(gathered, 0, LANES), shared[byte]))
        else:
            _prefetch_rows(binned, index, first + ROWS_AHEAD, min(first + ROWS_AHEAD + len(LANES), rows), count)
            for byte in range(0, count, PIECE):
                table = pointer(binned.address + byte, np.uint8)
                target = pointer(gathered.ctypes.data + byte * stride, np.uint8)
                gather_slices(table, binned.stride, spare_index, first, target, stride)
