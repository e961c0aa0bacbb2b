"""Bins feature vectors into rows of bytes for the card and the trainer, by the bit-sliced engine's first stage."""

from typing import Any

import numpy as np

from hedgerow.bins.search import MISSING, path_to
from hedgerow.engines.bitslice.engine import Workspace
from hedgerow.engines.bitslice.lower_tests import PAGE, Tests
from hedgerow.engines.bitslice.run_sets import answer_eight, find_kinds
from hedgerow.engines.bitslice.run_tests import bin_tile
from hedgerow.engines.engine import Blocks
from hedgerow.kernels.jit import aligned_zeros, inline, kernel
from hedgerow.kernels.lanes import load, store
from hedgerow.kernels.table_lookup import REGISTER_BYTES, lookup
from hedgerow.kernels.vectors import Vectors

TILE_ROWS = 2048


def _bins_of_paths() -> np.ndarray:
    """A table of 256 for each depth of search."""
    tables = np.full((9, 256), MISSING, np.uint8)
    for depth in range(1, 9):
        tables[depth, path_to(np.arange(1 << depth), depth)] = np.arange(1 << depth)
    return tables.ravel()


_BINS = _bins_of_paths()


def pack(tests: Tests, features: Vectors, columns: int) -> np.ndarray:
    """`(rows, columns)` bytes."""
    packed = np.zeros((features.rows, columns // 8), np.uint64)
    tile = aligned_zeros(columns * TILE_ROWS, np.uint8).reshape(columns, TILE_ROWS)
    _pack(tests, features.table, _BINS, tile, Workspace.of(0, Blocks(TILE_ROWS, 0)), packed)
    return packed.view(np.uint8)


@inline
def _interleave(tile: np.ndarray, first: int, rows: int, words: np.ndarray, packed: np.ndarray) -> None:
    """Eight columns become one word of each row."""
    for row in range(rows):
        word = np.uint64(0)
        for byte in range(8):
            word |= np.uint64(tile[first + byte, row]) << np.uint64(8 * byte)
        words[row] = word
    for row in range(rows):
        packed[row, first // 8] = words[row]


@kernel
def _pack(
    tests: Tests, vectors: np.ndarray, bins: np.ndarray, tile: np.ndarray, space: Any, packed: np.ndarray
) -> None:
    for first in range(0, len(packed), TILE_ROWS):
        rows, column = min(TILE_ROWS, len(packed) - first), 0
        for search in tests.searches:
            following = vectors[tests.searches[(column + 1) % len(tests.searches)].feature]
            bin_tile(tests, search, vectors[search.feature], following, first, rows, True, space)
            for row in range(0, rows, REGISTER_BYTES):
                paths = load(space.row_bytes, row, REGISTER_BYTES)
                store(tile[column], row, lookup(bins, 256 * search.depth, 256, paths))
            column += 1
        for group in tests.set_groups:
            find_kinds(tests, group, vectors[group.feature], first, rows, space)
            for eight in range(group.sets // 8):
                answer_eight(tests.answers, group.first_answer + eight * group.pages * PAGE, group.pages, rows, space)
                for row in range(rows):
                    tile[column, row] = space.row_bytes[row]
                column += 1
        for start in range(0, column, 8):
            _interleave(tile, start, rows, space.values.view(np.uint64), packed[first:])
