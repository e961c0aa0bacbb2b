"""Keeps the rows grouped by node as a tree grows.

The *order* is a list of row numbers in which each node of the current level has one stretch. The rows themselves never
move.
"""

import numpy as np

from hedgerow.kernels.jit import record
from hedgerow.kernels.lanes import prefetch
from hedgerow.training.grown_tree import right_bit
from hedgerow.training.threads import threaded

CHUNK_ROWS = 1 << 14  # in one thread's task
PREFETCH_ROWS = 48  # how far ahead
# A piece of one node's rows. `lefts` of them go left, to the position `left_to`, and the others to `right_to`.
CHUNK = record("node", "first", "last", "lefts", "left_to", "right_to")


def reset(order: np.ndarray) -> None:
    """Puts all the rows in ascending order, for a root. It goes by chunks, so as to need no second array as large."""
    for first in range(0, len(order), CHUNK_ROWS):
        last = min(len(order), first + CHUNK_ROWS)
        order[first:last] = np.arange(first, last)


def regroup(
    bins: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    spans: np.ndarray,
    feature: np.ndarray,
    goes_right: np.ndarray,
) -> None:
    """Rearranges each node's stretch of the order into its left rows and then its right, both still ascending.

    `spans` is `(nodes, 3)`: where each stretch starts, where its right rows will start, and where it ends. `feature`
    and `goes_right` are the nodes' conditions. `spare` is scratch space as large as the order.
    """
    first, middle, last = spans.T
    chunk_counts = -(-(last - first) // CHUNK_ROWS)
    node = np.repeat(np.arange(len(spans)), chunk_counts)
    first_chunk = (np.cumsum(chunk_counts) - chunk_counts)[node]  # of the same node
    rows_before = (np.arange(len(node)) - first_chunk) * CHUNK_ROWS

    chunks = np.zeros(len(node), CHUNK)
    chunks["node"] = node
    chunks["first"] = first[node] + rows_before
    chunks["last"] = np.minimum(chunks["first"] + CHUNK_ROWS, last[node])
    _part(len(chunks), chunks, bins, order, spare, feature, goes_right)

    lefts_before = np.cumsum(chunks["lefts"]) - chunks["lefts"]
    lefts_before -= lefts_before[first_chunk]
    chunks["left_to"] = first[node] + lefts_before
    chunks["right_to"] = middle[node] + rows_before - lefts_before
    _put_back(len(chunks), chunks, order, spare)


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
    """Copies one chunk to the same stretch of `spare`: left rows from the front, and right ones from the back."""
    chunk = chunks[task]
    node = chunk.node
    last = chunk.last
    feature = features[chunk.node]
    left = np.uint64(chunk.first)
    right = np.uint64(last - 1)
    for position in range(chunk.first, last):
        later_row = order[np.uint64(min(position + PREFETCH_ROWS, last - 1))]
        prefetch(bins.ctypes.data + feature + later_row * bins.shape[1])
        # A branch here could not be predicted, so the row is written at both ends and only one end moves on.
        row = order[np.uint64(position)]
        spare[left] = spare[right] = row
        is_right = right_bit(goes_right, node, bins[row, np.uint64(feature)])
        left = left + (np.uint64(1) - is_right)
        right = right - is_right
    chunk.lefts = np.int64(left) - chunk.first


@threaded
def _put_back(task: int, thread: int, chunks: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    """Copies one parted chunk back into the order, and turns its right rows the right way round."""
    chunk = chunks[task]
    lefts = spare[chunk.first : chunk.first + chunk.lefts]
    rights = spare[chunk.first + chunk.lefts : chunk.last]
    left_to = order[chunk.left_to :]
    right_to = order[chunk.right_to :]
    for position in range(len(lefts)):
        left_to[position] = lefts[position]
    for position in range(len(rights)):
        right_to[position] = rights[np.uint64(len(rights) - 1 - position)]
