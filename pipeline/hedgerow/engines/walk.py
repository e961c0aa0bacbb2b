"""The engine for deep trees and small batches: its cost follows a tree's depth, not its size.

All rows of a tile go down all trees of a range together, one level in each pass over a list of the walks still under
way. Steps within a pass are independent, so the CPU overlaps their cache misses, and none of them branches.
"""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.engines import cpu
from hedgerow.engines.engine import Blocks
from hedgerow.engines.jit import aligned, inline, kernel, record
from hedgerow.engines.lanes import pointer
from hedgerow.engines.sets import kind_of
from hedgerow.engines.vectors import addresses, value_at
from hedgerow.forests.trees import Trees

NODE = np.dtype(
    [("threshold", "f8"), ("children", "i4", 2), ("column", "u4"), ("missing_right", "u4"), ("first_answer", "u8")]
)
# A column of the tile holds a feature's values or, where it has members, their kinds.
COLUMN = record("feature", "is_set", "first_member", "last_member")
MOST_WALKS = 1 << 16
PADDING = 8  # between the tile's columns, so that they do not all compete for the same cache sets


class Model(NamedTuple):
    columns: np.ndarray
    members: np.ndarray
    nodes: np.ndarray
    answers: np.ndarray  # for each set node, a bit for each kind of value; bit 0 is for other nodes, and is clear
    root: np.ndarray
    output: np.ndarray
    leaves: np.ndarray


class Walk:
    def __init__(self, models: Sequence[Trees]) -> None:
        self._models = [_lower(trees) for trees in models]
        self._thread = threading.local()

    def candidates(self) -> list[Blocks]:
        """Ranges whose nodes take a share of the second cache, on tiles as large as the last cache allows."""
        sizes = cpu.cache_sizes()
        tree_bytes = max(model.nodes.nbytes // len(model.root) for model in self._models) + 1
        row_bytes = 8 * max(len(model.columns) for model in self._models)
        tiles = [rows for rows in (2048, 1024) if rows * row_bytes <= sizes[-1] // 4]
        tiles = [512, *tiles] if tree_bytes < sizes[0] else [*tiles, 512]
        ranges = [min(most, max(1, sizes[:2][-1] // 4 // tree_bytes)) for most in (4, 1, 16)]
        return list(dict.fromkeys(Blocks(rows, trees) for trees in ranges for rows in tiles))

    def add(self, features: Sequence[np.ndarray], sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        vectors, rows = addresses(features), sums[0].shape[1]
        tile_rows = min(blocks.tile_rows, 1 << max(0, rows - 1).bit_length())
        # A short batch takes more trees at a time, to keep as many walks in flight.
        range_trees = min(blocks.range_trees * blocks.tile_rows, MOST_WALKS) // tile_rows
        if not hasattr(self._thread, "walks"):
            self._thread.walks, self._thread.reached = (
                np.empty((MOST_WALKS, 2), np.int32),
                np.empty(MOST_WALKS, np.int32),
            )
        for model, total in zip(self._models, sums, strict=True):
            tile = np.empty((len(model.columns), tile_rows + PADDING))
            _score(model, vectors, total, range_trees, tile, self._thread.walks, self._thread.reached)


def _lower(trees: Trees) -> Model:
    is_set = np.isnan(trees.threshold)
    keys, column = np.unique(2 * trees.feature.astype(np.int64) + is_set, return_inverse=True)
    columns, nodes = np.zeros(len(keys), COLUMN), np.zeros(len(column), NODE)
    columns["feature"], columns["is_set"] = keys // 2, keys % 2
    nodes["threshold"], nodes["column"], nodes["missing_right"] = trees.threshold, column, trees.missing_right
    nodes["children"] = np.column_stack([trees.left, trees.right])

    members, true_bits, bits = [np.empty(0)], [np.empty(0, np.int64)], 1
    owner = np.repeat(np.arange(len(nodes)), np.diff(trees.set_start))
    for at in np.flatnonzero(columns["is_set"]):
        own, listed = np.flatnonzero(column == at), column[owner] == at
        distinct, position = np.unique(trees.members[listed], return_inverse=True)
        columns["first_member"][at] = columns["last_member"].max()
        columns["last_member"][at] = columns["first_member"][at] + len(distinct)
        first_answer = bits + np.arange(len(own)) * (len(distinct) + 2)
        nodes["first_answer"][own], bits = first_answer, bits + len(own) * (len(distinct) + 2)
        members.append(distinct)
        true_bits.append(first_answer[np.searchsorted(own, owner[listed])] + position + 1)
        true_bits.append(first_answer[trees.missing_right[own]] + len(distinct) + 1)
    answers, true = np.zeros(bits // 8 + 1 + (bits > 1), np.uint8), np.concatenate(true_bits)
    np.bitwise_or.at(answers, true >> 3, (1 << (true & 7)).astype(np.uint8))
    return Model(columns, np.concatenate(members), aligned(nodes), answers, trees.root, trees.output, trees.leaves)


@inline
def _fill_tile(model: Model, vectors: np.ndarray, first: int, rows: int, tile: np.ndarray) -> None:
    for at, column in enumerate(model.columns):
        vector, kinds = vectors[column.feature], pointer(tile[at].ctypes.data, np.int64)
        for row in range(rows):
            x = value_at(vector, first + row)
            if column.is_set:
                kinds[row] = kind_of(x, model.members, column.first_member, column.last_member)
            else:
                tile[at, row] = x


@inline
def _step_all(model: Model, has_sets: bool, tile: np.ndarray, walks: np.ndarray, count: int, reached: Any) -> int:
    """Take each walk down one level, and keep those that have not reached a leaf. Unsigned indexes need no check."""
    kinds, last_row = pointer(tile.ctypes.data, np.uint64), np.uint64(tile.shape[1] - PADDING - 1)
    values, kept = pointer(tile.ctypes.data, np.float64), np.uint64(0)
    for at in range(np.uint64(count)):
        place, node = np.uint32(walks[at, 0]), model.nodes[np.uint32(walks[at, 1])]
        cell = node.column * np.uint64(tile.shape[1]) + (place & last_row)
        x = values[cell]
        right = np.uint64(x > node.threshold) | (np.uint64(x != x) & node.missing_right)
        if has_sets:
            bit = node.first_answer + kinds[cell] * np.uint64(node.first_answer != 0)
            right |= np.uint64(model.answers[bit >> np.uint64(3)] >> (bit & np.uint64(7))) & np.uint64(1)
        child = node.children[right]
        walks[kept, 0], walks[kept, 1], reached[place] = place, child, child
        kept += np.uint64(child >= 0)
    return np.int64(kept)  # type: ignore[return-value]


@kernel
def _score(
    model: Model,
    vectors: np.ndarray,
    sums: np.ndarray,
    range_trees: int,
    tile: np.ndarray,
    walks: np.ndarray,
    reached: np.ndarray,
) -> None:
    tile_rows = tile.shape[1] - PADDING
    for first in range(0, sums.shape[1], tile_rows):
        rows = min(tile_rows, sums.shape[1] - first)
        _fill_tile(model, vectors, first, rows, tile)
        for first_tree in range(0, len(model.root), range_trees):
            roots, count = model.root[first_tree : first_tree + range_trees], 0
            for tree, root in enumerate(roots):
                for place in range(tree * tile_rows, tree * tile_rows + rows):
                    walks[count, 0], walks[count, 1], reached[place] = place, root, root
                    count += root >= 0
            while count and len(model.answers) > 1:
                count = _step_all(model, True, tile, walks, count, reached)
            while count:
                count = _step_all(model, False, tile, walks, count, reached)
            for tree in range(len(roots)):
                for value in range(model.leaves.shape[1]):
                    total, leaves = sums[model.output[first_tree + tree] + value, first:], reached[tree * tile_rows :]
                    for row in range(rows):
                        total[row] += model.leaves[np.uint32(~leaves[row]), value]
