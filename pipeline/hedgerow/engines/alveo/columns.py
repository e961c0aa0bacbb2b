"""Plans the one-byte columns that a card's rows have.

A column holds a feature's bin among up to 254 thresholds, or the answers to up to eight of its category sets. Where a
forest needs more columns than a row has, its trees are dealt into *sheets*, each with rows of its own.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan, BinPlanner, grouped
from hedgerow.bins.search import MISSING, MOST_CUTS
from hedgerow.forests.trees import Trees


class Columns(NamedTuple):
    """The searches' columns come first, and then those of the sets."""

    tests: BinPlan
    column: np.ndarray  # for each node
    operand: np.ndarray


def plan_columns(trees: Trees) -> Columns:
    planner, is_set = BinPlanner(), np.isnan(trees.threshold)
    column, operand = np.zeros((2, len(is_set)), np.int64)
    searches = 0
    for feature, nodes in grouped(np.flatnonzero(~is_set), trees.feature[~is_set]):
        cuts, ranks = np.unique(trees.threshold[nodes], return_inverse=True)
        column[nodes], operand[nodes] = searches + ranks // MOST_CUTS, ranks % MOST_CUTS
        for own in np.split(cuts, range(MOST_CUTS, len(cuts), MOST_CUTS)):
            planner.add_search(feature, own, len(own).bit_length(), MISSING)
            searches += 1
    for feature, nodes in grouped(np.flatnonzero(is_set), trees.feature[is_set]):
        bits = planner.add_sets(feature, list(map(trees.set_of, nodes.tolist())), trees.missing_right[nodes])
        byte, bit = np.divmod(bits, 8)
        column[nodes], operand[nodes] = searches + byte, 1 << bit
    return Columns(planner.plan(), column, operand)


class ColumnCounter:
    """How many columns any run of a forest's trees needs."""

    def __init__(self, trees: Trees) -> None:
        is_set, which, sets = np.isnan(trees.threshold), trees.threshold.copy(), dict[tuple[bytes, bool], int]()
        for node in np.flatnonzero(is_set).tolist():
            which[node] = sets.setdefault((trees.set_of(node).tobytes(), bool(trees.missing_right[node])), len(sets))
        values, number = np.unique(which, return_inverse=True)
        self._stride = max(1, len(values))
        self._tests = (2 * trees.feature.astype(np.int64) + is_set) * self._stride + number
        self._first_node = np.cumsum(np.append(0, trees.leaf_count - 1))

    def needed(self, first: int, last: int) -> int:
        tests = np.unique(self._tests[self._first_node[first] : self._first_node[last]])
        kinds, counts = np.unique(tests // self._stride, return_counts=True)
        return int(np.ceil(counts / np.where(kinds % 2, 8, MOST_CUTS)).sum())

    def sheets(self, columns: int) -> Iterator[tuple[int, int]]:
        """The first tree and the end of each. Every tree must fit alone."""
        first, count = 0, len(self._first_node) - 1
        while first < count:
            reach = 1
            while first + reach < count and self.needed(first, first + reach) <= columns:
                reach *= 2
            ends = range(first + 1, min(first + reach, count) + 1)
            last = first + bisect_right(ends, columns, key=lambda end: self.needed(first, end))
            yield first, last
            first = last
