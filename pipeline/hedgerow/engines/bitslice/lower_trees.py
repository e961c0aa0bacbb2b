"""Plans the way from the conditions' masks to leaf values.

Number a tree's leaves from left to right, and let *fence* k be the mask of rows that end in leaf k or beyond. A node
over leaves `low` to `high - 1`, whose right child starts at leaf k, sets one fence in one step:

    fence[k] = fence[low] where its condition holds, else fence[high]

A leaf's number must fit a byte, so a larger tree is read through several overlapping *windows* of 256 leaves. Rows
outside a window land on its end leaves, which hold -0.0: the one value that leaves every sum's bits as they were.

A symmetric tree needs no fences: its conditions' masks already are the bits of its leaf numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.engines.bitslice.masks import ALL_ROWS, NO_ROWS, PLANES, join_steps, make_steps
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import aligned, record
from hedgerow.kernels.table_lookup import sliced

WIDTHS = 32, 64, 256  # the sizes of leaf table that there are kernels for
WINDOW_STRIDE = WIDTHS[-1] - 2
# Small trees take their steps in bunches, level by level, so that a step seldom waits for the one before it.
BUNCH_LEAVES = 128

# The steps to take first, and the fences: fence k of the window is in slot `fences + k`, for k below `leaves`.
# A symmetric tree has 0 for `leaves`.
WINDOW = record("first_step", "last_step", "fences", "leaves")
# Windows that feed the same outputs. Their tables start at byte `table`, all of one output before the next.
CHAIN = record("first_window", "last_window", "width", "itemsize", "table", "first_output", "outputs")


class Routes(NamedTuple):
    """The tables that take a tile from its conditions' masks to leaf values."""

    steps: np.ndarray
    windows: np.ndarray
    planes: np.ndarray  # for each window, the slots that hold the bits of the leaf numbers
    chains: np.ndarray
    leaf_tables: np.ndarray


class _Spans(NamedTuple):
    """The leaves that lie under each node, with leaves numbered from left to right through all trees."""

    depth: np.ndarray
    low: np.ndarray  # its first leaf
    middle: np.ndarray  # the first leaf of its right child
    high: np.ndarray  # one past its last leaf


class Arrangement(NamedTuple):
    """A model's trees, gathered by output. Every other field takes the trees in that `order`."""

    order: np.ndarray
    starts: np.ndarray  # each tree's first leaf
    spans: _Spans
    leaf_order: np.ndarray  # the leaves from left to right
    tree_of_node: np.ndarray
    is_symmetric: np.ndarray
    symmetric_planes: np.ndarray  # (trees, 8): the slots of a symmetric tree's conditions, from the bottom up


def lower_trees(
    models: Sequence[Trees], condition_slots: Sequence[np.ndarray], first_slot: int
) -> tuple[Routes, list[int], int]:
    """Return the tables, each chain's model, and the number of slots taken in all.

    `condition_slots` has the slot of each node's mask, as an array for each model. Fences start at `first_slot`.
    """
    parts = [_lower(trees, slots, first_slot) for trees, slots in zip(models, condition_slots, strict=True)]
    steps = windows = table_bytes = 0
    model_of_chain: list[int] = []
    for model, part in enumerate(parts):
        part.windows["first_step"] += steps
        part.windows["last_step"] += steps
        part.chains["first_window"] += windows
        part.chains["last_window"] += windows
        part.chains["table"] += table_bytes
        steps += len(part.steps)
        windows += len(part.windows)
        table_bytes += len(part.leaf_tables)
        model_of_chain += [model] * len(part.chains)
    routes = Routes(
        steps=join_steps([part.steps for part in parts]),
        windows=np.concatenate([part.windows for part in parts]),
        planes=np.concatenate([part.planes for part in parts]),
        chains=np.concatenate([part.chains for part in parts]),
        leaf_tables=aligned(np.concatenate([part.leaf_tables for part in parts])),
    )
    slot_count = int((routes.windows["fences"] + routes.windows["leaves"]).max())
    return routes, model_of_chain, slot_count


def arrange(trees: Trees, condition_slots: np.ndarray) -> Arrangement:
    """Put one model's trees and leaves in order, and find the symmetric trees."""
    # Outputs are summed apart, so gathering each one's trees keeps every sum's order.
    order = np.argsort(trees.output, kind="stable")
    sizes = trees.leaf_count[order]
    starts = np.cumsum(sizes) - sizes  # leaves are numbered through all trees, in this order
    spans, leaf_order = _number_leaves(trees, order, starts)
    tree_of_node = np.searchsorted(starts, spans.low, side="right") - 1
    is_symmetric, symmetric_planes = _symmetric_planes(sizes, tree_of_node, spans.depth, condition_slots)
    return Arrangement(order, starts, spans, leaf_order, tree_of_node, is_symmetric, symmetric_planes)


def _lower(trees: Trees, condition_slots: np.ndarray, first_slot: int) -> Routes:
    """Plan the routes of one model."""
    order, starts, spans, leaf_order, tree_of_node, is_symmetric, symmetric_planes = arrange(trees, condition_slots)
    sizes = trees.leaf_count[order]

    # One step for each node. Every bunch uses the same slots for its fences.
    bunch_starts = starts[np.searchsorted(starts, starts // BUNCH_LEAVES * BUNCH_LEAVES)]
    bunch_of_node = bunch_starts[tree_of_node]
    to_slot = first_slot - bunch_of_node
    passed = np.where(spans.low == starts[tree_of_node], ALL_ROWS, spans.low + to_slot)
    failed = np.where(spans.high == (starts + sizes)[tree_of_node], NO_ROWS, spans.high + to_slot)
    step_order = np.lexsort([spans.depth, bunch_of_node])
    step_order = step_order[~is_symmetric[tree_of_node[step_order]]]
    steps = make_steps(spans.middle + to_slot, condition_slots, passed, failed)[step_order]

    # One window for each tree, or several for a large one. A bunch's first window takes all of its steps.
    window_counts = np.maximum(1, -(-(sizes - 2) // WINDOW_STRIDE))
    first_windows = np.cumsum(window_counts) - window_counts
    tree_of_window = np.repeat(np.arange(len(order)), window_counts)
    leaves_before = (np.arange(len(tree_of_window)) - first_windows[tree_of_window]) * WINDOW_STRIDE
    leaves_left = sizes[tree_of_window] - leaves_before
    windows = np.zeros(len(tree_of_window), WINDOW)
    windows["last_step"] = np.searchsorted(bunch_of_node[step_order], bunch_starts[tree_of_window], side="right")
    windows["first_step"][1:] = windows["last_step"][:-1]
    windows["fences"] = first_slot + (starts - bunch_starts)[tree_of_window] + leaves_before
    windows["leaves"] = np.minimum(leaves_left, WIDTHS[-1])
    width = next(width for width in WIDTHS if width >= windows["leaves"].max())
    windows["leaves"][is_symmetric[tree_of_window]] = 0
    planes = np.where(is_symmetric[:, None], symmetric_planes, PLANES + np.arange(8))[tree_of_window].astype(np.uint32)

    # One table of leaf values for each window.
    first_leaves = starts[tree_of_window] + leaves_before
    positions = np.minimum(first_leaves[:, None] + np.arange(width), len(leaf_order) - 1)
    values = trees.leaves[leaf_order[positions]]
    values[leaves_before > 0, 0] = -0.0
    values[leaves_left > width, -1] = -0.0
    chains, leaf_tables = _chains(values, trees.output[order][tree_of_window])
    return Routes(steps, windows, planes, chains, leaf_tables)


def _number_leaves(trees: Trees, order: np.ndarray, starts: np.ndarray) -> tuple[_Spans, np.ndarray]:
    """Return each node's span, and the leaves from left to right. The trees, taken in `order`, begin at `starts`."""
    nodes = len(trees.feature)
    levels = trees.levels()
    # A child indexes these directly: nodes from the front and, being negative, leaves from the back.
    size = np.ones(nodes + len(trees.leaves), np.int64)
    low = np.ones_like(size)
    depth = np.empty(nodes, np.int64)
    for level in reversed(levels):
        size[level] = size[trees.left[level]] + size[trees.right[level]]
    low[trees.root[order]] = starts
    for number, level in enumerate(levels):
        depth[level] = number
        low[trees.left[level]] = low[level]
        low[trees.right[level]] = low[level] + size[trees.left[level]]
    spans = _Spans(depth, low=low[:nodes], middle=low[trees.right], high=(low + size)[:nodes])
    return spans, np.argsort(low[nodes:][::-1])


def _symmetric_planes(
    sizes: np.ndarray, tree_of_node: np.ndarray, depth: np.ndarray, condition_slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the symmetric trees: those that are full, with one condition on each level.

    Return whether each tree is one, and `(trees, 8)` slots, which for those are the conditions from the bottom up.
    """
    bit = np.log2(sizes).astype(int)[tree_of_node] - 1 - depth
    fits = (bit >= 0) & (bit < 8)
    planes = np.full((len(sizes), 8), NO_ROWS)
    planes[tree_of_node[fits], bit[fits]] = condition_slots[fits]
    differs_from_level = planes[tree_of_node, bit.clip(0, 7)] != condition_slots
    misfits = tree_of_node[~fits | differs_from_level]
    return np.bincount(misfits, minlength=len(sizes)) == 0, planes


def _chains(values: np.ndarray, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the chains and leaf tables for `values`, which is `(windows, width, values a leaf)`."""
    _, width, outputs = values.shape
    first_outputs, firsts = np.unique(output, return_index=True)
    lasts = [*firsts[1:], len(values)]
    chains = []
    tables = []
    for first_output, first, last in zip(first_outputs, firsts, lasts, strict=True):
        chains.append((first, last, width, values.itemsize, values[:first].nbytes, first_output, outputs))
        tables.append(sliced(values[first:last].transpose(2, 0, 1).reshape(-1, width)))
    return np.array(chains, CHAIN), np.concatenate(tables)
