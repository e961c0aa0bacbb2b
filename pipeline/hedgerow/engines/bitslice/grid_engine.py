"""Takes a grid through the stages: a tile of rows gets its masks once, and many owners' folded trees pass over it."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.engines.bitslice.fold import MOST_OWNERS, OPEN, Foldable, Folded, fold, make_foldable
from hedgerow.engines.bitslice.grid_layout import UNWANTED, Layout, cells_of, places_of
from hedgerow.engines.bitslice.lower_conditions import Conditions, conditions_on
from hedgerow.engines.bitslice.lower_trees import Routes
from hedgerow.engines.bitslice.masks import BLOCK_ROWS, start_tile
from hedgerow.engines.bitslice.run_conditions import mask_sets, mask_thresholds
from hedgerow.engines.bitslice.run_folded import add_folded, return_sums, route_folded, take_sums
from hedgerow.engines.bitslice.workspace import Workspace
from hedgerow.engines.engine import Blocks
from hedgerow.forests.trees import Trees
from hedgerow.kernels.grid import ITEM, PAIR, USER, Grid
from hedgerow.kernels.jit import aligned_zeros, inline, kernel, stage
from hedgerow.kernels.lanes import pointer
from hedgerow.kernels.vectors import Vectors

FOLDED_BYTES = 32 << 20  # a thread's room for folded trees, of which it touches only what folding leaves


class Axis(NamedTuple):
    """The conditions on one axis's features, with the arguments that `mask_thresholds` needs for them."""

    conditions: Conditions
    vectors: np.ndarray
    binned: np.ndarray


class _Split(NamedTuple):
    """The conditions, split among the axes of some grids. Each list is indexed by axis."""

    conditions: list[Conditions]
    searches: list[np.ndarray]  # their numbers among all searches
    slots: list[np.ndarray]  # of the masks that nodes test


class GridEngine:
    """The part of `Bitslice` that scores grids. It shares that engine's conditions and slots."""

    def __init__(
        self,
        models: Sequence[Trees],
        conditions: Conditions,
        condition_slots: Sequence[np.ndarray],
        first_fence: int,
        unfolded: Routes,
    ) -> None:
        self._conditions = conditions
        self._unfolded = unfolded
        self._foldable, self._leaves = make_foldable(models, condition_slots, first_fence)
        self._slots, first_nodes = np.unique(np.concatenate(condition_slots), return_index=True)
        self._feature_of_slot = np.concatenate([trees.feature for trees in models])[first_nodes]
        self._most_leaves = max(int(trees.leaf_count.max()) for trees in models)
        owner_bytes = unfolded.steps.nbytes + unfolded.leaf_tables.nbytes + 3 * unfolded.windows.nbytes
        self._most_owners = int(np.clip(FOLDED_BYTES // owner_bytes, 1, MOST_OWNERS))
        self._splits: dict[bytes, _Split] = {}
        self._thread = threading.local()

    def add(
        self,
        grid: Grid,
        layout: Layout,
        sums: Sequence[np.ndarray],
        blocks: Blocks,
        space: Workspace,
        bin_sides: Callable[[Vectors, Workspace], np.ndarray],
    ) -> None:
        """Add each model's trees to its sums for the wanted cells. `bin_sides` gives the `binned` of some vectors."""
        split = self._split(grid.axes)
        vectors = _vectors_of(grid, layout)
        axes = [
            Axis(conditions, features.table, bin_sides(features, space)[searches])
            for features, conditions, searches in zip(vectors, split.conditions, split.searches, strict=True)
        ]
        places = places_of(grid, layout)
        totals = Vectors.of(sums, grid.rows).table[self._foldable.chains["model"]]
        answers = np.full(self._foldable.first_fence, OPEN, np.uint8)
        tile_sums = aligned_zeros(int(self._foldable.chains["outputs"].max()) * blocks.tile_rows, np.float64)
        folded = self._room()

        turns = -(-len(places) // self._most_owners)
        step = -(-len(places) // turns)
        for first in range(0, len(places), step):
            owners = min(step, len(places) - first)
            _mask_owners(axes[layout.owner_axis], first, owners, space)
            fold(self._foldable, space.masks, owners, split.slots[layout.owner_axis], answers, folded)
            row_axis = axes[layout.row_axis]
            _score(
                self._foldable, folded, row_axis, axes[PAIR], places, first, owners, totals, blocks, space, tile_sums
            )

    def _split(self, axes: np.ndarray) -> _Split:
        key = axes.astype(np.int8).tobytes()
        if key not in self._splits:
            split = _Split([], [], [])
            for axis in USER, ITEM, PAIR:
                conditions, searches = conditions_on(self._conditions, axes == axis)
                split.conditions.append(conditions)
                split.searches.append(searches)
                split.slots.append(self._slots[axes[self._feature_of_slot] == axis].astype(np.uint32))
            self._splits[key] = split
        return self._splits[key]

    def _room(self) -> Folded:
        if not hasattr(self._thread, "folded"):
            self._thread.folded = Folded.of(self._foldable, self._unfolded, self._most_leaves, self._most_owners)
        return self._thread.folded


def _vectors_of(grid: Grid, layout: Layout) -> list[Vectors]:
    """Return, by axis, the vectors of the layout's users, of its items, and of its cells owner by owner."""
    users = grid.on_axis(USER)
    items = grid.on_axis(ITEM)
    pairs = grid.on_axis(PAIR)
    has_all_users = len(layout.users) == users.rows
    has_all_items = len(layout.items) == items.rows
    is_in_order = has_all_users and has_all_items and layout.owner_axis == USER
    if PAIR in grid.axes and not is_in_order:
        pairs = pairs.take(cells_of(grid, layout).ravel())
    return [
        users if has_all_users else users.take(layout.users),
        items if has_all_items else items.take(layout.items),
        pairs,
    ]


@stage
def _mask(axis: Axis, first: int, rows: int, words: int, space: Workspace) -> None:
    mask_thresholds(axis.conditions, axis.vectors, axis.binned, first, rows, space.masks, words, space.binning, True)
    mask_sets(axis.conditions, axis.vectors, first, rows, space.masks, words, space.binning)


@kernel
def _mask_owners(axis: Axis, first: int, owners: int, space: Workspace) -> None:
    _mask(axis, first, owners, start_tile(space.masks, BLOCK_ROWS, owners), space)


@inline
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


@inline
def _has_wanted(places: np.ndarray) -> bool:
    row = 0
    while row < len(places) and places[row] == UNWANTED:
        row += 1
    return row < len(places)


@kernel
def _score(
    foldable: Foldable,
    folded: Folded,
    row_axis: Axis,
    pair_axis: Axis,
    places: np.ndarray,
    first_owner: int,
    owners: int,
    totals: np.ndarray,
    blocks: Blocks,
    space: Workspace,
    tile_sums: np.ndarray,
) -> None:
    """Add the folded trees of some owners to their sums. `totals` has each chain's address and stride for those."""
    tile_rows, range_trees = blocks
    row_count = places.shape[1]
    for first in range(0, row_count, tile_rows):
        rows = min(tile_rows, row_count - first)
        words = start_tile(space.masks, tile_rows, rows)
        _mask(row_axis, first, rows, words, space)
        for owner in range(owners):
            tile = places[first_owner + owner][first : first + rows]
            if not _has_wanted(tile):
                continue
            _mask(pair_axis, (first_owner + owner) * row_count + first, rows, words, space)
            chain_starts = folded.chain_starts[owner * len(foldable.chains) :]
            for number, chain in enumerate(foldable.chains):
                windows = chain_starts[number], chain_starts[number + 1]
                total = totals[number]
                if chain.itemsize == 4:
                    _add_chain(np.float32, chain, folded, windows, tile, total, words, range_trees, space, tile_sums)
                else:
                    _add_chain(np.float64, chain, folded, windows, tile, total, words, range_trees, space, tile_sums)
