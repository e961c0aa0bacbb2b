"""The later stages of a tile: from the conditions' masks to each row's leaf, and from leaves to sums."""

from typing import Any

import numpy as np

from hedgerow.engines.bitslice.lower_trees import WIDTHS, Routes
from hedgerow.engines.bitslice.masks import LARGE, MEDIUM, NO_ROWS, PLANES, SMALL, planes_to_bytes, run_steps_of
from hedgerow.engines.bitslice.run_loads import add_by_loads
from hedgerow.engines.bitslice.workspace import PADDING, Workspace
from hedgerow.kernels.jit import inline, on_demand, subkernel
from hedgerow.kernels.lanes import add_floats, constant, differ, load, pointer, size_in_bytes, store
from hedgerow.kernels.table_lookup import (
    REGISTER_BYTES,
    from_sliced_order,
    lookup_sliced,
    to_sliced_order,
    widest_sliced,
)

LANES = REGISTER_BYTES
NARROW, MIDDLING, WIDE = map(constant, WIDTHS)
WIDEST_FLOAT32 = widest_sliced(32)
WIDEST_FLOAT64 = widest_sliced(64)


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
def _route(tile: Any, routes: Routes, first: int, last: int, masks: np.ndarray, reached: np.ndarray) -> None:
    words = len(tile)
    for number in range(first, last):
        window = routes.windows[number]
        run_steps_of(tile, masks, routes.steps, window.first_step, window.last_step)
        fences_to_planes(tile, masks, window.fences, window.leaves, 8)
        planes_to_bytes(masks, words, routes.planes[number], reached, (number - first) * (64 * words + PADDING))


@on_demand
def _route_deep(routes: Routes, first: int, last: int, words: int, space: Workspace) -> None:
    size = 64 * words
    low = space.binning.row_bytes  # binning is over, so its buffers are free
    high = space.binning.gathered
    for number in range(first, last):
        planes_to_bytes(space.masks, words, routes.planes[number], low, 0)
        planes_to_bytes(space.masks, words, routes.planes[number, 8:], high, 0)
        leaves = pointer(space.reached.ctypes.data + (number - first) * (2 * size + PADDING), np.uint16)
        for row in range(size):
            leaves[row] = low[row] | high[row] << 8


@inline
def route(routes: Routes, width: int, first: int, last: int, words: int, space: Workspace) -> None:
    """Fill `space.reached` with each row's leaf number in windows `first` to `last - 1`, whose tables have `width`."""
    if width > len(WIDE):
        _route_deep(routes, first, last, words, space)
    elif words == len(SMALL):
        _route(SMALL, routes, first, last, space.masks, space.reached)
    elif words == len(MEDIUM):
        _route(MEDIUM, routes, first, last, space.masks, space.reached)
    else:
        _route(LARGE, routes, first, last, space.masks, space.reached)


@on_demand
def _add(width: Any, tables: Any, windows: int, reached: np.ndarray, stride: int, sums: Any, rows: int) -> None:
    for first in range(0, rows, LANES):
        total = to_sliced_order(load(sums, first, LANES), width)
        for window in range(windows):
            values = lookup_sliced(tables, window * len(width), width, reached, window * stride + first)
            total = add_floats(total, values)
        store(sums, first, from_sliced_order(total, width))


@inline
def add_leaves(
    dtype: Any, width: int, table: int, windows: int, reached: np.ndarray, tile_rows: int, address: int, rows: int
) -> None:
    """Add a range's leaf values to the sums at `address`, in tree order, as the trainer does."""
    tables = pointer(table, dtype)
    sums = pointer(address, dtype)
    itemsize = size_in_bytes(sums)
    widest_permuted = WIDEST_FLOAT32 if itemsize == 4 else WIDEST_FLOAT64
    stride = tile_rows + PADDING
    if width > len(WIDE):
        pairs_of_bytes = pointer(reached.ctypes.data, np.uint64)
        add_by_loads(dtype, table, width * itemsize, windows, pairs_of_bytes, (tile_rows + stride) // 8, address, rows)
    elif width > widest_permuted:
        single_bytes = pointer(reached.ctypes.data, np.uint32)
        add_by_loads(dtype, table, width * itemsize, windows, single_bytes, stride // 4, address, rows)
    elif width == len(NARROW):
        _add(NARROW, tables, windows, reached, stride, sums, rows)
    elif width == len(MIDDLING):
        _add(MIDDLING, tables, windows, reached, stride, sums, rows)
    else:
        _add(WIDE, tables, windows, reached, stride, sums, rows)
