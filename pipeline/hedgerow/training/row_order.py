"""Follows the rows down a tree as it grows, and lists those that are to be counted.

The rows never move. They are taken in *chunks* that fit the cache, from first to last, which is what memory does
fastest. A chunk has a list of its rows' positions, in which those of one node lie together, as a *segment*. A split
parts a segment in two. The *order* is a list of row numbers, in which each node that is to be counted has one stretch.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.kernels.jit import CACHE_LINE, inline
from hedgerow.kernels.lanes import pointer
from hedgerow.training.draws import RowDraw, is_drawn
from hedgerow.training.growing_tree import GrowingTree
from hedgerow.training.parting import PADDING, ChunkBins, Upcoming, gather, part
from hedgerow.training.threads import claim, threaded

# Segments should not be too short, so deep trees have longer chunks, as far as 16 bits can count.
CHUNK_ROWS_A_LEAF = 32
FEWEST_CHUNK_ROWS = 4096
MOST_CHUNK_ROWS = 65_535
COPIED_BYTES = 128 << 20  # of bins that are also kept by column
SEGMENT = np.dtype([("node", np.uint32), ("first", np.uint16), ("last", np.uint16)])


class _Chunks(NamedTuple):
    """Where every row is in the tree."""

    rows: int  # in each but the last
    positions: np.ndarray  # (chunks, those rows and padding)
    segments: np.ndarray  # (chunks, room), in the order of their positions, and none empty
    segment_counts: np.ndarray
    by_column: np.ndarray  # (the first chunks, columns, rows): a copy of their bins


class _Scratch(NamedTuple):
    """Working memory, with a row for each thread."""

    bins: np.ndarray
    positions: np.ndarray
    segments: np.ndarray


class RowOrder:
    """Where the rows are in a tree of at most this depth, and the `order`."""

    def __init__(self, bins: np.ndarray, homes: np.ndarray, depth: int, threads: int) -> None:
        self._bins = bins
        self._homes = homes
        self.order = np.empty(len(bins), np.uint32)
        rows = _chunk_rows(len(bins), depth, threads)
        chunks = -(-len(bins) // rows)
        most_segments = min(2**depth, rows)
        used_columns = self._homes["column"].max() + 2  # a page has two
        self._chunks = _Chunks(
            rows=rows,
            positions=np.empty((chunks, rows + PADDING), np.uint16),
            segments=np.empty((chunks, most_segments), SEGMENT),
            segment_counts=np.zeros(chunks, np.int64),
            by_column=_by_column(bins[:, :used_columns], rows),
        )
        self._scratch = _Scratch(
            bins=np.empty((threads, rows + PADDING), np.uint8),
            positions=np.empty((threads, rows + PADDING), np.uint16),
            segments=np.empty((threads, most_segments + PADDING), SEGMENT),
        )
        self._row_values = np.empty((threads, rows))

    def descend(self, tree: GrowingTree, size: int, draw: RowDraw) -> None:
        """Moves every row down to the newest level of a tree of so many nodes, or at first puts it in the root.

        Each node that is to be counted gets its drawn rows listed, in an order that depends on the threads.
        """
        chunks = self._chunks
        _descend(len(chunks.positions), self._bins, self._homes, tree, size, chunks, draw, self._scratch, self.order)

    def add_values(self, values: np.ndarray, scores: np.ndarray) -> None:
        """Adds to each row's score the value of the node that it is in, whether or not the row was drawn."""
        _add_values(len(self._chunks.positions), self._chunks, values, self._row_values, scores)


def _chunk_rows(rows: int, depth: int, threads: int) -> int:
    """Gives a length near the best for this depth, such that every thread has as many chunks."""
    best = max(CHUNK_ROWS_A_LEAF * 2**depth, FEWEST_CHUNK_ROWS)
    chunks = threads * max(1, round(rows / (threads * best)))
    return min(max(-(-rows // chunks), FEWEST_CHUNK_ROWS), MOST_CHUNK_ROWS)


def _by_column(bins: np.ndarray, chunk_rows: int) -> np.ndarray:
    """Copies the first whole chunks, as far as `COPIED_BYTES` go, to `(chunks, columns, rows)`.

    Moving rows down is bound by the memory's speed, and in this form a level reads only the columns that it splits on.
    """
    columns = bins.shape[1]
    chunks = min(len(bins), COPIED_BYTES // columns) // chunk_rows
    return np.ascontiguousarray(bins[: chunks * chunk_rows].reshape(chunks, chunk_rows, columns).swapaxes(1, 2))


@inline
def _append(segments: np.ndarray, count: int, node: int, first: int, last: int) -> int:
    """Adds a segment to so many, unless it is empty. Gives their new count."""
    segment = segments[np.uint64(count)]
    segment.node = node
    segment.first = first
    segment.last = last
    return count + int(last > first)


@inline
def _start(chunks: _Chunks, chunk: int, rows: int) -> None:
    """Puts a chunk of so many rows in the root."""
    positions = chunks.positions[chunk]
    for position in range(rows):
        positions[position] = position
    positions[rows : rows + PADDING] = 0
    chunks.segment_counts[chunk] = _append(chunks.segments[chunk], 0, 0, 0, rows)


@inline
def _bins_of(chunk: int, chunks: _Chunks, all_bins: np.ndarray) -> tuple[ChunkBins, int]:
    """Finds a chunk's bins, and gives the bytes a row that are worth fetching of the next: all of them, or none."""
    if chunk < len(chunks.by_column):
        row_bytes = chunks.by_column.shape[1]
        bins = ChunkBins(np.int64(chunks.by_column[chunk].ctypes.data), row_step=1, column_step=chunks.rows)
        is_mostly_read = row_bytes <= min(CACHE_LINE, chunks.segment_counts[chunk])  # each segment reads one column
    else:
        row_bytes = all_bins.shape[1]
        bins = ChunkBins(np.int64(all_bins[chunk * chunks.rows].ctypes.data), row_step=row_bytes, column_step=1)
        is_mostly_read = row_bytes <= CACHE_LINE
    return bins, row_bytes if is_mostly_read else 0


@inline
def _move_down(
    bins: np.ndarray, homes: np.ndarray, tree: GrowingTree, chunks: _Chunks, chunk: int, scratch: _Scratch, thread: int
) -> None:
    """Moves a chunk's rows down a level. Each of the two loops fetches half of what is wanted of the next chunk."""
    chunk_bins, fetched_bytes = _bins_of(chunk, chunks, bins)
    half_row = fetched_bytes // 2
    first_half = chunk_bins.address + chunks.rows * fetched_bytes
    second_half = first_half + chunks.rows * half_row
    segments = chunks.segments[chunk]
    all_positions = chunks.positions[chunk]
    row_bins = scratch.bins[thread]
    for segment in segments[: chunks.segment_counts[chunk]]:
        split = tree.splits[segment.node]
        if split.left != segment.node:
            positions = all_positions[segment.first : segment.last]
            upcoming = Upcoming(first_half + segment.first * half_row, half_row)
            gather(chunk_bins, homes[split.feature], positions, upcoming, row_bins[segment.first :])

    children = scratch.segments[thread]
    count = 0
    for segment in segments[: chunks.segment_counts[chunk]]:
        split = tree.splits[segment.node]
        middle = np.int64(segment.last)  # a leaf keeps its rows, as its own left child
        if split.left != segment.node:
            positions = all_positions[segment.first : segment.last]
            upcoming = Upcoming(second_half + segment.first * half_row, half_row)
            goes_right = pointer(split.goes_right.ctypes.data, np.uint8)
            lefts = part(positions, row_bins[segment.first :], goes_right, upcoming, scratch.positions[thread])
            middle = segment.first + lefts
        count = _append(children, count, split.left, segment.first, middle)
        count = _append(children, count, split.left + 1, middle, segment.last)
    for number in range(count):
        segments[number] = children[number]
    chunks.segment_counts[chunk] = count


@inline
def _keep_drawn(first_row: int, positions: np.ndarray, draw: RowDraw, drawn: np.ndarray) -> int:
    """Copies into `drawn` those of a chunk's positions whose rows the tree learns from, and counts them."""
    count = np.uint64(0)
    for position in positions:
        drawn[count] = position
        count += np.uint64(is_drawn(first_row + position, draw))
    return int(np.int64(count))


@threaded
def _descend(
    chunk: int,
    thread: int,
    bins: np.ndarray,
    homes: np.ndarray,
    tree: GrowingTree,
    tree_size: int,
    chunks: _Chunks,
    draw: RowDraw,
    scratch: _Scratch,
    order: np.ndarray,
) -> None:
    """Moves one chunk's rows, and claims room for them in their nodes' stretches of the order."""
    first_row = chunk * chunks.rows
    if tree_size == 1:
        _start(chunks, chunk, min(chunks.rows, len(bins) - first_row))
    else:
        _move_down(bins, homes, tree, chunks, chunk, scratch, thread)

    drawn = scratch.positions[thread]
    for segment in chunks.segments[chunk][: chunks.segment_counts[chunk]]:
        if tree.is_counted[segment.node]:
            listed = chunks.positions[chunk][segment.first : segment.last]
            if draw.share < 1:
                listed = drawn[: _keep_drawn(first_row, listed, draw, drawn)]
            stretch = order[claim(tree.nodes["last"], segment.node, len(listed)) :]
            for number in range(len(listed)):
                stretch[number] = first_row + listed[number]


@threaded
def _add_values(
    chunk: int, thread: int, chunks: _Chunks, values: np.ndarray, scratch: np.ndarray, all_scores: np.ndarray
) -> None:
    """The values are first laid out by row, so that the scores are read in order."""
    scores = all_scores[chunk * chunks.rows :][: chunks.rows]
    row_values = scratch[thread]
    # Steps of eight run on into later segments, which put that right, or into padding that repeats the last row.
    positions = chunks.positions[chunk]
    positions[len(scores) : len(scores) + 8] = positions[len(scores) - 1]
    for segment in chunks.segments[chunk][: chunks.segment_counts[chunk]]:
        value = values[segment.node]
        for first in range(segment.first, segment.last, 8):
            for number in range(8):
                row_values[positions[np.uint64(first + number)]] = value
    for row in range(len(scores)):
        scores[row] += row_values[row]
