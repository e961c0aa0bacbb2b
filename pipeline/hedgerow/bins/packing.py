"""Bins feature vectors into rows of bytes, for code that reads a whole row at a time."""

import numpy as np

from hedgerow.bins.plan import SLAB_BYTES, BinPlan
from hedgerow.bins.search import MISSING, path_to
from hedgerow.bins.sets import answer_slab, find_kinds
from hedgerow.bins.tiles import TileBuffers, bin_tile, next_feature
from hedgerow.kernels.jit import aligned_zeros, inline, kernel
from hedgerow.kernels.lanes import load, store
from hedgerow.kernels.table_lookup import REGISTER_BYTES, lookup
from hedgerow.kernels.vectors import Vectors

TILE_ROWS = 2048


def _bins_of_paths() -> np.ndarray:
    """Return the bin that each path leads to: a table of 256 for each depth of search, end to end."""
    tables = np.full((9, 256), MISSING, np.uint8)
    for depth in range(1, 9):
        bins = np.arange(1 << depth)
        tables[depth, path_to(bins, depth)] = bins
    return tables.ravel()


_BINS = _bins_of_paths()


def pack(plan: BinPlan, features: Vectors, columns: int) -> np.ndarray:
    """Return `(rows, columns)` bytes: each row's bin for each search, then the bytes of the set groups, then zeros.

    `columns` must be a multiple of eight, and enough for the plan.
    """
    packed = np.zeros((features.rows, columns // 8), np.uint64)
    tile = aligned_zeros(columns * TILE_ROWS, np.uint8).reshape(columns, TILE_ROWS)
    _pack(plan, features.table, _BINS, tile, TileBuffers.of(TILE_ROWS), packed)
    return packed.view(np.uint8)


@inline
def _interleave(tile: np.ndarray, first_column: int, rows: int, words: np.ndarray, packed: np.ndarray) -> None:
    """Turn eight columns of the tile into one word of each row."""
    for row in range(rows):
        word = np.uint64(0)
        for byte in range(8):
            word |= np.uint64(tile[first_column + byte, row]) << np.uint64(8 * byte)
        words[row] = word
    for row in range(rows):
        packed[row, first_column // 8] = words[row]


@kernel
def _pack(
    plan: BinPlan, vectors: np.ndarray, bins: np.ndarray, tile: np.ndarray, buffers: TileBuffers, packed: np.ndarray
) -> None:
    for first in range(0, len(packed), TILE_ROWS):
        rows = min(TILE_ROWS, len(packed) - first)
        column = 0
        for search in plan.searches:
            following = vectors[next_feature(plan, column)]
            bin_tile(plan, search, vectors[search.feature], following, first, rows, buffers, expect_runs=True)
            for row in range(0, rows, REGISTER_BYTES):
                paths = load(buffers.row_bytes, row, REGISTER_BYTES)
                store(tile[column], row, lookup(bins, 256 * search.depth, 256, paths))
            column += 1
        for group in plan.set_groups:
            find_kinds(plan, group, vectors[group.feature], first, rows, buffers)
            for byte in range(group.byte_count):
                if byte % SLAB_BYTES == 0:
                    answer_slab(plan.answers, group, byte, rows, buffers)
                for row in range(rows):
                    tile[column, row] = buffers.set_bytes[byte % SLAB_BYTES, row]
                column += 1
        for first_column in range(0, column, 8):
            _interleave(tile, first_column, rows, buffers.values.view(np.uint64), packed[first:])
