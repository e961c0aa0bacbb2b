"""Loops over a grid's tiles: each gets its masks once, and many owners' folded trees pass over it."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.engines.bitslice.fold import Foldable, Folded
from hedgerow.engines.bitslice.grid_layout import UNWANTED
from hedgerow.engines.bitslice.lower_conditions import Conditions
from hedgerow.engines.bitslice.lower_trees import WHOLE_LEAF_BYTES
from hedgerow.engines.bitslice.masks import BLOCK_ROWS, start_tile
from hedgerow.engines.bitslice.run_conditions import mask_sets, mask_thresholds
from hedgerow.engines.bitslice.run_folded import add_folded, add_whole_sums, return_sums, route_folded, take_sums
from hedgerow.engines.bitslice.run_symmetric import TEAM, add_for_team
from hedgerow.engines.bitslice.run_trees import WHOLE_LEAVES_IN_16_BITS
from hedgerow.engines.bitslice.workspace import Workspace
from hedgerow.engines.engine import Blocks
from hedgerow.kernels.jit import inline, kernel, on_demand, subkernel
from hedgerow.kernels.lanes import pointer


class Axis(NamedTuple):
    """The conditions on one axis's features, with the arguments that `mask_thresholds` needs for them."""

    conditions: Conditions
    vectors: np.ndarray
    binned: np.ndarray


class Turn(NamedTuple):
    """The owners that are folded together, and what they are scored against."""

    row_axis: Axis
    pair_axis: Axis
    places: np.ndarray  # (owners, rows), as from `places_of`
    first_owner: int
    totals: np.ndarray  # for each chain, the address and stride of its model's sums
    tile_sums: np.ndarray  # room for a copy of one tile's


@subkernel
def _mask(axis: Axis, first: int, rows: int, words: int, space: Workspace) -> None:
    mask_thresholds(axis.conditions, axis.vectors, axis.binned, first, rows, space.masks, words, space.binning, True)
    mask_sets(axis.conditions, axis.vectors, first, rows, space.masks, words, space.binning)


@kernel
def mask_owners(axis: Axis, first: int, owners: int, space: Workspace) -> None:
    _mask(axis, first, owners, start_tile(space.masks, BLOCK_ROWS, owners), space)


@on_demand
def _add_chain(
    dtype: Any,
    chain: Any,
    folded: Folded,
    windows: tuple[int, int],
    places: np.ndarray,
    total: Any,
    words: int,
    range_trees: int,
    space: Workspace,
    tile_sums: np.ndarray,
) -> None:
    """Add one owner's windows of one chain, for one tile, to the model's sums that `total` points at."""
    size = 64 * words
    tables = folded.leaf_tables.ctypes.data
    first_total = total.address + chain.first_output * total.stride
    for output in range(chain.outputs):
        sums = pointer(tile_sums[output * size :].ctypes.data, dtype)
        take_sums(pointer(first_total + output * total.stride, dtype), places, sums)
    for first in range(windows[0], windows[1], range_trees):
        last = min(first + range_trees, windows[1])
        route_folded(folded, first, last, words, space.masks, space.reached)
        for output in range(chain.outputs):
            sums = pointer(tile_sums[output * size :].ctypes.data, dtype)
            add_folded(dtype, folded.windows[first:last], tables, output, space.reached, size, sums, len(places))
    for output in range(chain.outputs):
        sums = pointer(tile_sums[output * size :].ctypes.data, dtype)
        return_sums(sums, places, pointer(first_total + output * total.stride, dtype))


@on_demand
def _add_whole_chain(
    folded: Folded,
    windows: tuple[int, int],
    places: np.ndarray,
    total: Any,
    words: int,
    range_trees: int,
    space: Workspace,
    tile_sums: np.ndarray,
) -> None:
    """As `_add_chain`, for whole leaves. Each range is added up in 16 bits, and only then to the sums."""
    size = 64 * words
    tables = folded.leaf_tables.ctypes.data
    sums = pointer(tile_sums.ctypes.data, np.float32)
    range_sums = pointer(tile_sums[size:].ctypes.data, np.uint16)
    take_sums(pointer(total.address, np.float32), places, sums)
    step = min(range_trees, WHOLE_LEAVES_IN_16_BITS)
    for first in range(windows[0], windows[1], step):
        last = min(first + step, windows[1])
        route_folded(folded, first, last, words, space.masks, space.reached)
        for row in range(size):
            range_sums[row] = 0
        add_folded(np.uint16, folded.windows[first:last], tables, 0, space.reached, size, range_sums, len(places))
        add_whole_sums(range_sums, sums, len(places))
    return_sums(sums, places, pointer(total.address, np.float32))


@inline
def _has_wanted(places: np.ndarray) -> bool:
    row = 0
    while row < len(places) and places[row] == UNWANTED:
        row += 1
    return row < len(places)


@kernel
def score_owners(foldable: Foldable, folded: Folded, turn: Turn, blocks: Blocks, space: Workspace) -> None:
    """Add the trees that `fold` has left to the sums of each owner."""
    row_axis, pair_axis, places, first_owner, totals, tile_sums = turn
    tile_rows, range_trees = blocks
    row_count = places.shape[1]
    for first in range(0, row_count, tile_rows):
        rows = min(tile_rows, row_count - first)
        words = start_tile(space.masks, tile_rows, rows)
        _mask(row_axis, first, rows, words, space)
        for owner in range(len(places)):
            tile = places[owner][first : first + rows]
            if not _has_wanted(tile):
                continue
            _mask(pair_axis, (first_owner + owner) * row_count + first, rows, words, space)
            chain_starts = folded.chain_starts[owner * len(foldable.chains) :]
            for number, chain in enumerate(foldable.chains):
                windows = chain_starts[number], chain_starts[number + 1]
                total = totals[number]
                if chain.itemsize == WHOLE_LEAF_BYTES:
                    _add_whole_chain(folded, windows, tile, total, words, range_trees, space, tile_sums)
                elif chain.itemsize == 4:
                    _add_chain(np.float32, chain, folded, windows, tile, total, words, range_trees, space, tile_sums)
                else:
                    _add_chain(np.float64, chain, folded, windows, tile, total, words, range_trees, space, tile_sums)


@kernel
def score_teams(foldable: Foldable, folded: Folded, turn: Turn, blocks: Blocks, space: Workspace) -> None:
    """Add the trees that `fold_teams` has left to the sums of each team."""
    row_axis, _, places, _, totals, sums = turn
    tile_rows, range_trees = blocks
    for first in range(0, places.shape[1], tile_rows):
        rows = min(tile_rows, places.shape[1] - first)
        words = start_tile(space.masks, tile_rows, rows)
        _mask(row_axis, first, rows, words, space)
        for owner in range(0, len(places), TEAM):
            tile = places[owner : owner + TEAM, first : first + rows]
            first_window = owner // TEAM * len(foldable.trees)
            for number, chain in enumerate(foldable.chains):
                windows = first_window + chain.first_tree, first_window + chain.last_tree
                for output in range(chain.outputs):
                    total = totals[number].address + (chain.first_output + output) * totals[number].stride
                    if chain.itemsize == 4:
                        add_for_team(np.float32, folded, windows, output, tile, total, words, range_trees, space, sums)
                    else:
                        add_for_team(np.float64, folded, windows, output, tile, total, words, range_trees, space, sums)
