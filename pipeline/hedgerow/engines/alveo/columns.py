"""Plans the one-byte columns that a card's rows have.

A column holds a feature's bin among up to 254 thresholds, or the answers to up to eight of its category sets. Where a
forest needs more columns than a row has, its trees are dealt into *sheets*, each with rows of its own.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan, BinPlanner, depth_for, grouped, searches_for
from hedgerow.bins.search import MISSING, MOST_CUTS
from hedgerow.forests.trees import Trees

SETS_A_COLUMN = 8  # a bit for each


class Columns(NamedTuple):
    """How rows are packed, and where each node's condition finds its answer.

    The columns of bins come first, and then those of the sets.
    """

    plan: BinPlan
    column: np.ndarray  # for each node
    operand: np.ndarray  # for each node: the highest bin that goes left or, for a set, the bit that answers it


def plan_columns(trees: Trees) -> Columns:
    """Gives every condition of these trees a column."""
    planner = BinPlanner()
    is_set = np.isnan(trees.threshold)
    column = np.zeros(len(is_set), np.int64)
    operand = np.zeros(len(is_set), np.int64)
    searches, column[~is_set], operand[~is_set] = searches_for(trees.feature[~is_set], trees.threshold[~is_set])
    bin_columns = len(searches.feature)
    for feature, nodes in grouped(np.flatnonzero(is_set), trees.feature[is_set]):
        sets = [trees.set_of(node) for node in nodes.tolist()]
        byte, bit = np.divmod(planner.add_sets(feature, sets, trees.missing_right[nodes]), SETS_A_COLUMN)
        column[nodes] = bin_columns + byte
        operand[nodes] = 1 << bit
    return Columns(planner.plan(searches, depth_for(searches.cut_count), MISSING), column, operand)


class ColumnCounter:
    """Counts the columns that any run of a forest's trees needs, without planning them."""

    def __init__(self, trees: Trees) -> None:
        is_set = np.isnan(trees.threshold)
        threshold_or_set = trees.threshold.copy()
        set_numbers: dict[tuple[bytes, bool], int] = {}
        for node in np.flatnonzero(is_set).tolist():
            key = trees.set_of(node).tobytes(), bool(trees.missing_right[node])
            threshold_or_set[node] = set_numbers.setdefault(key, len(set_numbers))
        distinct, number = np.unique(threshold_or_set, return_inverse=True)

        # Each node's condition becomes one integer. Those of one kind can share a column, and odd kinds are sets.
        kind = 2 * trees.feature.astype(np.int64) + is_set
        self._stride = max(1, len(distinct))
        self._conditions = kind * self._stride + number
        self._first_node = np.cumsum(np.append(0, trees.leaf_count - 1))  # of each tree, and then the end

    def needed(self, first: int, last: int) -> int:
        """Counts the columns for the trees from `first` up to, but not including, `last`."""
        conditions = np.unique(self._conditions[self._first_node[first] : self._first_node[last]])
        kinds, counts = np.unique(conditions // self._stride, return_counts=True)
        room_in_column = np.where(kinds % 2, SETS_A_COLUMN, MOST_CUTS)
        return int(np.ceil(counts / room_in_column).sum())

    def sheets(self, columns: int) -> Iterator[tuple[int, int]]:
        """Yields the first tree and the end of each sheet, for rows of so many columns. Every tree must fit alone."""
        tree_count = len(self._first_node) - 1
        first = 0
        while first < tree_count:
            reach = 1  # doubles until too many trees are in reach, so that the search below stays near
            while first + reach < tree_count and self.needed(first, first + reach) <= columns:
                reach *= 2
            ends = range(first + 1, min(first + reach, tree_count) + 1)
            last = first + bisect_right(ends, columns, key=lambda end: self.needed(first, end))
            yield first, last
            first = last
