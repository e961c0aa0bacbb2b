"""A column is drawn as often as any other, however many features it makes."""

import numpy as np
import pytest

from hedgerow.config.training_file import TrainSpec
from hedgerow.forests.forest import Column
from hedgerow.training.draws import Draws
from hedgerow.training.feature_bins import FeatureBins, Page

PLAIN = FeatureBins(Column("x"), np.zeros(0), is_category=False)
PAGE = FeatureBins(Column("x"), np.zeros(0), is_category=True, page=Page(1, np.zeros(1)))


def test_column_is_drawn_as_its_places_or_as_its_pages():
    draws = Draws([PLAIN] * 4 + [PAGE], TrainSpec.model_construct(feature_share=0.5))
    is_drawn = np.array([np.isin(range(5), draws.features()) for _ in range(1000)])
    assert (is_drawn.sum(axis=1) == 2).all()
    assert not (is_drawn[:, 4] & is_drawn[:, 1]).any()
    assert is_drawn.mean(axis=0) == pytest.approx([0.5, 0.125, 0.5, 0.5, 0.375], abs=0.05)


def test_pages_drawn_are_the_first_and_three_of_the_later_ones():
    draws = Draws([PLAIN] * 2 + [PAGE] * 7, TrainSpec.model_construct())
    with_pages = np.array([drawn for drawn in (draws.features() for _ in range(1000)) if 1 not in drawn])
    assert with_pages.shape[1] == 5 <= draws.most_features
    assert (np.diff(with_pages) > 0).all()
    assert np.bincount(with_pages.ravel()) / len(with_pages) == pytest.approx([1, 0, 1, *[0.5] * 6], abs=0.06)


def test_single_tree_gets_both():
    assert Draws([PLAIN] * 2 + [PAGE], TrainSpec.model_construct(grow="tree")).features().tolist() == [0, 1, 2]
