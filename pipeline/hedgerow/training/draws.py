"""Draws the rows and features that each tree learns from. The draws depend on the seed, and never on the threads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.config.training_file import TrainSpec
from hedgerow.kernels.hashing import SPREAD
from hedgerow.kernels.jit import inline
from hedgerow.training.feature_bins import FeatureBins, without_pages

# For a column of many categories, so many of the trees get pages, and the rest get its places. With both, a tree could
# tell from a category's places which fold a row is in, and so fit the folds' labels.
PAGES_SHARE = 0.75
# A page takes as long to search as any other feature. So such a tree gets the first, which has the commonest
# categories, and draws only so many of the later ones.
LATER_PAGES = 3


class RowDraw(NamedTuple):
    """One tree's rows. They are not stored, since `is_drawn` tells them by their numbers."""

    share: float
    key: int


class Draws:
    """Gives each tree in turn its draws. A single tree gets everything."""

    def __init__(self, features: Sequence[FeatureBins], spec: TrainSpec) -> None:
        self._is_boosted = spec.grow != "tree"
        self._row_share = float(spec.row_share) if self._is_boosted else 1.0
        feature_share = spec.feature_share if self._is_boosted else 1
        self._random = np.random.default_rng(spec.seed)
        self._feature_count = len(features)
        self._column_count = len(without_pages(features))
        self._pages_of: dict[int, list[int]] = {}  # as features, for each column that has any
        for number, feature in enumerate(features):
            if feature.page:
                self._pages_of.setdefault(feature.page.owner, []).append(number)
        self._drawn_count = max(1, round(feature_share * self._column_count))
        page_counts = sorted(min(len(pages), 1 + LATER_PAGES) for pages in self._pages_of.values())
        self.most_features = self._drawn_count + sum(page_counts[-self._drawn_count :])

    def rows(self) -> RowDraw:
        return RowDraw(self._row_share, int(self._random.integers(1 << 62)))

    def features(self) -> np.ndarray:
        """Gives the numbers of the drawn features, in ascending order."""
        is_chosen = np.zeros(self._feature_count, bool)
        is_chosen[: self._column_count] = self._random.permutation(self._column_count) < self._drawn_count
        for column, pages in self._pages_of.items():
            if not self._is_boosted:
                is_chosen[pages] = True
            elif is_chosen[column] and self._random.random() < PAGES_SHARE:
                later = self._random.permutation(pages[1:])[:LATER_PAGES]
                is_chosen[[pages[0], *later]] = True
                is_chosen[column] = False  # a tree gets the pages or the places, never both
        return np.flatnonzero(is_chosen)


@inline
def is_drawn(row: int, draw: RowDraw) -> bool:
    """Hashes the row's number with the key, into a lot from 0 to 1."""
    bits = np.uint64(draw.key + row) * SPREAD
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * SPREAD
    lot = np.int64(bits >> np.uint64(11)) * 2.0**-53
    return bool(lot < draw.share)
