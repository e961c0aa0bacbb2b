"""Lays trees out in the kernel's banks, in *ranges* of as many as the banks hold at once.

The kernel walks one tree in each of its *lanes* side by side, and those trees make a *band*. In one *round* a walk
takes `build.depth` steps, so a band takes as many rounds as its deepest tree needs. A lane has a *bank* of memory for
each step. With 8 steps, the first bank holds levels 1, 9, 17 and so on of the lane's trees, one tree after another.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan
from hedgerow.engines.alveo.columns import ColumnCounter, Columns, plan_columns
from hedgerow.engines.alveo.pieces import CannotCutError, cut_to_fit
from hedgerow.engines.alveo.protocol import ADDS, BANK_WORDS, ENTRY, IS_LEAF, MOST_ROUNDS, RESUMES, SPLIT, Build
from hedgerow.forests.trees import Trees


class Range(NamedTuple):
    """The trees of one run of the kernel."""

    entries: np.ndarray  # an ENTRY for each node and leaf
    rounds: int
    trees: int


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
    depth = trees.depth()
    if depth > MOST_ROUNDS * build.depth:
        return f"it has depth {depth:,}, and the kernel takes at most {MOST_ROUNDS * build.depth:,}"
    if depth > build.columns:  # otherwise every path fits, since a node needs at most one column
        try:
            cut_to_fit(trees, partial(_too_large, build=build))
        except CannotCutError:
            return f"the way to one of its leaves needs more than the kernel's {build.columns} columns"
    return None


def lower(trees: Trees, build: Build) -> list[Sheet]:
    """Lays out trees that `why_not_on_card` has passed. The sheets must be scored in this order."""
    trees = cut_to_fit(trees, partial(_too_large, build=build))
    return [_sheet(trees.between(first, last), build) for first, last in ColumnCounter(trees).sheets(build.columns)]


def _too_large(trees: Trees, build: Build) -> np.ndarray:
    """Says of each tree whether it alone would overfill a bank, or a row's columns."""
    words = _by_round(_Places.of(trees).widths, build.depth).sum(axis=1)
    too_large = words.max(axis=1) > BANK_WORDS
    counter = ColumnCounter(trees)
    for tree in np.flatnonzero(~too_large & (trees.leaf_count - 1 > build.columns)).tolist():
        too_large[tree] = counter.needed(tree, tree + 1) > build.columns
    return too_large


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
            spans = _range_spans(_Bands.of(places.widths[feeding], build))
            ranges[output] = [
                _range(trees, feeding[first * build.lanes : last * build.lanes], output, columns, places, build)
                for first, last in spans
            ]
    return Sheet(columns.plan, ranges)


def _by_round(widths: np.ndarray, steps: int) -> np.ndarray:
    """Folds `(trees, levels)` widths into `(trees, rounds, steps)`, leaving out the roots. There is always a round."""
    tree_count, levels = widths.shape
    rounds = max(1, math.ceil((levels - 1) / steps))
    below_roots = np.zeros((tree_count, rounds * steps), widths.dtype)
    below_roots[:, : levels - 1] = widths[:, 1:]
    return below_roots.reshape(tree_count, rounds, steps)


class _Bands(NamedTuple):
    """Some trees, dealt into the lanes."""

    words: np.ndarray  # (bands, lanes, rounds, steps): how many items each tree has in that step's bank
    rounds: np.ndarray  # that each band takes

    @classmethod
    def of(cls, widths: np.ndarray, build: Build) -> "_Bands":
        """Deals trees with these `(trees, levels)` widths. The last band may have lanes to spare."""
        spare_lanes = -len(widths) % build.lanes
        words = _by_round(np.pad(widths, ((0, spare_lanes), (0, 0))), build.depth)
        words = words.reshape(-1, build.lanes, *words.shape[1:])
        return cls(words, words.any(axis=(1, 3)).sum(axis=1).clip(min=1))

    def first_addresses(self) -> np.ndarray:
        """Gives where each tree's items of each level below the root start in their bank, as `(trees, levels - 1)`."""
        tree_words = self.words.sum(axis=2, keepdims=True)
        of_earlier_trees = np.cumsum(tree_words, axis=0) - tree_words
        of_earlier_rounds = np.cumsum(self.words, axis=2) - self.words
        bands, lanes = self.words.shape[:2]
        return (of_earlier_trees + of_earlier_rounds).reshape(bands * lanes, -1)


def _range_spans(bands: _Bands) -> Iterator[tuple[int, int]]:
    """Yields the first band and the end of each range. A range ends before the band that the kernel has no room for."""
    first = 0
    words_used = 0  # in each bank
    rounds_used = 0
    for number, (words, rounds) in enumerate(zip(bands.words.sum(axis=2), bands.rounds, strict=True)):
        if np.max(words_used + words) > BANK_WORDS or rounds_used + rounds > MOST_ROUNDS:
            yield first, number
            first = number
            words_used = 0
            rounds_used = 0
        words_used = words_used + words
        rounds_used += rounds
    yield first, len(bands.rounds)


def _range(trees: Trees, chosen: np.ndarray, output: int, columns: Columns, places: _Places, build: Build) -> Range:
    """Makes the entries that load the `chosen` trees into the banks, with their leaves' values for one output."""
    bands = _Bands.of(places.widths[chosen], build)
    first_address = bands.first_addresses()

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
    splits["left"] = first_address[turn[is_node], level[is_node]] + places.left_place[index[is_node]]
    splits["column"] = columns.column[nodes]
    splits["operand"] = columns.operand[nodes]
    splits["is_set"] = np.isnan(trees.threshold[nodes])
    splits["missing_right"] = trees.missing_right[nodes]

    entries = np.zeros(len(index), ENTRY)
    entries["flags"][is_leaf] = IS_LEAF
    entries["lane"] = turn % build.lanes
    entries["value"][is_leaf] = trees.leaves[~item[is_leaf], output - trees.output[chosen][turn[is_leaf]]]
    entries["value"][is_node] = splits.view("<f8")

    is_below = level > 0
    entries["bank"][is_below] = 1 + (level[is_below] - 1) % build.depth
    entries["address"][is_below] = first_address[turn[is_below], level[is_below] - 1] + places.place[index[is_below]]
    starts = _round_starts(entries[~is_below], bands.rounds, build.lanes)
    return Range(np.concatenate([starts, entries[is_below]]), int(bands.rounds.sum()), len(chosen))


def _round_starts(roots: np.ndarray, band_rounds: np.ndarray, lanes: int) -> np.ndarray:
    """Makes the entries of bank 0, which tell each lane what to do in each round, from those of the trees' roots."""
    band_roots = np.zeros(len(band_rounds) * lanes, ENTRY)
    band_roots["value"] = -0.0  # for the spare lanes: adding it leaves every sum's bits as they were
    band_roots["flags"] = IS_LEAF
    band_roots[: len(roots)] = roots

    starts = np.repeat(band_roots.reshape(-1, lanes), band_rounds, axis=0)  # (rounds, lanes)
    round_numbers = np.arange(len(starts))
    band_ends = np.cumsum(band_rounds)
    starts["lane"] = np.arange(lanes)
    starts["address"] = round_numbers[:, None]
    starts["flags"][np.setdiff1d(round_numbers, band_ends - band_rounds)] |= RESUMES
    starts["flags"][band_ends - 1] |= ADDS
    return starts.ravel()
