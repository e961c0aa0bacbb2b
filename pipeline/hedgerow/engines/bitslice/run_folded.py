"""The later stages of a tile for one owner's folded trees: routes to leaves, and sums."""

from typing import Any

import numpy as np

from hedgerow.engines.bitslice.fold import MIDDLING, NARROW, ONE_LEAF, TINY, WIDE, Folded
from hedgerow.engines.bitslice.grid_layout import UNWANTED
from hedgerow.engines.bitslice.masks import LARGE, MEDIUM, SMALL, four_planes_to_bytes, planes_to_bytes, run_steps
from hedgerow.engines.bitslice.run_trees import LANES, fences_to_planes
from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import add_lanes, as_float32, fill, load, pointer, store
from hedgerow.kernels.table_lookup import from_sliced_order, lookup_sliced_as, to_sliced_order


@subkernel
def _route(tile: Any, folded: Folded, first: int, last: int, masks: np.ndarray, reached: np.ndarray) -> None:
    words = len(tile)
    for number in range(first, last):
        window = folded.windows[number]
        if window.width == ONE_LEAF:
            continue
        run_steps(tile, masks, folded.steps, window.first_step, window.last_step)
        start = (number - first) * 64 * words
        if window.width == len(TINY):
            fences_to_planes(tile, masks, window.fences, window.leaves, 4)
            four_planes_to_bytes(masks, words, folded.planes[number], reached, start)
        else:
            fences_to_planes(tile, masks, window.fences, window.leaves, 8)
            planes_to_bytes(masks, words, folded.planes[number], reached, start)


@inline
def route_folded(folded: Folded, first: int, last: int, words: int, masks: np.ndarray, reached: np.ndarray) -> None:
    """Fill `reached`, read as `(windows, tile rows)`, with each row's leaf number in windows `first` to `last - 1`."""
    if words == len(SMALL):
        _route(SMALL, folded, first, last, masks, reached)
    elif words == len(MEDIUM):
        _route(MEDIUM, folded, first, last, masks, reached)
    else:
        _route(LARGE, folded, first, last, masks, reached)


@inline
def _add(width: Any, table: Any, reached: np.ndarray, first: int, sums: Any, rows: int) -> None:
    for row in range(0, rows, LANES):
        values = lookup_sliced_as(table, width, reached, first + row, TINY)
        store(sums, row, add_lanes(load(sums, row, LANES), values))


@subkernel
def add_folded(
    dtype: Any, windows: np.ndarray, tables: int, output: int, reached: np.ndarray, tile_rows: int, sums: Any, rows: int
) -> None:
    """Add one output of the windows, whose tables are from the address `tables` on, to sums from `take_sums`."""
    for number, window in enumerate(windows):
        table = pointer(tables + window.table + output * window.table_bytes, dtype)
        first = number * tile_rows
        if window.width == len(TINY):
            _add(TINY, table, reached, first, sums, rows)
        elif window.width == len(NARROW):
            _add(NARROW, table, reached, first, sums, rows)
        elif window.width == len(MIDDLING):
            _add(MIDDLING, table, reached, first, sums, rows)
        elif window.width == len(WIDE):
            _add(WIDE, table, reached, first, sums, rows)
        else:
            value = fill(load(sums, 0, LANES), table[0])
            for row in range(0, rows, LANES):
                store(sums, row, add_lanes(load(sums, row, LANES), value))


@subkernel
def add_whole_sums(whole_sums: Any, sums: Any, rows: int) -> None:
    """Add integers to float32 sums. Each is in the order in which `add_folded` keeps that type."""
    for row in range(0, rows, LANES):
        in_order = as_float32(from_sliced_order(load(whole_sums, row, LANES), TINY))
        store(sums, row, add_lanes(load(sums, row, LANES), to_sliced_order(in_order, TINY)))


@subkernel
def take_sums(source: Any, places: np.ndarray, sums: Any) -> None:
    """Copy a tile's running sums from their places in `source`, in the order in which `add_folded` needs them."""
    for row, place in enumerate(places):
        sums[row] = source[max(place, 0)]
    for row in range(0, len(places), LANES):
        store(sums, row, to_sliced_order(load(sums, row, LANES), TINY))


@subkernel
def return_sums(sums: Any, places: np.ndarray, target: Any) -> None:
    """Undo `take_sums`, for the wanted cells."""
    for row in range(0, len(places), LANES):
        store(sums, row, from_sliced_order(load(sums, row, LANES), TINY))
    for row, place in enumerate(places):
        if place != UNWANTED:
            target[place] = sums[row]
