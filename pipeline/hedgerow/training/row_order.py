"""Sends binned rows down splits: to regroup them by node, and to add a finished tree to their scores."""

from typing import Any

import numpy as np

from hedgerow.kernels.jit import inline, record
from hedgerow.kernels.lanes import prefetch
from hedgerow.training.threads import threaded

CHUNK_ROWS, WALKS, AHEAD = 1 << 14, 512, 48
# A piece of one node's rows. `lefts` of them go left, to the place `left_to`, and the others to `right_to`.
CHUNK = record("node", "first", "last", "lefts", "left_to", "right_to")


def regroup(
    bins: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    spans: np.ndarray,
    feature: np.ndarray,
    goes_right: np.ndarray,
) -> None:
    """Each node's `(first, middle, last)` of the order gets its left rows and then its right, both still ascending."""
    first, middle, last = spans.T
    pieces = -(-(last - first) // CHUNK_ROWS)
    chunks, starts = np.zeros(pieces.sum(), CHUNK), np.cumsum(pieces) - pieces
    chunks["node"] = node = np.repeat(np.arange(len(spans)), pieces)
    before = (np.arange(len(node)) - starts[node]) * CHUNK_ROWS
    chunks["first"], chunks["last"] = first[node] + before, np.minimum(first[node] + before + CHUNK_ROWS, last[node])
    _part(len(chunks), chunks, bins, order, spare, feature, goes_right)
    lefts = np.cumsum(chunks["lefts"]) - chunks["lefts"]
    lefts -= lefts[starts[node]]
    chunks["left_to"], chunks["right_to"] = first[node] + lefts, middle[node] + before - lefts
    _put_back(len(chunks), chunks, order, spare)


@inline
def _is_right(goes_right: np.ndarray, node: int, own_bin: int) -> Any:
    return goes_right[np.uint64(node), own_bin >> 6] >> np.uint64(own_bin & 63) & np.uint64(1)


@threaded
def _part(
    task: int,
    thread: int,
    chunks: np.ndarray,
    bins: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    features: np.ndarray,
    goes_right: np.ndarray,
) -> None:
    """Left rows fill the spare from the front, and right ones from the back, without a branch."""
    chunk = chunks[task]
    node, last, feature = chunk.node, chunk.last, features[chunk.node]
    left, right = np.uint64(chunk.first), np.uint64(last - 1)
    for at in range(chunk.first, last):
        prefetch(bins.ctypes.data + feature + order[np.uint64(min(at + AHEAD, last - 1))] * bins.shape[1])
        spare[left] = spare[right] = row = order[np.uint64(at)]
        is_right = _is_right(goes_right, node, bins[row, np.uint64(feature)])
        left, right = left + (np.uint64(1) - is_right), right - is_right
    chunk.lefts = np.int64(left) - chunk.first


@threaded
def _put_back(task: int, thread: int, chunks: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    chunk = chunks[task]
    lefts, rights = spare[chunk.first : chunk.first + chunk.lefts], spare[chunk.first + chunk.lefts : chunk.last]
    left_to, right_to = order[chunk.left_to :], order[chunk.right_to :]
    for at in range(len(lefts)):
        left_to[at] = lefts[at]
    for at in range(len(rights)):
        right_to[at] = rights[np.uint64(len(rights) - 1 - at)]


@threaded
def add_tree(
    task: int, thread: int, bins: np.ndarray, tree: Any, depth: int, spare: np.ndarray, scores: np.ndarray
) -> None:
    """For one chunk. Many rows take each step together, so that none waits for its last. A leaf leads to itself."""
    (feature, goes_right, left, value), reached = tree, spare[thread]
    for first in range(task * CHUNK_ROWS, min(len(bins), (task + 1) * CHUNK_ROWS), WALKS):
        rows, own = bins[first : first + WALKS], scores[first:]
        reached[:] = 0
        for _ in range(depth):
            for row in range(len(rows)):
                node = reached[row]
                reached[row] = left[node] + _is_right(goes_right, node, rows[row, feature[node]])
        for row in range(len(rows)):
            own[row] += value[reached[row]]
