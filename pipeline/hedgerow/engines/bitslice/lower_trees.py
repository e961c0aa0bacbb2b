"""Plans the way from the conditions' masks to leaf values.

Number a tree's leaves from left to right, and let *fence* k be the mask of rows that end in leaf k or beyond. A node
over leaves `low` to `high - 1`, whose right child starts at leaf k, sets one fence in one step:

    fence[k] = fence[low] where its condition holds, else fence[high]

A leaf's number must fit a byte, so a larger tree is read through several overlapping *windows* of 256 leaves. Rows
outside a window land on its end leaves, which hold -0.0: the one value that leaves every sum's bits as they were.

A model of symmetric trees needs no fences: its conditions' masks already are the bits of its leaf numbers. Each tree is
one window, however large. One of more than 256 leaves is *deep*, and its leaf numbers take two bytes.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow.engines.bitslice.masks import ALL_ROWS, NO_ROWS, PLANES, join_steps, make_steps
from hedgerow.engines.leaf_spans import leaf_spans
from hedgerow.forests.trees import MOST_LEVELS, Trees
from hedgerow.kernels import cpu
from hedgerow.kernels.jit import aligned_zeros, record
from hedgerow.kernels.permutes import widest_permuted
from hedgerow.kernels.table_lookup import sliced
from hedgerow.ragged import each_reversed

WIDTHS = 32, 64, 256  # the sizes of leaf table for one-byte leaf numbers
WHOLE_LEAF_BYTES = 2  # small whole leaves are 16-bit integers, whose sums are float32
WINDOW_STRIDE = WIDTHS[-1] - 2
# Small trees take their steps in bunches, level by level, so that a step seldom waits for the one before it.
# Narrower registers take longer over each step, and gain more from keeping a bunch's fences in the nearest cache.
BUNCH_LEAVES = 128 if cpu.AVX512 else 32

# The steps to take first, and the fences: fence k of the window is in slot `fences + k`, for k below `leaves`.
# A symmetric tree has 0 for `leaves`.
WINDOW = record("first_step", "last_step", "fences", "leaves")
# Consecutive windows of one width that feed the same outputs. Their tables start at byte `table`, all of one output
# before the next. `itemsize` is that of a float, or `WHOLE_LEAF_BYTES`.
CHAIN = record("first_window", "last_window", "width", "itemsize", "table", "first_output", "outputs")


class Routes(NamedTuple):
    """The tables that take a tile from its conditions' masks to leaf values."""

    steps: np.ndarray
    windows: np.ndarray
    planes: np.ndarray  # (windows, MOST_LEVELS): the slots that hold the bits of the leaf numbers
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


def lower_trees(
    models: Sequence[Trees], condition_slots: Sequence[np.ndarray], first_slot: int
) -> tuple[Routes, list[int], int]:
    """Return the tables, each chain's model, and the number of slots taken in all.

    `condition_slots` has the slot of each split's mask, as an array for each model. Fences start at `first_slot`.
    """
    parts = []
    for trees, slots in zip(models, condition_slots, strict=True):
        lower = _lower_symmetric if trees.is_symmetric else _lower
        parts.append(lower(trees, slots, first_slot))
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
        leaf_tables=np.concatenate([part.leaf_tables for part in parts], out=aligned_zeros(table_bytes, np.uint8)),
    )
    slot_count = int((routes.windows["fences"] + routes.windows["leaves"]).max())
    return routes, model_of_chain, slot_count


def arrange(trees: Trees) -> Arrangement:
    """Put one model's trees and leaves in order."""
    # Outputs are summed apart, so gathering each one's trees keeps every sum's order.
    order = np.argsort(trees.output, kind="stable")
    sizes = trees.leaf_count[order]
    starts = np.cumsum(sizes) - sizes  # leaves are numbered through all trees, in this order
    spans, leaf_order = _number_leaves(trees, order, starts)
    tree_of_node = np.searchsorted(starts, spans.low, side="right") - 1
    return Arrangement(order, starts, spans, leaf_order, tree_of_node)


def _lower_symmetric(trees: Trees, condition_slots: np.ndarray, first_slot: int) -> Routes:
    """Plan the routes of a model whose trees are all symmetric."""
    order = np.argsort(trees.output, kind="stable")
    sizes = trees.leaf_count[order]
    first_leaves = trees.first_leaves[order]
    widths = np.maximum(sizes, _width_for(sizes[sizes <= WIDTHS[-1]]))
    windows = np.zeros(len(trees), WINDOW)
    windows["fences"] = first_slot

    def values_of(first: int, last: int) -> np.ndarray:
        return trees.leaves.take(first_leaves[first:last, None] + np.arange(widths[first]), axis=0, mode="clip")

    chains, leaf_tables = _chains(trees, trees.output[order], widths, values_of)
    return Routes(make_steps([], [], [], []), windows, planes_of(trees, condition_slots)[order], chains, leaf_tables)


def planes_of(trees: Trees, condition_slots: np.ndarray) -> np.ndarray:
    """Return `(trees, MOST_LEVELS)` slots: each symmetric tree's conditions from the bottom up, and then `NO_ROWS`."""
    depths = trees.split_counts
    planes = np.full((len(trees), MOST_LEVELS), NO_ROWS, np.uint32)
    planes[np.arange(MOST_LEVELS) < depths[:, None]] = condition_slots[each_reversed(depths)]
    return planes


def _width_for(leaf_counts: np.ndarray) -> int:
    """Return the narrowest table that holds each of these numbers of leaves."""
    return next(width for width in WIDTHS if width >= leaf_counts.max(initial=0))


def _lower(trees: Trees, condition_slots: np.ndarray, first_slot: int) -> Routes:
    """Plan the routes of one model."""
    order, starts, spans, leaf_order, tree_of_node = arrange(trees)
    sizes = trees.leaf_count[order]

    # One step for each node. Every bunch uses the same slots for its fences.
    bunch_starts = starts[np.searchsorted(starts, starts // BUNCH_LEAVES * BUNCH_LEAVES)]
    bunch_of_node = bunch_starts[tree_of_node]
    to_slot = first_slot - bunch_of_node
    passed = np.where(spans.low == starts[tree_of_node], ALL_ROWS, spans.low + to_slot)
    failed = np.where(spans.high == (starts + sizes)[tree_of_node], NO_ROWS, spans.high + to_slot)
    step_order = np.lexsort([spans.depth, bunch_of_node])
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
    width = _width_for(windows["leaves"])
    planes = np.full((len(windows), MOST_LEVELS), NO_ROWS, np.uint32)
    planes[:, :8] = PLANES + np.arange(8)

    # One table of leaf values for each window.
    first_leaves = starts[tree_of_window] + leaves_before
    positions = np.minimum(first_leaves[:, None] + np.arange(width), len(leaf_order) - 1)
    values = trees.leaves[leaf_order[positions]]
    values[leaves_before > 0, 0] = -0.0
    values[leaves_left > width, -1] = -0.0
    output = trees.output[order][tree_of_window]
    widths = np.full(len(windows), width)
    chains, leaf_tables = _chains(trees, output, widths, lambda first, last: values[first:last])
    return Routes(steps, windows, planes, chains, leaf_tables)


def _number_leaves(trees: Trees, order: np.ndarray, starts: np.ndarray) -> tuple[_Spans, np.ndarray]:
    """Return each node's span, and the leaves from left to right. The trees, taken in `order`, begin at `starts`."""
    first_numbers = np.empty_like(starts)
    first_numbers[order] = starts
    low, high, depth = leaf_spans(trees, first_numbers)
    nodes = len(trees.feature)
    spans = _Spans(depth[:nodes], low=low[:nodes], middle=low[trees.right], high=high[:nodes])
    return spans, np.argsort(low[nodes:][::-1])


def _chains(
    trees: Trees, output: np.ndarray, widths: np.ndarray, values_of: Callable[[int, int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the chains and leaf tables of windows that have these outputs and widths.

    `values_of(first, last)` gives the `(windows, width, values a leaf)` leaves of one chain's windows.
    """
    boundaries = 1 + np.flatnonzero((np.diff(output) != 0) | (np.diff(widths) != 0))
    chains = []
    tables = []
    table_bytes = 0
    for first, last in pairwise([0, *boundaries.tolist(), len(output)]):
        values = values_of(first, last)
        _, width, outputs = values.shape
        if trees.has_small_whole_leaves and width <= widest_permuted(16):
            values = values.astype(np.uint16)
        chains.append((first, last, width, values.itemsize, table_bytes, output[first], outputs))
        rows = np.ascontiguousarray(values.transpose(2, 0, 1)).reshape(-1, width)
        is_permuted = width <= widest_permuted(8 * values.itemsize)
        tables.append(sliced(rows) if is_permuted else rows.view(np.uint8).ravel())
        table_bytes += values.nbytes
    return np.array(chains, CHAIN), np.concatenate(tables)
