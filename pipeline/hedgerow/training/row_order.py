"""Follows the rows down a tree as it grows, and lists those that are to be counted.

The rows never move. For each level they are read once, from first to last, which is what memory does fastest. The
*order* is a list of row numbers, in which each node that is to be counted has one stretch.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hedgerow.kernels.jit import inline, subkernel
from hedgerow.training.draws import RowDraw, is_drawn
from hedgerow.training.growing_tree import GrowingTree
from hedgerow.training.grown_tree import Conditions, child_for
from hedgerow.training.threads import claim, threaded

CHUNK_ROWS = 1 << 14  # in one thread's task; a position among them must fit 16 bits
WORD_BITS = 64


class _Lists(NamedTuple):
    """Where the rows of some of a tree's nodes are listed."""

    order: np.ndarray
    nodes: np.ndarray
    # For every node of the tree.
    is_listed: np.ndarray  # 1 or 0
    ends: np.ndarray  # how far its stretch has been claimed
    # Each thread's working memory.
    picked: np.ndarray  # (threads, rows of a chunk): the rows to list
    scratch: np.ndarray  # (threads, 2, rows of a chunk)
    tallies: np.ndarray  # (threads, the tree's nodes)


class RowOrder:
    """The node that each row has `reached`, and the `order`."""

    def __init__(self, bins: np.ndarray, homes: np.ndarray | None, threads: int) -> None:
        self._bins = bins
        self._homes = homes
        self.reached = np.empty(len(bins), np.uint32)
        self.order = np.empty(len(bins), np.uint32)
        self._picked = np.empty((threads, CHUNK_ROWS), np.uint16)
        self._scratch = np.empty((threads, 2, CHUNK_ROWS), np.uint32)

    def descend(self, tree: GrowingTree, size: int, draw: RowDraw) -> None:
        """Moves every row down to the newest level of a tree of so many nodes, or at first puts it in the root.

        Each node that is to be counted gets its drawn rows listed, in an order that depends on the threads.
        """
        listed = tree.is_counted[:size].nonzero()[0]
        tallies = np.empty((len(self._picked), size + 32), np.uint32)  # padded, so that threads share no cache line
        lists = _Lists(self.order, listed, tree.is_counted, tree.nodes["last"], self._picked, self._scratch, tallies)
        _descend(
            -(-len(self._bins) // CHUNK_ROWS), self._bins, self._homes, tree.conditions, size, self.reached, draw, lists
        )


@inline
def _start(reached: np.ndarray, picked: np.ndarray) -> int:
    """Puts a chunk's rows in the root, and picks them all."""
    for position in range(len(reached)):
        reached[position] = 0
        picked[position] = position
    return len(reached)


@inline
def _move_and_pick(
    bins: np.ndarray,
    homes: np.ndarray | None,
    conditions: Conditions,
    reached: np.ndarray,
    is_listed: np.ndarray,
    picked: np.ndarray,
) -> int:
    """Moves a chunk's rows down a level. Fills `picked` with the positions of those to list, and counts them.

    Those are first noted as bits. Where a store's address has to wait for a load, later loads may have to wait too.
    """
    count = np.uint64(0)
    for first in range(0, len(reached), WORD_BITS):
        end = min(first + WORD_BITS, len(reached))
        wanted = np.uint64(0)  # the lowest bit is the latest row's
        for step in range(end - first):
            position = np.uint64(first + step)
            child = child_for(bins, homes, position, conditions, reached[position])
            reached[position] = child
            wanted = wanted + wanted + is_listed[child]
        while wanted:
            picked[count] = np.uint64(end - 1) - trailing_zeros(wanted)
            count += np.uint64(1)
            wanted &= wanted - np.uint64(1)
    return int(np.int64(count))


@inline
def _keep_drawn(first: int, picked: np.ndarray, draw: RowDraw) -> int:
    """Brings forward the picked rows that the tree learns from, of a chunk that starts at `first`, and counts them."""
    count = np.uint64(0)
    for position in picked:
        picked[count] = position
        count += np.uint64(is_drawn(first + position, draw))
    return int(np.int64(count))


@subkernel
def _list_by_node(first: int, reached: np.ndarray, picked: np.ndarray, lists: _Lists, thread: int) -> None:
    """Counts a chunk's picked rows by node, claims that much of each node's stretch, and puts them there."""
    tallies = lists.tallies[thread]
    nodes = lists.scratch[thread, 0]
    places = lists.scratch[thread, 1]  # first within the chunk's rows of the node, and then in the order
    # Each loop is kept short, so that no store's address waits for a chain of loads.
    for number in range(len(picked)):
        nodes[number] = reached[picked[number]]
    for listed in lists.nodes:
        tallies[listed] = 0
    for number in range(len(picked)):
        node = nodes[number]
        rank = tallies[node]
        places[number] = rank
        tallies[node] = rank + 1
    starts = tallies  # each takes its tally's place
    for listed in lists.nodes:
        if tallies[listed]:
            starts[listed] = claim(lists.ends, listed, tallies[listed])
    for number in range(len(picked)):
        places[number] += starts[nodes[number]]
    order = lists.order
    for number in range(len(picked)):
        order[places[number]] = first + picked[number]


@threaded
def _descend(
    task: int,
    thread: int,
    bins: np.ndarray,
    homes: np.ndarray | None,
    conditions: Conditions,
    tree_size: int,
    all_reached: np.ndarray,
    draw: RowDraw,
    lists: _Lists,
) -> None:
    """Moves one chunk of rows, and claims room for them in their nodes' lists."""
    first = task * CHUNK_ROWS
    reached = all_reached[first : first + CHUNK_ROWS]
    picked = lists.picked[thread]
    if tree_size == 1:
        count = _start(reached, picked)
    else:
        count = _move_and_pick(bins[first:], homes, conditions, reached, lists.is_listed, picked)
    if len(lists.nodes) == 0:
        return

    if draw.share < 1:
        count = _keep_drawn(first, picked[:count], draw)
    picked = picked[:count]
    if len(lists.nodes) == 1:
        stretch = lists.order[claim(lists.ends, lists.nodes[0], count) :]
        for number in range(count):
            stretch[number] = first + picked[number]
    else:
        _list_by_node(first, reached, picked, lists, thread)
