"""Lays trees out in the kernel's banks, in *ranges* of as many as the banks hold at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan
from hedgerow.engines.alveo.columns import ColumnCounter, Columns, plan_columns
from hedgerow.engines.alveo.protocol import ENTRY, SPLIT, Build
from hedgerow.forests.trees import Trees


class Range(NamedTuple):
    entries: np.ndarray
    rounds: int


class Sheet(NamedTuple):
    tests: BinPlan
    ranges: dict[int, list[Range]]  # for each output that its trees feed


def why_not_on_card(trees: Trees, build: Build) -> str | None:
    if trees.linear:
        return "its leaves are linear formulas"
    # Sums of larger leaves are all multiples of the least normal number, so none is subnormal.
    limits, sizes = np.finfo(trees.leaves.dtype), np.abs(trees.leaves)
    if ((sizes > 0) & (sizes < limits.smallest_normal / limits.eps)).any():
        return "it has leaves so small that the card's adders could round their sum to zero"
    if (depth := len(trees.levels())) > build.depth:
        return f"it has depth {depth}, and the kernel at most {build.depth}"
    if (width := _Places.of(trees).widths.max()) > build.bank_words:
        return f"a tree has {width:,} nodes on one level, and the kernel at most {build.bank_words:,}"
    counter, large = ColumnCounter(trees), np.flatnonzero(trees.leaf_count - 1 > build.columns).tolist()
    if (columns := max((counter.needed(tree, tree + 1) for tree in large), default=0)) > build.columns:
        return f"a tree needs {columns:,} columns, and the kernel has at most {build.columns}"
    return None


def lower(trees: Trees, build: Build) -> list[Sheet]:
    return [_sheet(trees.between(*span), build) for span in ColumnCounter(trees).sheets(build.columns)]


class _Places(NamedTuple):
    """Every node and leaf, tree by tree. A child's number indexes the nodes or, being negative, the leaves."""

    item: np.ndarray
    level: np.ndarray
    place: np.ndarray  # among its tree's on that level
    left_place: np.ndarray
    widths: np.ndarray  # for each tree and level

    @classmethod
    def of(cls, trees: Trees) -> "_Places":
        items, tree, parts, widths = trees.root, np.arange(len(trees)), list[list[np.ndarray]](), []
        while len(items):
            splits, place = items >= 0, np.arange(len(tree)) - np.searchsorted(tree, tree)
            children = np.repeat(tree[splits], 2)
            left_place = 2 * (np.cumsum(splits) - splits) - np.searchsorted(children, tree)
            parts.append([tree, items, np.full(len(items), len(parts)), place, left_place])
            widths.append(np.bincount(tree, minlength=len(trees)))
            items, tree = np.column_stack([trees.left[items[splits]], trees.right[items[splits]]]).ravel(), children
        tree, *rest = np.hstack(parts)
        order = np.argsort(tree, kind="stable")
        return cls._make([*(own[order] for own in rest), np.column_stack(widths)])


def _sheet(trees: Trees, build: Build) -> Sheet:
    columns, places, ranges = plan_columns(trees), _Places.of(trees), {}
    for output in range(trees.output.min(), trees.output.max() + trees.leaves.shape[1]):
        feeding = np.flatnonzero((trees.output <= output) & (output < trees.output + trees.leaves.shape[1]))
        if len(feeding):
            cuts = _cut(places.widths[feeding], build)
            ranges[output] = [
                _range(trees, feeding[first:last], output, columns, places, build.lanes) for first, last in cuts
            ]
    return Sheet(columns.tests, ranges)


def _by_round(widths: np.ndarray, lanes: int) -> np.ndarray:
    """`(rounds, lanes, levels)`. Lanes left over in the last round get a tree that is a single leaf."""
    spare = np.zeros((-len(widths) % lanes, widths.shape[1]), widths.dtype)
    spare[:, 0] = 1
    return np.vstack([widths, spare]).reshape(-1, lanes, widths.shape[1])


def _cut(widths: np.ndarray, build: Build) -> Iterator[tuple[int, int]]:
    rounds, first, used = _by_round(widths, build.lanes), 0, 0
    for number, own in enumerate(rounds):
        if np.max(used + own) > build.bank_words:
            yield first * build.lanes, number * build.lanes
            first, used = number, 0
        used = used + own
    yield first * build.lanes, len(widths)


def _range(trees: Trees, chosen: np.ndarray, output: int, columns: Columns, places: _Places, lanes: int) -> Range:
    rounds = _by_round(places.widths[chosen], lanes)
    first_address = (np.cumsum(rounds, axis=0) - rounds).reshape(-1, rounds.shape[2])
    sizes = 2 * trees.leaf_count - 1
    turn = np.repeat(np.arange(len(chosen)), sizes[chosen])
    own = np.arange(len(turn)) + (np.cumsum(sizes)[chosen] - np.cumsum(sizes[chosen]))[turn]
    item, level = places.item[own], places.level[own]

    entries, is_leaf = np.zeros(len(own), ENTRY), item < 0
    entries["is_leaf"], entries["lane"], entries["level"] = is_leaf, turn % lanes, level
    entries["address"] = first_address[turn, level] + places.place[own]
    entries["value"][is_leaf] = trees.leaves[~item[is_leaf], output - trees.output[chosen][turn[is_leaf]]]

    nodes, splits = item[~is_leaf], np.zeros(np.count_nonzero(~is_leaf), SPLIT)
    splits["left"] = first_address[turn[~is_leaf], level[~is_leaf] + 1] + places.left_place[own[~is_leaf]]
    splits["column"], splits["operand"] = columns.column[nodes], columns.operand[nodes]
    splits["is_set"], splits["missing_right"] = np.isnan(trees.threshold[nodes]), trees.missing_right[nodes]
    entries["value"][~is_leaf] = splits.view("<f8")

    # Adding -0.0 leaves every sum's bits as they were.
    spare = [(-0.0, True, lane, 0, 0, len(rounds) - 1) for lane in range(lanes - -len(chosen) % lanes, lanes)]
    return Range(np.concatenate([entries, np.array(spare, ENTRY)]), len(rounds))
