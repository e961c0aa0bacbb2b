"""Plans the way from test masks to leaf values.

Number a tree's leaves from left to right, and let *fence* k be the mask of rows that end in leaf k or beyond. A node
over leaves `low` to `high - 1`, whose right child starts at leaf k, sets one fence in one step:

    fence[k] = fence[low] where its test passes, else fence[high]

A leaf's number must fit a byte, so a larger tree is read through several overlapping *windows* of 256 leaves. Rows
outside a window land on its end leaves, which hold -0.0: the one value that leaves every sum's bits as they were.

A symmetric tree needs no fences: its tests' masks already are the bits of its leaf numbers.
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
WINDOW = record("first_step", "last_step", "fences", "leaves")
# Windows that feed the same outputs. Their tables start at byte `table`, all of one output before the next.
CHAIN = record("first_window", "last_window", "width", "itemsize", "table", "first_output", "outputs")


class Routes(NamedTuple):
    steps: np.ndarray
    windows: np.ndarray
    planes: np.ndarray  # for each window, the slots that hold the bits of the leaf numbers
    chains: np.ndarray
    leaf_tables: np.ndarray


def lower_trees(models: Sequence[Trees], tests: Sequence[np.ndarray], first_slot: int) -> tuple[Routes, list[int], int]:
    """The tables, each chain's model, and the number of slots taken. `tests` has each node's slot."""
    parts = [_lower(trees, own_tests, first_slot) for trees, own_tests in zip(models, tests, strict=True)]
    steps = windows = table_bytes = 0
    for part in parts:
        part.windows["first_step"] += steps
        part.windows["last_step"] += steps
        part.chains["first_window"] += windows
        part.chains["last_window"] += windows
        part.chains["table"] += table_bytes
        steps, windows = steps + len(part.steps), windows + len(part.windows)
        table_bytes += len(part.leaf_tables)
    routes = Routes(*(np.concatenate(tables) for tables in zip(*parts, strict=True)))
    owners = [model for model, part in enumerate(parts) for _ in part.chains]
    slots = int((routes.windows["fences"] + routes.windows["leaves"]).max())
    return routes._replace(steps=join_steps([routes.steps]), leaf_tables=aligned(routes.leaf_tables)), owners, slots


def _lower(trees: Trees, tests: np.ndarray, first_slot: int) -> Routes:
    # Outputs are summed apart, so gathering each one's trees keeps every sum's order.
    order = np.argsort(trees.output, kind="stable")
    sizes = trees.leaf_count[order]
    starts = np.cumsum(sizes) - sizes  # leaves are numbered through all trees, in this order
    depth, low, middle, high, leaf_order = _number_leaves(trees, order, starts)

    bunch_starts = starts[np.searchsorted(starts, starts // BUNCH_LEAVES * BUNCH_LEAVES)]
    tree = np.searchsorted(starts, low, side="right") - 1
    to_slot = first_slot - bunch_starts[tree]
    passed = np.where(low == starts[tree], ALL_ROWS, low + to_slot)
    failed = np.where(high == (starts + sizes)[tree], NO_ROWS, high + to_slot)
    symmetric, own_planes = _symmetric_planes(sizes, tree, depth, tests)
    step_order = np.lexsort([depth, bunch_starts[tree]])
    step_order = step_order[~symmetric[tree[step_order]]]
    steps = make_steps(middle + to_slot, tests, passed, failed)[step_order]

    counts = np.maximum(1, -(-(sizes - 2) // WINDOW_STRIDE))
    owner = np.repeat(np.arange(len(order)), counts)
    offset = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * WINDOW_STRIDE
    windows = np.zeros(len(owner), WINDOW)
    windows["last_step"] = np.searchsorted(bunch_starts[tree][step_order], bunch_starts[owner], side="right")
    windows["first_step"][1:] = windows["last_step"][:-1]
    windows["fences"] = first_slot + (starts - bunch_starts)[owner] + offset
    windows["leaves"] = np.minimum(sizes[owner] - offset, WIDTHS[-1])

    width = next(width for width in WIDTHS if width >= windows["leaves"].max())
    windows["leaves"][symmetric[owner]] = 0
    planes = np.where(symmetric[:, None], own_planes, PLANES + np.arange(8))[owner].astype(np.uint32)
    positions = np.minimum((starts[owner] + offset)[:, None] + np.arange(width), len(leaf_order) - 1)
    values = trees.leaves[leaf_order[positions]]
    values[offset > 0, 0] = values[sizes[owner] - offset > width, -1] = -0.0
    return Routes(steps, windows, planes, *_chains(values, trees.output[order][owner]))


def _number_leaves(trees: Trees, order: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each node's depth, first leaf, first leaf on the right and end; then the leaves from left to right."""
    nodes, levels = len(trees.feature), trees.levels()
    # A child indexes these directly: nodes from the front and, being negative, leaves from the back.
    size, low = np.ones((2, nodes + len(trees.leaves)), np.int64)
    depth = np.empty(nodes, np.int64)
    for level in reversed(levels):
        size[level] = size[trees.left[level]] + size[trees.right[level]]
    low[trees.root[order]] = starts
    for number, level in enumerate(levels):
        depth[level] = number
        low[trees.left[level]] = low[level]
        low[trees.right[level]] = low[level] + size[trees.left[level]]
    return depth, low[:nodes], low[trees.right], (low + size)[:nodes], np.argsort(low[nodes:][::-1])


def _symmetric_planes(
    sizes: np.ndarray, tree: np.ndarray, depth: np.ndarray, tests: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which trees are full, with one test on each level; and for those, the tests from the lowest level up."""
    bit = np.log2(sizes).astype(int)[tree] - 1 - depth
    fits = (bit >= 0) & (bit < 8)
    planes = np.full((len(sizes), 8), NO_ROWS)
    planes[tree[fits], bit[fits]] = tests[fits]
    misfits = tree[~fits | (planes[tree, bit.clip(0, 7)] != tests)]
    return np.bincount(misfits, minlength=len(sizes)) == 0, planes


def _chains(values: np.ndarray, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chains and leaf tables for `values`, which is (windows, width, values a leaf)."""
    _, width, outputs = values.shape
    first_outputs, firsts = np.unique(output, return_index=True)
    chains, tables = [], []
    for first_output, first, last in zip(first_outputs, firsts, [*firsts[1:], len(values)], strict=True):
        chains.append((first, last, width, values.itemsize, values[:first].nbytes, first_output, outputs))
        tables.append(sliced(values[first:last].transpose(2, 0, 1).reshape(-1, width)))
    return np.array(chains, CHAIN), np.concatenate(tables)
