"""Counts a tree's histograms on an Alveo card, whose kernel sums two integers a row for each of a few groups of rows.

For boosting and for variance trees, a group is a node's rows, and the integers are their two channels. A Gini tree has
a channel for each class, so a group is a node's rows of two classes, and a row's weight goes in its class's integer.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from hedgerow.config.engine_choice import card_choice
from hedgerow.config.training_file import TrainingRun
from hedgerow.engines.alveo.counting import CardHistograms
from hedgerow.engines.alveo.ownership import CardChoice, open_card
from hedgerow.engines.alveo.protocol import SLOTS
from hedgerow.training.histograms import Counter, Scales, row_integers


def training_card(run: TrainingRun) -> CardChoice | None:
    """Gives the card that a training file asks for, if any, having made sure that it can be opened."""
    if run.engine != "alveo" or not run.alveo:
        return None
    choice = card_choice(run.alveo)
    open_card(choice)
    return choice


class _Group(NamedTuple):
    """Rows that the kernel sums together."""

    rows: np.ndarray
    slot: int  # of their node, in the pool
    first_class: int = 0  # of a Gini tree's two


class CardCounter:
    """The `Counter` that uses a card. `bins` is `(rows, features)`, and `gini_classes` is 0 unless the tree is Gini.

    Any features beyond those are pages, which it leaves to another counter.
    """

    def __init__(self, bins: np.ndarray, gini_classes: int, choice: CardChoice, for_pages: Counter) -> None:
        self._histograms = CardHistograms(open_card(choice), bins, choice.timeout, choice.batch_rows)
        self._gini_classes = gini_classes
        self._first_page = bins.shape[1]
        self._for_pages = for_pages

    def start_tree(self, gradients: np.ndarray, scales: Scales) -> None:
        self._for_pages.start_tree(gradients, scales)
        addends = row_integers(gradients, scales)
        if self._gini_classes:
            self._count_bits = scales.count_bits
            self._classes = gradients[:, 0].astype(np.uint8)
            is_of_class = self._classes[:, None] % 2 == np.arange(2)
            addends = np.where(is_of_class, addends[:, 1:], 0)  # the weight, above a count of one
        self._histograms.set_addends(addends)

    def count(self, nodes: np.ndarray, order: np.ndarray, features: np.ndarray, pool: np.ndarray) -> None:
        columns = features[features < self._first_page]
        pages = features[len(columns) :]
        if len(pages):
            self._for_pages.count(nodes, order, pages, pool)
            pool[nodes["slot"], len(columns) : len(features)] = pool[nodes["slot"], : len(pages)]
        if len(columns):
            self._count_columns(nodes, order, columns, pool)

    def _count_columns(self, nodes: np.ndarray, order: np.ndarray, columns: np.ndarray, pool: np.ndarray) -> None:
        pool = pool[:, : len(columns)]
        pool[nodes["slot"]] = 0
        groups = (group for group in self._groups(nodes, order) if len(group.rows))
        while one_pass := list(islice(groups, SLOTS)):
            sums = self._histograms.count([group.rows for group in one_pass], columns)
            for group, group_sums in zip(one_pass, sums, strict=True):
                if self._gini_classes:
                    self._add_classes(group_sums, group.first_class, pool[group.slot])
                else:
                    pool[group.slot] = group_sums

    def _groups(self, nodes: np.ndarray, order: np.ndarray) -> Iterator[_Group]:
        for first, last, slot in nodes[["first", "last", "slot"]].tolist():
            rows = order[first:last]
            if self._gini_classes:
                pair_of_row = self._classes[rows] // 2
                for pair in np.unique(pair_of_row).tolist():
                    yield _Group(rows[pair_of_row == pair], slot, 2 * pair)
            else:
                yield _Group(rows, slot)

    def _add_classes(self, sums: np.ndarray, first_class: int, histograms: np.ndarray) -> None:
        """Puts two classes' `(columns, bins, 2)` sums into a node's `(columns, bins, channels)`."""
        classes = min(2, self._gini_classes - first_class)  # the last may have no partner
        histograms[..., first_class : first_class + classes] = sums[..., :classes] >> self._count_bits
        histograms[..., -1] += sums.sum(axis=-1)
