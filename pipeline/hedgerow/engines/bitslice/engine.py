"""Takes rows through the three stages, a tile at a time: conditions, routes to leaves, and sums."""

import hashlib
import threading
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from hedgerow.bins.tiles import bin_whole
from hedgerow.engines.bitslice.grid_engine import GridEngine
from hedgerow.engines.bitslice.grid_layout import layout_of
from hedgerow.engines.bitslice.lower_conditions import Conditions, lower_conditions
from hedgerow.engines.bitslice.lower_trees import WHOLE_LEAF_BYTES, WIDTHS, Routes, lower_trees
from hedgerow.engines.bitslice.masks import TILE_ROWS, start_tile
from hedgerow.engines.bitslice.run_conditions import mask_sets, mask_thresholds
from hedgerow.engines.bitslice.run_lookups import BINNED, room_for_paths
from hedgerow.engines.bitslice.run_trees import LANES, add_leaves, add_whole_leaves, route
from hedgerow.engines.bitslice.workspace import Workspace
from hedgerow.engines.engine import Blocks
from hedgerow.forests.trees import Trees
from hedgerow.kernels import cpu
from hedgerow.kernels.grid import Grid
from hedgerow.kernels.jit import kernel
from hedgerow.kernels.vectors import TableFeatures, Vectors, addresses_of

FEWEST_RANGE_TREES = 4  # with fewer, loading and storing the sums costs more than a nearer cache saves


class Bitslice:
    """An `Engine` whose cost follows the number of nodes. It suits all but deep trees and small batches.

    With `common_features`, a value that is repeated down a user's rows is binned only once.
    """

    def __init__(self, models: Sequence[Trees], common_features: bool = True) -> None:
        self.common_features = common_features
        self._conditions, condition_slots, first_free_slot = lower_conditions(models)
        self._routes, self._model_of_chain, self._slot_count = lower_trees(models, condition_slots, first_free_slot)
        chains = self._routes.chains
        self._longest_chain = int((chains["last_window"] - chains["first_window"]).max())
        self._has_deep_trees = chains["width"].max() > WIDTHS[-1]
        self._thread = threading.local()
        self._make_grid_engine = partial(
            GridEngine, models, self._conditions, condition_slots, first_free_slot, self._routes
        )
        self._grid_engine: GridEngine | None = None

    def candidates(self) -> list[Blocks]:
        """Offer tiles whose masks fit the last cache, and ranges whose leaf numbers and tables about fill the first."""
        caches = cpu.cache_sizes()
        tiles = [rows for rows in (2048, 1024) if self._slot_count * rows // 8 <= caches[-1]] + [512]
        chains = self._routes.chains
        table_bytes = int((chains["width"] * chains["itemsize"]).max())
        candidates = []
        for share in 2, 1, 0.5, 4:
            for rows in tiles:
                windows = max(FEWEST_RANGE_TREES, int(share * caches[0]) // (rows + table_bytes))
                candidates.append(Blocks(rows, min(self._longest_chain, windows)))
        return list(dict.fromkeys(candidates))

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        """Add each model's trees, in order, to its `(outputs, rows)` sums."""
        rows = features.rows
        blocks = self._fitted(blocks)
        space = self._workspace(blocks)
        binned = self._binned_lookups(features, space)

        # The kernel adds whole vectors, and must not run past the end of the caller's sums.
        spare = -rows % LANES
        padded = sums
        if spare:
            padded = [np.hstack([total, np.zeros((len(total), spare), total.dtype)]) for total in sums]
        totals = addresses_of(padded)[self._model_of_chain]
        _score(
            self._conditions, self._routes, features.table, binned, totals, rows, blocks, self.common_features, space
        )
        if spare:
            for total, padded_total in zip(sums, padded, strict=True):
                total[:] = padded_total[:, :rows]

    def add_grid(self, grid: Grid, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        """As `add`, for a grid's wanted cells."""
        # Deep symmetric trees cost a load a row as they are, which is less than folding them would.
        layout = None if self._has_deep_trees else layout_of(grid)
        if layout is None:
            self.add(grid.vectors(), sums, blocks)
            return
        blocks = self._fitted(blocks)
        self._grid_engine = self._grid_engine or self._make_grid_engine()
        self._grid_engine.add(grid, layout, sums, blocks, self._workspace(blocks), self._binned_lookups)

    def _fitted(self, blocks: Blocks) -> Blocks:
        return Blocks(int(blocks.tile_rows), min(int(blocks.range_trees), self._longest_chain))

    @cached_property
    def _searches_key(self) -> bytes:
        """Engines that make the same searches, as those for a model and for its rough copy do, share their results."""
        plan = self._conditions.bins
        return hashlib.sha256(plan.searches.tobytes() + plan.cuts32.tobytes() + plan.cuts64.tobytes()).digest()

    def _binned_lookups(self, features: Vectors, space: Workspace) -> np.ndarray:
        """Return a BINNED for each search."""
        binned = np.zeros(len(self._conditions.bins.searches), BINNED)
        for lookup, _ in features.lookups:
            if self._searches_key not in lookup.prepared:
                # Of two threads that both bin it, the second must not free the paths that the first is reading.
                lookup.prepared.setdefault(self._searches_key, self._bin_lookup(lookup, space))
            searches, paths = lookup.prepared[self._searches_key]
            binned["address"][searches] = paths.ctypes.data + np.arange(len(searches))
            binned["stride"][searches] = paths.strides[0]
            binned["count"][searches] = len(searches) - np.arange(len(searches))
        return binned

    def _bin_lookup(self, lookup: TableFeatures, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of the searches on a lookup's features, and their paths for each of its rows."""
        plan = self._conditions.bins
        numbers = np.flatnonzero(np.isin(plan.searches["feature"], lookup.features))
        searches = plan.searches[numbers]
        vectors = lookup.values.table[np.searchsorted(lookup.features, searches["feature"])]
        paths = room_for_paths(rows=lookup.values.rows, searches=len(numbers))
        bin_whole(plan, searches, vectors, paths, space.binning)
        return numbers, paths

    def _workspace(self, blocks: Blocks) -> Workspace:
        if blocks.tile_rows not in TILE_ROWS:
            raise ValueError(f"a tile has one of {TILE_ROWS} rows")
        if getattr(self._thread, "blocks", None) != blocks:
            self._thread.space = Workspace.of(self._slot_count, blocks)
            self._thread.blocks = blocks
        return self._thread.space


@kernel
def _score(
    conditions: Conditions,
    routes: Routes,
    features: np.ndarray,
    binned: np.ndarray,
    totals: np.ndarray,
    row_count: int,
    blocks: Blocks,
    common_features: bool,
    space: Workspace,
) -> None:
    """Add every chain's leaves to its sums. `totals` has, for each chain, the address and stride of its model's."""
    tile_rows, range_trees = blocks
    for first in range(0, row_count, tile_rows):
        rows = min(tile_rows, row_count - first)
        words = start_tile(space.masks, tile_rows, rows)
        size = 64 * words
        mask_thresholds(conditions, features, binned, first, rows, space.masks, words, space.binning, common_features)
        mask_sets(conditions, features, first, rows, space.masks, words, space.binning)
        for number, chain in enumerate(routes.chains):
            length = chain.last_window - chain.first_window
            table_bytes = chain.width * chain.itemsize
            for done in range(0, length, range_trees):
                start = chain.first_window + done
                windows = min(range_trees, length - done)
                route(routes, chain.width, start, start + windows, words, space)
                for output in range(chain.outputs):
                    table = routes.leaf_tables.ctypes.data + chain.table + (output * length + done) * table_bytes
                    sums = totals[number].address + (chain.first_output + output) * totals[number].stride
                    sums += first * totals[number].itemsize
                    if chain.itemsize == WHOLE_LEAF_BYTES:
                        add_whole_leaves(chain.width, table, windows, space.reached, size, sums, rows)
                    elif chain.itemsize == 4:
                        add_leaves(np.float32, chain.width, table, windows, space.reached, size, sums, rows)
                    else:
                        add_leaves(np.float64, chain.width, table, windows, space.reached, size, sums, rows)
