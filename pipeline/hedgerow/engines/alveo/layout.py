"""Lays trees out in the kernel's banks, in *ranges* of as many as the banks hold at once.

The kernel walks one tree in each of its *lanes* side by side, and those trees make a *round*. A lane has a *bank* of
memory for each level, in which its trees' nodes of that level lie one tree after another.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan
from hedgerow.engines.alveo.columns import ColumnCounter, Columns, plan_columns
from hedgerow.engines.alveo.protocol import ENTRY, SPLIT, Build
from hedgerow.forests.trees import Trees


class Range(NamedTuple):
    """The trees of one run of the kernel."""

    entries: np.ndarray  # an ENTRY for each node and leaf
    rounds: int


class Sheet(NamedTuple):
    """Consecutive trees whose conditions fit in the columns of one row."""

    plan: BinPlan  # how to pack that row
    ranges: dict[int, list[Range]]  # for each output that its trees feed


def why_not_on_card(trees: Trees, build: Build) -> str | None:
    """Says why a kernel of this build cannot score the trees, or gives None if it can."""
    if trees.linear:
        return "its leaves are linear formulas"
    # Sums of larger leaves are all multiples of the least normal number, so none is subnormal.
    limits = np.finfo(trees.leaves.dtype)
    sizes = np.abs(trees.leaves)
    if ((sizes > 0) & (sizes < limits.smallest_normal / limits.eps)).any():
        return "it has leaves so small that the card's adders could round their sum to zero"
    depth = len(trees.levels())
    if depth > build.depth:
        return f"it has depth {depth}, and the kernel at most {build.depth}"
    width = _Places.of(trees).widths.max()
    if width > build.bank_words:
        return f"a tree has {width:,} nodes on one level, and the kernel at most {build.bank_words:,}"
    counter = ColumnCounter(trees)
    large_trees = np.flatnonzero(trees.leaf_count - 1 > build.columns).tolist()  # a node needs at most one column
    columns = max((counter.needed(tree, tree + 1) for tree in large_trees), default=0)
    if columns > build.columns:
        return f"a tree needs {columns:,} columns, and the kernel has at most {build.columns}"
    return None


def lower(trees: Trees, build: Build) -> list[Sheet]:
    """Lays out trees that `why_not_on_card` has passed. The sheets must be scored in this order."""
    return [_sheet(trees.between(first, last), build) for first, last in ColumnCounter(trees).sheets(build.columns)]


class _Places(NamedTuple):
    """Where every node and leaf lies in its tree. They are listed tree by tree, and within a tree level by level."""

    item: np.ndarray  # a node's number or, if negative, the leaf `~item`
    level: np.ndarray
    place: np.ndarray  # among its tree's items on that level
    left_place: np.ndarray  # its left child's, on the next level
    widths: np.ndarray  # (trees, levels): how many items

    @classmethod
    def of(cls, trees: Trees) -> "_Places":
        # All the trees go down together. `items` is one level of them all, and `tree` says whose each item is.
        items = trees.root
        tree = np.arange(len(trees))
        levels: list[list[np.ndarray]] = []
        widths = []
        while len(items):
            is_node = items >= 0
            place = np.arange(len(tree)) - np.searchsorted(tree, tree)
            tree_of_child = np.repeat(tree[is_node], 2)
            nodes_before: np.ndarray = np.cumsum(is_node) - is_node
            left_place = 2 * nodes_before - np.searchsorted(tree_of_child, tree)
            levels.append([tree, items, np.full(len(items), len(levels)), place, left_place])
            widths.append(np.bincount(tree, minlength=len(trees)))
            nodes = items[is_node]
            items = np.column_stack([trees.left[nodes], trees.right[nodes]]).ravel()
            tree = tree_of_child
        tree, item, level, place, left_place = np.hstack(levels)
        by_tree = np.argsort(tree, kind="stable")
        return cls(item[by_tree], level[by_tree], place[by_tree], left_place[by_tree], np.column_stack(widths))


def _sheet(trees: Trees, build: Build) -> Sheet:
    columns = plan_columns(trees)
    places = _Places.of(trees)
    values_a_leaf = trees.leaves.shape[1]
    ranges = {}
    for output in range(trees.output.min(), trees.output.max() + values_a_leaf):
        feeding = np.flatnonzero((trees.output <= output) & (output < trees.output + values_a_leaf))
        if len(feeding):
            spans = _range_spans(places.widths[feeding], build)
            ranges[output] = [
                _range(trees, feeding[first:last], output, columns, places, build.lanes) for first, last in spans
            ]
    return Sheet(columns.plan, ranges)


def _by_round(widths: np.ndarray, lanes: int) -> np.ndarray:
    """Deals `(trees, levels)` widths into `(rounds, lanes, levels)`. Lanes left over get a tree of a single leaf."""
    levels = widths.shape[1]
    spare = np.zeros((-len(widths) % lanes, levels), widths.dtype)
    spare[:, 0] = 1
    return np.vstack([widths, spare]).reshape(-1, lanes, levels)


def _range_spans(widths: np.ndarray, build: Build) -> Iterator[tuple[int, int]]:
    """Yields the first tree and the end of each range. A range ends before the round that would overfill a bank."""
    first_round = 0
    words_used = 0  # in each bank
    for number, round_widths in enumerate(_by_round(widths, build.lanes)):
        if np.max(words_used + round_widths) > build.bank_words:
            yield first_round * build.lanes, number * build.lanes
            first_round = number
            words_used = 0
        words_used = words_used + round_widths
    yield first_round * build.lanes, len(widths)


def _range(trees: Trees, chosen: np.ndarray, output: int, columns: Columns, places: _Places, lanes: int) -> Range:
    """Makes the entries that load the `chosen` trees into the banks, with their leaves' values for one output."""
    rounds = _by_round(places.widths[chosen], lanes)
    first_address = (np.cumsum(rounds, axis=0) - rounds).reshape(-1, rounds.shape[2])  # (trees, levels)

    # For each entry, `turn` is its tree's position among the chosen, and `index` is its position in `places`.
    item_counts = 2 * trees.leaf_count - 1
    turn = np.repeat(np.arange(len(chosen)), item_counts[chosen])
    items_skipped = np.cumsum(item_counts)[chosen] - np.cumsum(item_counts[chosen])
    index = np.arange(len(turn)) + items_skipped[turn]
    item = places.item[index]
    level = places.level[index]
    is_leaf = item < 0
    is_node = ~is_leaf

    nodes = item[is_node]
    splits = np.zeros(len(nodes), SPLIT)
    splits["left"] = first_address[turn[is_node], level[is_node] + 1] + places.left_place[index[is_node]]
    splits["column"] = columns.column[nodes]
    splits["operand"] = columns.operand[nodes]
    splits["is_set"] = np.isnan(trees.threshold[nodes])
    splits["missing_right"] = trees.missing_right[nodes]

    entries = np.zeros(len(index), ENTRY)
    entries["is_leaf"] = is_leaf
    entries["lane"] = turn % lanes
    entries["level"] = level
    entries["address"] = first_address[turn, level] + places.place[index]
    entries["value"][is_leaf] = trees.leaves[~item[is_leaf], output - trees.output[chosen][turn[is_leaf]]]
    entries["value"][is_node] = splits.view("<f8")
    return Range(np.concatenate([entries, _spare_leaves(len(chosen), len(rounds), lanes)]), len(rounds))


def _spare_leaves(tree_count: int, rounds: int, lanes: int) -> np.ndarray:
    """Makes a root for each lane that has no tree in the last round."""
    spare = np.zeros(rounds * lanes - tree_count, ENTRY)
    spare["value"] = -0.0  # adding it leaves every sum's bits as they were
    spare["is_leaf"] = True
    spare["lane"] = np.arange(lanes - len(spare), lanes)
    spare["address"] = rounds - 1
    return spare
