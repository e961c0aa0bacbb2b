"""The later stages of a tile: from the conditions' masks to each row's leaf, and from leaves to sums."""

from typing import Any

import numpy as np

from hedgerow.engines.bitslice.lower_trees import WIDTHS, Routes
from hedgerow.engines.bitslice.masks import (
    LARGE,
    MEDIUM,
    NO_ROWS,
    PLANES,
    SMALL,
    four_planes_to_bytes,
    planes_to_bytes,
    run_steps,
    six_planes_to_bytes,
)
from hedgerow.engines.bitslice.run_loads import add_by_loads
from hedgerow.engines.bitslice.workspace import PADDING, Workspace
from hedgerow.forests.trees import LARGEST_WHOLE_LEAF
from hedgerow.kernels.jit import inline, on_demand, subkernel
from hedgerow.kernels.lanes import (
    add_lanes,
    as_float32,
    constant,
    differ,
    load,
    pointer,
    size_in_bytes,
    store,
)
from hedgerow.kernels.permutes import widest_permuted
from hedgerow.kernels.table_lookup import REGISTER_BYTES, from_sliced_order, lookup_sliced, to_sliced_order

LANES = REGISTER_BYTES
NARROW, MIDDLING, WIDE = map(constant, WIDTHS)
WIDEST_FLOAT32 = widest_permuted(32)
WIDEST_FLOAT64 = widest_permuted(64)
WHOLE_LEAVES_IN_16_BITS = 0xFFFF // LARGEST_WHOLE_LEAF


@inline
def fences_to_planes(tile: Any, masks: np.ndarray, fences: int, leaves: int, bits: int) -> None:
    """Put the lowest bits of each row's leaf number in the slots from `PLANES`, given a window's fences."""
    words = len(tile)
    plane = load(masks, NO_ROWS, tile)
    top_bit = bits - 1 if leaves else -1  # a symmetric tree has no fences, and its planes are ready
    # Bit b of a leaf's number flips at every fence that is a multiple of 2**b.
    for bit in range(top_bit, -1, -1):
        fence = 1 << bit
        while fence < leaves:
            plane = differ(plane, load(masks, (fences + fence) * words, tile))
            fence += 2 << bit
        store(masks, (PLANES + bit) * words, plane)


@subkernel
def _route(tile: Any, routes: Routes, width: int, first: int, last: int, space: Workspace) -> None:
    masks = space.masks
    has_six_bits = width <= 1 << 6
    words = len(tile)
    for number in range(first, last):
        window = routes.windows[number]
        run_steps(tile, masks, routes.steps, window.first_step, window.last_step)
        start = (number - first) * (64 * words + PADDING)
        fences_to_planes(tile, masks, window.fences, window.leaves, 6 if has_six_bits else 8)
        if has_six_bits:
            next_planes = routes.planes[min(number + 1, len(routes.planes) - 1)]
            six_planes_to_bytes(masks, words, routes.planes[number], space.reached, start, next_planes)
        else:
            planes_to_bytes(masks, words, routes.planes[number], space.reached, start)


@on_demand
def _route_deep(routes: Routes, width: int, first: int, last: int, words: int, space: Workspace) -> None:
    """Make the low and the high byte of each leaf number apart, and then put them side by side."""
    size = 64 * words
    low = space.binning.row_bytes  # binning is over, so its buffers are free
    high = space.binning.gathered[0]
    for number in range(first, last):
        planes_to_bytes(space.masks, words, routes.planes[number], low, 0)
        if width <= 1 << 12:
            four_planes_to_bytes(space.masks, words, routes.planes[number, 8:], high, 0)
        else:
            planes_to_bytes(space.masks, words, routes.planes[number, 8:], high, 0)
        leaves = pointer(space.reached.ctypes.data + (number - first) * (2 * size + PADDING), np.uint16)
        for row in range(size):
            leaves[row] = low[row] | high[row] << 8


@inline
def route(routes: Routes, width: int, first: int, last: int, words: int, space: Workspace) -> None:
    """Fill `space.reached` with each row's leaf number in windows `first` to `last - 1`, whose tables have `width`."""
    if width > len(WIDE):
        _route_deep(routes, width, first, last, words, space)
    elif words == len(SMALL):
        _route(SMALL, routes, width, first, last, space)
    elif words == len(MEDIUM):
        _route(MEDIUM, routes, width, first, last, space)
    else:
        _route(LARGE, routes, width, first, last, space)


@on_demand
def _add(width: Any, tables: Any, windows: int, reached: np.ndarray, stride: int, sums: Any, rows: int) -> None:
    for first in range(0, rows, LANES):
        total = to_sliced_order(load(sums, first, LANES), width)
        for window in range(windows):
            values = lookup_sliced(tables, window * len(width), width, reached, window * stride + first)
            total = add_lanes(total, values)
        store(sums, first, from_sliced_order(total, width))


@inline
def add_leaves(
    dtype: Any, width: int, table: int, windows: int, reached: np.ndarray, tile_rows: int, address: int, rows: int
) -> None:
    """Add a range's leaf values to the sums at `address`, in tree order, as the trainer does."""
    tables = pointer(table, dtype)
    sums = pointer(address, dtype)
    widest = WIDEST_FLOAT32 if size_in_bytes(sums) == 4 else WIDEST_FLOAT64
    stride = tile_rows + PADDING
    if width > len(WIDE):
        deep_stride = 2 * tile_rows + PADDING
        add_by_loads(dtype, table, width, windows, np.uint16, reached.ctypes.data, deep_stride, sums, rows)
    elif width > widest:
        add_by_loads(dtype, table, width, windows, np.uint8, reached.ctypes.data, stride, sums, rows)
    elif width == len(NARROW):
        _add(NARROW, tables, windows, reached, stride, sums, rows)
    elif width == len(MIDDLING):
        _add(MIDDLING, tables, windows, reached, stride, sums, rows)
    else:
        _add(WIDE, tables, windows, reached, stride, sums, rows)


@on_demand
def _add_whole(width: Any, tables: Any, windows: int, reached: np.ndarray, stride: int, sums: Any, rows: int) -> None:
    for start in range(0, windows, WHOLE_LEAVES_IN_16_BITS):
        for first in range(0, rows, LANES):
            total = lookup_sliced(tables, start * len(width), width, reached, start * stride + first)
            for window in range(start + 1, min(start + WHOLE_LEAVES_IN_16_BITS, windows)):
                values = lookup_sliced(tables, window * len(width), width, reached, window * stride + first)
                total = add_lanes(total, values)
            store(sums, first, add_lanes(load(sums, first, LANES), as_float32(from_sliced_order(total, width))))


@inline
def add_whole_leaves(
    width: int, table: int, windows: int, reached: np.ndarray, tile_rows: int, address: int, rows: int
) -> None:
    """As `add_leaves`, for tables of 16-bit integers and sums of float32. It takes under half as many permutes."""
    tables = pointer(table, np.uint16)
    sums = pointer(address, np.float32)
    stride = tile_rows + PADDING
    if width == len(NARROW):
        _add_whole(NARROW, tables, windows, reached, stride, sums, rows)
    elif width == len(MIDDLING):
        _add_whole(MIDDLING, tables, windows, reached, stride, sums, rows)
    else:
        _add_whole(WIDE, tables, windows, reached, stride, sums, rows)
