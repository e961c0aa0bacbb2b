"""Trees have the shape that was asked for, however their histograms are counted."""

import numpy as np
import pandas as pd
import pytest

from hedgerow.training import grower, histograms
from tests.support.trainer import FRAME, OBJECTIVES, POLICIES, SIGNAL, booster_of, splits_of, text_of


@POLICIES
@OBJECTIVES
def test_subtraction_gives_the_trees_of_direct_counting(objective, grow, space, monkeypatch):
    counted = []
    count = histograms.count

    def note_rows(number, tasks, *rest):
        counted.append(((tasks["last"] - tasks["first"]) * (tasks["last_feature"] - tasks["first_feature"])).sum())
        count(number, tasks, *rest)

    monkeypatch.setattr(histograms, "count", note_rows)
    subtracted = text_of(space, objective, grow=grow)
    work_with_subtraction = sum(counted)
    counted.clear()
    monkeypatch.setattr(grower.Grower, "subtracts", False)
    assert text_of(space, objective, grow=grow) == subtracted
    assert work_with_subtraction < 0.6 * sum(counted)


@pytest.mark.parametrize("grow", ["depthwise", "tree"])
@pytest.mark.parametrize("cells", [1, 3, 20])
def test_levels_that_outgrow_the_pool_give_the_same_trees(grow, cells, space, monkeypatch):
    roomy = text_of(space, grow=grow)
    monkeypatch.setattr(grower, "POOL_BYTES", cells * 4096)
    assert text_of(space, grow=grow) == roomy


def test_symmetric_level_that_outgrows_the_pool_goes_by_features(space, monkeypatch):
    roomy = text_of(space, grow="symmetric")
    monkeypatch.setattr(grower, "POOL_BYTES", 1)
    assert text_of(space, grow="symmetric") == roomy


def test_symmetric_tree_has_one_condition_on_each_level(space):
    splits = splits_of(space.train(FRAME.assign(y=SIGNAL), "regression", grow="symmetric", depth=5))
    levels = splits.groupby(["tree_index", "node_depth"])
    assert (levels[["split_feature", "threshold", "missing_direction"]].nunique() == 1).all(axis=None)
    assert levels.size().tolist() == [1, 2, 4, 8, 16] * 12


def test_single_tree_stops_on_each_of_its_limits(space):
    # Gini impurity is 3/8 at the root and 1/4 after the split on a. Then b takes its right child's from 1/2 to 0.
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 0, 0, 1]}).loc[np.arange(80) % 4]

    def leaves(**keys):
        return booster_of(space.train(frame, "binary", grow="tree", **keys)).dump_model()["tree_info"][0]["num_leaves"]

    assert [leaves(), leaves(depth=1), leaves(min_rows=21), leaves(min_rows=41)] == [3, 2, 2, 1]
    assert [leaves(min_gain=0.124), leaves(min_gain=0.125)] == [3, 1]
