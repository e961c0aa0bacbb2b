"""The engine for deep trees and small batches: its cost follows a tree's depth, not its size.

All rows of a tile go down all trees of a range together, one level in each pass over a list of the walks still under
way. Steps within a pass are independent, so the CPU overlaps their cache misses, and none of them branches.
"""

import threading
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hedgerow.engines.engine import Blocks
from hedgerow.forests.float32 import float32_floor
from hedgerow.forests.trees import Trees
from hedgerow.kernels import cpu
from hedgerow.kernels.jit import aligned, inline, kernel, record, stage
from hedgerow.kernels.lanes import constant, load, pointer, prefetch, size_in_bytes, store_chosen
from hedgerow.kernels.sorted_sets import kind_of
from hedgerow.kernels.vectors import Vectors, value_at

# A column of the tile holds a feature's values or, where it has members, their kinds.
COLUMN = record("feature", "is_set", "first_member", "last_member")
LANES = 8
NUMBERS, ALSO_MISSING, ALSO_SETS = map(constant, range(3))  # what a step is compiled to handle
MOST_WALKS = 1 << 16
PADDING = 16  # between the tile's columns, so that they do not all compete for the same cache sets


class Model(NamedTuple):
    columns: np.ndarray
    members: np.ndarray
    nodes: np.ndarray
    first_answer: np.ndarray  # for each node, if any has a set: where its bits start, or 0, whose bit is clear
    answers: np.ndarray  # for each set, a bit for each kind of value
    root: np.ndarray
    output: np.ndarray
    leaves: np.ndarray


class Workspace(NamedTuple):
    """One thread's buffers. A walk has its node in its high half, and its tree and row in the low."""

    walks: np.ndarray
    ended: np.ndarray
    reached: np.ndarray


class Walk:
    def __init__(self, models: Sequence[Trees]) -> None:
        self._models = models
        self._features = [np.unique(trees.feature).tolist() for trees in models]
        self._lowered = cache(lambda number, dtype: _lower(models[number], dtype))
        self._thread = threading.local()

    def candidates(self) -> list[Blocks]:
        """Ranges whose nodes take a share of the second cache, on tiles as large as the last cache allows."""
        sizes = cpu.cache_sizes()
        tree_bytes = max(16 * len(trees.leaves) // len(trees) for trees in self._models)
        row_bytes = 4 * max(map(len, self._features))
        tiles = [rows for rows in (1024, 2048) if rows * row_bytes <= sizes[-1] // 4] + [512]
        ranges = [min(most, max(1, sizes[:2][-1] // 2 // tree_bytes)) for most in (4, 2, 16)]
        return list(dict.fromkeys(Blocks(rows, trees) for trees in ranges for rows in tiles))

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        vectors, rows = features.table, features.rows
        tile_rows = min(blocks.tile_rows, 1 << max(0, rows - 1).bit_length())
        # A short batch takes more trees at a time, to keep as many walks in flight.
        range_trees = min(blocks.range_trees * blocks.tile_rows, MOST_WALKS) // tile_rows
        if not hasattr(self._thread, "space"):
            lists = np.empty((2, MOST_WALKS + 2 * LANES), np.int64)
            self._thread.space = Workspace(lists[0], lists[1], np.empty(MOST_WALKS, np.uint32))
        for number, (used, total) in enumerate(zip(self._features, sums, strict=True)):
            # Where the values allow it, float32 halves the tile and the nodes, whose cache misses are the main cost.
            dtype = np.float32 if (vectors["itemsize"][used] == 4).all() else np.float64
            model = self._lowered(number, dtype)
            tile = np.empty((len(model.columns), tile_rows + PADDING), dtype)
            _score(model, vectors, total, range_trees, tile, self._thread.space)


def _lower(trees: Trees, dtype: type) -> Model:
    is_set = np.isnan(trees.threshold)
    keys, column = np.unique(2 * trees.feature.astype(np.int64) + is_set, return_inverse=True)
    columns = np.zeros(len(keys), COLUMN)
    columns["feature"], columns["is_set"] = keys // 2, keys % 2
    nodes = np.zeros(len(column), np.dtype([("threshold", dtype), ("column", "u4"), ("children", "i4", 2)], align=True))
    nodes["threshold"] = float32_floor(trees.threshold) if dtype is np.float32 else trees.threshold
    nodes["column"] = 2 * column + trees.missing_right  # in the low bit
    nodes["children"] = np.column_stack([trees.left, trees.right])

    members, true_bits, bits = [np.empty(0)], [np.empty(0, np.int64)], 1
    starts = np.zeros(len(nodes) if is_set.any() else 0, np.uint64)
    owner = np.repeat(np.arange(len(nodes)), np.diff(trees.set_start))
    for at in np.flatnonzero(columns["is_set"]):
        own, listed = np.flatnonzero(column == at), column[owner] == at
        distinct, position = np.unique(trees.members[listed], return_inverse=True)
        columns["first_member"][at] = columns["last_member"].max()
        columns["last_member"][at] = columns["first_member"][at] + len(distinct)
        first_answer = bits + np.arange(len(own)) * (len(distinct) + 2)
        starts[own], bits = first_answer, bits + len(own) * (len(distinct) + 2)
        members.append(distinct)
        true_bits.append(first_answer[np.searchsorted(own, owner[listed])] + position + 1)
        true_bits.append(first_answer[trees.missing_right[own]] + len(distinct) + 1)
    answers, true = np.zeros(bits // 8 + 1, np.uint8), np.concatenate(true_bits)
    np.bitwise_or.at(answers, true >> 3, (1 << (true & 7)).astype(np.uint8))
    return Model(
        columns, np.concatenate(members), aligned(nodes), starts, answers, trees.root, trees.output, trees.leaves
    )


@inline
def _fill_tile(model: Model, vectors: np.ndarray, first: int, rows: int, tile: np.ndarray) -> bool:
    """True if any value is missing."""
    any_missing = False
    for start in range(0, rows, 64):  # a few rows at a time, in case the features are the columns of a row-major array
        for at, column in enumerate(model.columns):
            vector = vectors[column.feature]
            for row in range(start, min(start + 64, rows)):
                x = value_at(vector, first + row)
                tile[at, row] = (
                    kind_of(x, model.members, column.first_member, column.last_member) if column.is_set else x
                )
                any_missing |= x != x
    return any_missing


@stage
def _step(model: Model, handles: tuple[int, ...], tile: np.ndarray, walks: np.ndarray, count: int) -> None:
    """Take each walk down one level. Indexes are unsigned, so that numba does not test for a negative one."""
    halves, last_row = pointer(walks.ctypes.data, np.int32), np.uint32(tile.shape[1] - PADDING - 1)
    node_bytes = 8 + 2 * size_in_bytes(tile)
    for at in range(count):
        number = np.uint32(halves[2 * at + 1])
        node = model.nodes[number]
        x = tile[np.uint32(node.column >> 1), np.uint32(halves[2 * at]) & last_row]
        right = np.uint32(x > node.threshold)
        if len(handles) >= len(ALSO_MISSING):
            right |= np.uint32(x != x) & node.column
        if len(handles) >= len(ALSO_SETS):
            first_answer = model.first_answer[number]
            bit = first_answer + np.uint64(x if first_answer else 0)
            right |= np.uint32(model.answers[bit >> np.uint64(3)] >> (bit & np.uint64(7)) & 1)
        halves[2 * at + 1] = child = node.children[np.uint32(right)]
        prefetch(model.nodes.ctypes.data + max(child, 0) * node_bytes)


@inline
def _walk_all(model: Model, tile: np.ndarray, any_missing: bool, count: int, space: Workspace) -> None:
    """Walks that reach a leaf are set aside after each level, and noted in `reached` at the end."""
    walks, ended, total = space.walks, 0, count
    while count:
        walks[count : count + LANES] = -1
        kept = 0
        for at in range(0, count, LANES):
            some = load(walks, at, LANES)
            ended += store_chosen(space.ended, ended, some, True)
            kept += store_chosen(walks, kept, some, False)
        ended, count = total - kept, kept  # the padding is not counted
        if len(model.first_answer):
            _step(model, ALSO_SETS, tile, walks, count)
        elif any_missing:
            _step(model, ALSO_MISSING, tile, walks, count)
        else:
            _step(model, NUMBERS, tile, walks, count)
    for walk in space.ended[:total]:
        space.reached[np.uint32(walk)] = ~(walk >> 32)


@kernel
def _score(
    model: Model, vectors: np.ndarray, sums: np.ndarray, range_trees: int, tile: np.ndarray, space: Workspace
) -> None:
    tile_rows = tile.shape[1] - PADDING
    for first in range(0, sums.shape[1], tile_rows):
        rows = min(tile_rows, sums.shape[1] - first)
        any_missing = _fill_tile(model, vectors, first, rows, tile)
        for first_tree in range(0, len(model.root), range_trees):
            roots = model.root[first_tree : first_tree + range_trees]
            for tree, root in enumerate(roots):
                for row in range(rows):
                    space.walks[tree * rows + row] = np.int64(root) << 32 | tree * tile_rows + row
            _walk_all(model, tile, any_missing, len(roots) * rows, space)
            for tree in range(len(roots)):
                for value in range(model.leaves.shape[1]):
                    total = sums[model.output[first_tree + tree] + value, first:]
                    for row, leaf in enumerate(space.reached[tree * tile_rows :][:rows]):
                        total[row] += model.leaves[leaf, value]
