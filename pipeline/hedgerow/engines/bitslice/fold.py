"""Folds out of the trees the conditions that one owner's features decide, and plans the routes of what is left.

The routes are like those of `lower_trees`, but each window has a leaf table just wide enough for its own leaves.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.engines.bitslice.lower_trees import (
    WHOLE_LEAF_BYTES,
    WIDTHS,
    WINDOW_STRIDE,
    Arrangement,
    Routes,
    arrange,
    planes_of,
)
from hedgerow.engines.bitslice.masks import ALL_ROWS, BLOCK_ROWS, LOOKAHEAD, NO_ROWS, PLANES
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import CACHE_LINE, aligned_zeros, inline, kernel, on_demand, record
from hedgerow.kernels.lanes import constant, load, pointer
from hedgerow.kernels.table_lookup import store_sliced

TINY, NARROW, MIDDLING, WIDE = map(constant, (16, *WIDTHS))
ONE_LEAF = 1  # the width of a window that needs no routing
MOST_OWNERS = 64  # so many of a block's first rows have their answers in the lowest bits of consecutive bytes
OPEN = 2  # in place of an answer, for a condition that the owner does not decide

# A symmetric tree has `levels` conditions, and any other has 0.
TREE = record("first_node", "first_leaf", "leaves", "levels")
# Trees that feed the same outputs. `leaves` is the address of their model's leaf values.
TREE_CHAIN = record("first_tree", "last_tree", "model", "leaves", "itemsize", "first_output", "outputs")
# As a `WINDOW`. Its leaf tables, one for each output, start at byte `table` and are `table_bytes` apart.
FOLDED_WINDOW = record("first_step", "last_step", "fences", "leaves", "width", "table", "table_bytes")
# The slot of a node's condition, the span of the leaves under it, and its children. A tree's leaves count from 0,
# and its nodes after them.
NODE = np.dtype([(name, np.uint32) for name in ("slot", "low", "middle", "high", "left", "right")])


class Foldable(NamedTuple):
    """Several models' trees, with each model's leaves numbered from left to right."""

    nodes: np.ndarray  # tree by tree, parents first
    trees: np.ndarray
    planes: np.ndarray  # (trees, 8): a symmetric tree's conditions, from the bottom up
    chains: np.ndarray
    first_fence: int  # the slot of fence 0, which every tree uses in turn


def make_foldable(
    models: Sequence[Trees], condition_slots: Sequence[np.ndarray], first_fence: int
) -> tuple[Foldable, list[np.ndarray]]:
    """Return the tables, and the arrays of leaf values that they point at, which must be kept."""
    nodes, tree_records, planes, chains, leaves = [], [], [], [], []
    first_node = first_tree = 0
    for model, (trees, slots) in enumerate(zip(models, condition_slots, strict=True)):
        arranged = arrange(trees)
        nodes.append(_nodes_of(trees, slots[trees.split_of_node], arranged))

        records = np.zeros(len(trees), TREE)
        records["first_node"] = first_node + arranged.starts - np.arange(len(trees))
        records["leaves"] = trees.leaf_count[arranged.order]
        records["first_leaf"] = arranged.starts
        if trees.is_symmetric:
            records["levels"] = np.log2(records["leaves"])
            planes.append(planes_of(trees, slots)[arranged.order, :8])
        else:
            planes.append(np.full((len(trees), 8), NO_ROWS))
        tree_records.append(records)

        values = np.ascontiguousarray(trees.leaves[arranged.leaf_order])
        if trees.has_small_whole_leaves and not trees.is_symmetric:  # teams take floats
            values = values.astype(np.uint16)
        leaves.append(values)
        for output, count in zip(*np.unique(trees.output, return_counts=True), strict=True):
            last_tree = first_tree + count
            chains.append((first_tree, last_tree, model, values.ctypes.data, values.itemsize, output, values.shape[1]))
            first_tree = last_tree
        first_node += trees.node_count
    foldable = Foldable(
        nodes=np.concatenate(nodes),
        trees=np.concatenate(tree_records),
        planes=np.concatenate(planes).astype(np.uint32),
        chains=np.array(chains, TREE_CHAIN),
        first_fence=first_fence,
    )
    return foldable, leaves


def _nodes_of(trees: Trees, slots: np.ndarray, arranged: Arrangement) -> np.ndarray:
    """Return a NODE for each of one model's nodes."""
    spans = arranged.spans
    tree = arranged.tree_of_node
    first_leaf = arranged.starts[tree]
    order = np.lexsort([spans.depth, tree])
    first_node = first_leaf - tree  # each tree has one node fewer than it has leaves
    numbers = np.argsort(order) - first_node + trees.leaf_count[arranged.order][tree]

    nodes = np.zeros(len(slots), NODE)
    nodes["slot"] = slots
    nodes["low"] = spans.low - first_leaf
    nodes["middle"] = spans.middle - first_leaf
    nodes["high"] = spans.high - first_leaf
    nodes["left"] = np.where(trees.left < 0, nodes["low"], numbers[trees.left.clip(0)])
    nodes["right"] = np.where(trees.right < 0, nodes["middle"], numbers[trees.right.clip(0)])
    return nodes[order]


def most_table_bytes(unfolded: Routes) -> int:
    """Return the room that one owner's leaf tables may need: that of the unfolded tables, at four bytes a leaf or more.

    Whole leaves that take two bytes when unfolded may be kept as float32 for folding.
    """
    chains = unfolded.chains
    values = (chains["last_window"] - chains["first_window"]) * chains["width"] * chains["outputs"]
    return int((values * np.maximum(chains["itemsize"], 4)).sum())


class Folded(NamedTuple):
    """One thread's room for the routes of some owners, end to end."""

    steps: np.ndarray
    windows: np.ndarray
    planes: np.ndarray
    leaf_tables: np.ndarray
    chain_starts: np.ndarray  # the first window of each chain of each owner, and then the end of the last
    # These serve one tree at a time.
    live_leaves: np.ndarray  # those that the owner can reach
    is_live: np.ndarray  # for each leaf, and then each node
    live_before: np.ndarray  # for each leaf, how many to its left are live
    fences: np.ndarray  # the slot of each fence
    open_nodes: np.ndarray  # those that are live and undecided
    values: np.ndarray  # one leaf table, before it is sliced

    @classmethod
    def of(cls, foldable: Foldable, unfolded: Routes, most_leaves: int, owners: int) -> "Folded":
        """Make room for owners that decide nothing, and so need as much as the `unfolded` routes."""
        windows = owners * len(unfolded.windows)
        return cls(
            steps=np.zeros((owners * len(unfolded.steps) + LOOKAHEAD, 4), np.uint32),
            windows=np.zeros(windows, FOLDED_WINDOW),
            planes=np.zeros((windows, 8), np.uint32),
            leaf_tables=aligned_zeros(owners * most_table_bytes(unfolded), np.uint8),
            chain_starts=np.zeros(owners * len(foldable.chains) + 1, np.int64),
            live_leaves=np.zeros(most_leaves + 1, np.uint32),
            is_live=np.zeros(2 * most_leaves, np.uint8),
            live_before=np.zeros(most_leaves + 1, np.uint32),
            fences=np.array([ALL_ROWS, *(foldable.first_fence + 1 + np.arange(most_leaves))], np.uint32),
            open_nodes=np.zeros(most_leaves, np.uint32),
            values=aligned_zeros(len(WIDE), np.float64),
        )


@inline
def _fold_tree(foldable: Foldable, tree: Any, answers: np.ndarray, folded: Folded, first_step: int) -> int:
    """List the leaves that the owner can reach, write a step for each open node that it can, and count the leaves.

    A branch on an answer would be mispredicted, so entries are written in any case, and kept by moving a count on.
    Indexes are unsigned, so that numba does not test for negative ones.
    """
    nodes = foldable.nodes[tree.first_node :]
    leaves = np.uint64(tree.leaves)
    is_live = folded.is_live
    live_before = folded.live_before

    is_live[leaves if tree.leaves > 1 else np.uint64(0)] = True  # the root
    open_count = np.uint64(0)
    for number in range(leaves - np.uint64(1)):
        node = nodes[number]
        is_open = answers[node.slot] >> 1
        goes_right = answers[node.slot] & 1
        is_reached = is_live[leaves + number]
        is_live[node.left] = is_reached & ~goes_right
        is_live[node.right] = is_reached & (goes_right | is_open)
        folded.open_nodes[open_count] = number
        open_count += np.uint64(is_reached & is_open)

    first_leaf = np.uint64(tree.first_leaf)
    leaf_count = np.uint64(0)
    for leaf in range(leaves):
        live_before[leaf] = leaf_count
        folded.live_leaves[leaf_count] = first_leaf + leaf
        leaf_count += is_live[leaf]
    live_before[leaves] = leaf_count

    fences = folded.fences
    fences[leaf_count] = NO_ROWS
    steps = folded.steps[first_step:]
    for number in range(open_count):
        node = nodes[folded.open_nodes[number]]
        steps[number, 0] = fences[live_before[node.middle]]
        steps[number, 1] = node.slot
        steps[number, 2] = fences[live_before[node.low]]
        steps[number, 3] = fences[live_before[node.high]]
    fences[leaf_count] = foldable.first_fence + np.int64(leaf_count)
    return int(np.int64(leaf_count))


@inline
def fold_symmetric(
    tree: Any, conditions: np.ndarray, answers: np.ndarray, live_leaves: np.ndarray, planes: np.ndarray
) -> int:
    """Put the open levels' conditions in `planes`, list the leaves that the owner can reach, and count those."""
    first_leaf = tree.first_leaf
    for level in range(tree.levels):
        first_leaf += (answers[conditions[level]] & 1) << level
    live_leaves[0] = first_leaf
    for bit in range(8):
        planes[bit] = NO_ROWS
    open_levels = 0
    for level in range(tree.levels):
        if answers[conditions[level]] == OPEN:
            planes[open_levels] = conditions[level]
            for leaf in range(1 << open_levels):
                live_leaves[(1 << open_levels) + leaf] = live_leaves[leaf] + (1 << level)
            open_levels += 1
    return 1 << open_levels


@inline
def _width_for(leaves: int) -> int:
    if leaves == 1:
        return ONE_LEAF
    if leaves <= len(TINY):
        return len(TINY)
    if leaves <= len(NARROW):
        return len(NARROW)
    return len(MIDDLING) if leaves <= len(MIDDLING) else len(WIDE)


@on_demand
def _slice(width: Any, values: Any, table: Any) -> None:
    for first in range(0, len(width), len(TINY)):
        store_sliced(table, width, first, load(values, first, TINY))


@on_demand
def _write_tables(dtype: Any, chain: Any, window: Any, folded: Folded, first: int, leaf_count: int) -> None:
    """Write the leaf tables of the window that starts at live leaf `first`, of `leaf_count` in the tree."""
    leaves = pointer(chain.leaves, dtype)
    values = pointer(folded.values.ctypes.data, dtype)
    live_leaves = folded.live_leaves[first:]
    width = window.width
    outputs = chain.outputs
    for output in range(outputs):
        for leaf in range(min(leaf_count - first, width)):
            values[leaf] = leaves[live_leaves[leaf] * outputs + output]
        # Rows outside the window land on its end leaves.
        if first:
            values[0] = -0.0
        if leaf_count - first > width:
            values[width - 1] = -0.0
        table = pointer(folded.leaf_tables.ctypes.data + window.table + output * window.table_bytes, dtype)
        if width == ONE_LEAF:
            table[0] = values[0]
        elif width == len(TINY):
            _slice(TINY, values, table)
        elif width == len(NARROW):
            _slice(NARROW, values, table)
        elif width == len(MIDDLING):
            _slice(MIDDLING, values, table)
        else:
            _slice(WIDE, values, table)


@inline
def _fold_owner(foldable: Foldable, answers: np.ndarray, folded: Folded, owner: int, ends: Any) -> Any:
    """Append one owner's routes. `ends`, and the result, count the steps, windows and bytes of tables in use."""
    step_count, window_count, table_end = ends
    for chain_number, chain in enumerate(foldable.chains):
        for number in range(chain.first_tree, chain.last_tree):
            tree = foldable.trees[number]
            first_step = step_count
            if tree.levels:
                planes = folded.planes[window_count]
                leaf_count = fold_symmetric(tree, foldable.planes[number], answers, folded.live_leaves, planes)
            else:
                leaf_count = _fold_tree(foldable, tree, answers, folded, first_step)
                step_count += leaf_count - 1
            for first in range(0, max(leaf_count - 2, 1), WINDOW_STRIDE):
                leaves = min(leaf_count - first, len(WIDE))
                window = folded.windows[window_count]
                window.first_step = step_count if first else first_step
                window.last_step = step_count
                window.fences = foldable.first_fence + first
                window.leaves = 0 if tree.levels else leaves
                window.width = _width_for(leaves)
                window.table = table_end
                window.table_bytes = max(window.width * chain.itemsize, CACHE_LINE)
                if not tree.levels:
                    for bit in range(8):
                        folded.planes[window_count, bit] = PLANES + bit if leaves > 1 << bit else NO_ROWS
                if chain.itemsize == WHOLE_LEAF_BYTES:
                    _write_tables(np.uint16, chain, window, folded, first, leaf_count)
                elif chain.itemsize == 4:
                    _write_tables(np.float32, chain, window, folded, first, leaf_count)
                else:
                    _write_tables(np.float64, chain, window, folded, first, leaf_count)
                table_end += chain.outputs * window.table_bytes
                window_count += 1
        folded.chain_starts[owner * len(foldable.chains) + chain_number + 1] = window_count
    return step_count, window_count, table_end


@inline
def read_answers(masks: np.ndarray, owner: int, decided: np.ndarray, answers: np.ndarray) -> None:
    """Copy one owner's bit of each decided slot to `answers`."""
    mask_bytes = pointer(masks.ctypes.data, np.uint8)
    for slot in decided:
        answers[slot] = mask_bytes[slot * (BLOCK_ROWS // 8) + owner] & 1


@kernel
def fold(
    foldable: Foldable, masks: np.ndarray, owners: int, decided: np.ndarray, answers: np.ndarray, folded: Folded
) -> None:
    """Fill `folded` for up to `MOST_OWNERS` owners, which are the first rows of masks of one block.

    `decided` has the slots of their conditions. `answers` has a byte for every slot, which is `OPEN` for the others.
    """
    ends = np.intp(0), np.intp(0), np.intp(0)  # with plain zeros, numba would compile `_fold_owner` twice
    for owner in range(owners):
        read_answers(masks, owner, decided, answers)
        ends = _fold_owner(foldable, answers, folded, owner, ends)
