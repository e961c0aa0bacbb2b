"""Takes rows through the three stages, a tile at a time."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.engines.bitslice.lower_tests import Tests, lower_tests
from hedgerow.engines.bitslice.lower_trees import Routes, lower_trees
from hedgerow.engines.bitslice.masks import ALL_ROWS, BLOCK_ROWS, NO_ROWS, TILE_ROWS
from hedgerow.engines.bitslice.run_sets import test_sets
from hedgerow.engines.bitslice.run_tests import bin_whole, test_thresholds
from hedgerow.engines.bitslice.run_trees import LANES, add_leaves, route
from hedgerow.engines.engine import Blocks
from hedgerow.forests.trees import Trees
from hedgerow.kernels import cpu
from hedgerow.kernels.jit import aligned_zeros, kernel
from hedgerow.kernels.vectors import Side, Vectors


class Workspace(NamedTuple):
    """One thread's buffers for a tile."""

    masks: np.ndarray
    reached: np.ndarray  # a leaf number for each row and each window of a range
    row_bytes: np.ndarray
    values: np.ndarray
    kinds: np.ndarray
    places: np.ndarray  # each kind's place in its page
    pages: np.ndarray

    @classmethod
    def of(cls, slots: int, blocks: Blocks) -> "Workspace":
        rows = blocks.tile_rows
        return cls(
            masks=aligned_zeros(slots * rows // 64, np.uint64),
            reached=aligned_zeros(blocks.range_trees * rows, np.uint8),
            row_bytes=aligned_zeros(rows, np.uint8),
            values=aligned_zeros(rows, np.float64),
            kinds=aligned_zeros(rows, np.uint32),
            places=aligned_zeros(rows, np.uint8),
            pages=aligned_zeros(rows, np.uint8),
        )


class Bitslice:
    def __init__(self, models: Sequence[Trees], common_features: bool = True) -> None:
        self.common_features = common_features
        self._tests, test_slots, taken = lower_tests(models)
        self._routes, self._owners, self._slots = lower_trees(models, test_slots, taken)
        self._longest_chain = int((self._routes.chains["last_window"] - self._routes.chains["first_window"]).max())
        self._thread = threading.local()

    def candidates(self) -> list[Blocks]:
        """Tiles whose masks fit the last cache, with ranges whose leaf numbers and tables are near the first's size."""
        nearest, *_, farthest = cpu.cache_sizes() * 2
        tiles = [rows for rows in (2048, 1024) if self._slots * rows // 8 <= farthest] + [512]
        table_bytes = int((self._routes.chains["width"] * self._routes.chains["itemsize"]).max())
        candidates = (
            Blocks(rows, min(self._longest_chain, max(1, int(share * nearest) // (rows + table_bytes))))
            for share in (2, 1, 0.5, 4)
            for rows in tiles
        )
        return list(dict.fromkeys(candidates))

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        rows = features.rows
        blocks = Blocks(int(blocks.tile_rows), min(int(blocks.range_trees), self._longest_chain))
        space = self._workspace(blocks)
        binned = np.zeros(len(self._tests.searches), np.int64)
        for side, _ in features.sides:
            if self not in side.prepared:
                side.prepared.setdefault(self, self._bin_side(side, space))
            searches, paths = side.prepared[self]
            binned[searches] = paths.ctypes.data + np.arange(len(paths)) * paths.strides[0]
        # The kernel adds whole vectors, and must not run past the end of the caller's sums.
        spare = -rows % LANES
        padded = [np.hstack([own, np.zeros((len(own), spare), own.dtype)]) if spare else own for own in sums]
        totals = Vectors.of(padded, rows).table[self._owners]
        _score(self._tests, self._routes, features.table, binned, totals, rows, blocks, self.common_features, space)
        for own, result in zip(sums, padded, strict=True) if spare else ():
            own[:] = result[:, :rows]

    def _bin_side(self, side: Side, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        """The searches on a lookup's features, and each one's path for every row of the lookup."""
        numbers = np.flatnonzero(np.isin(self._tests.searches["feature"], side.features))
        searches, paths = self._tests.searches[numbers], np.empty((len(numbers), side.values.rows), np.uint8)
        bin_whole(
            self._tests, searches, side.values.table[np.searchsorted(side.features, searches["feature"])], paths, space
        )
        return numbers, paths

    def _workspace(self, blocks: Blocks) -> Workspace:
        if blocks.tile_rows not in TILE_ROWS:
            raise ValueError(f"a tile has one of {TILE_ROWS} rows")
        if getattr(self._thread, "blocks", None) != blocks:
            self._thread.space, self._thread.blocks = Workspace.of(self._slots, blocks), blocks
        return self._thread.space


@kernel
def _score(
    tests: Tests,
    routes: Routes,
    features: np.ndarray,
    binned: np.ndarray,
    totals: np.ndarray,
    count: int,
    blocks: Blocks,
    common_features: bool,
    space: Workspace,
) -> None:
    tile_rows, range_trees = blocks
    for first in range(0, count, tile_rows):
        rows = min(tile_rows, count - first)
        size = tile_rows
        while size > BLOCK_ROWS and rows <= size // 2:  # the last tile is no larger than it needs to be
            size //= 2
        words = size // 64
        for word in range(words):
            space.masks[NO_ROWS * words + word] = 0
            space.masks[ALL_ROWS * words + word] = ~np.uint64(0)

        test_thresholds(tests, features, binned, first, rows, words, common_features, space)
        test_sets(tests, features, first, rows, words, space)
        for number, chain in enumerate(routes.chains):
            length, table_bytes = chain.last_window - chain.first_window, chain.width * chain.itemsize
            for done in range(0, length, range_trees):
                start, windows = chain.first_window + done, min(range_trees, length - done)
                route(routes, start, start + windows, words, space.masks, space.reached)
                for output in range(chain.outputs):
                    table = routes.leaf_tables.ctypes.data + chain.table + (output * length + done) * table_bytes
                    sums = totals[number].address + (chain.first_output + output) * totals[number].stride
                    sums += first * chain.itemsize
                    if chain.itemsize == 4:
                        add_leaves(np.float32, chain.width, table, windows, space.reached, size, sums, rows)
                    else:
                        add_leaves(np.float64, chain.width, table, windows, space.reached, size, sums, rows)
