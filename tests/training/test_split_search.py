"""Each split is the best one, by scikit-learn's choice or by trying them all."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hedgerow
from tests.support.exact import assert_same_bits
from tests.support.trainer import OBJECTIVES, POLICIES, booster_of
from tests.support.training import classes


def count_same_splits(ours, theirs, node=0):
    """Asserts that LightGBM's dump and scikit-learn's arrays have the same splits, and returns how many there are."""
    if theirs.children_left[node] < 0:
        assert ours["leaf_count"] == theirs.n_node_samples[node]
        return 0
    assert (ours["split_feature"], ours["internal_count"]) == (theirs.feature[node], theirs.n_node_samples[node])
    sides = ("left_child", theirs.children_left), ("right_child", theirs.children_right)
    return 1 + sum(count_same_splits(ours[side], theirs, children[node]) for side, children in sides)


@OBJECTIVES
@pytest.mark.parametrize("weighted", [False, True])
def test_single_tree_picks_the_splits_of_scikit_learn(objective, weighted, space):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.integers(0, [2, 5, 12, 40, 200], (6000, 5)) / 4).add_prefix("f")
    rows.loc[rng.random(len(rows)) < 0.1, "f2"] = np.nan
    signal = (
        rows.f0 * rows.f1 * 8 + np.sin(rows.f3) + rows.f2.fillna(-1) / 2 - rows.f4 / 40 + rng.normal(size=len(rows))
    )
    labels = signal if objective == "regression" else classes(signal, 2 if objective == "binary" else 4)
    weights = rng.integers(1, 1000, len(rows)) if weighted else np.ones(len(rows))
    keys = {"grow": "tree", "depth": 5, "min_rows": 40, "input": {"weight": "w"}}
    booster = booster_of(space.train(rows.assign(y=labels, w=weights), objective, **keys))
    kind = DecisionTreeRegressor if objective == "regression" else DecisionTreeClassifier
    theirs = kind(max_depth=5, min_samples_leaf=40, min_impurity_decrease=1e-12, random_state=0).fit(
        rows, labels, weights
    )
    assert count_same_splits(booster.dump_model()["tree_info"][0]["tree_structure"], theirs.tree_) > 15
    if objective == "regression":
        np.testing.assert_allclose(booster.predict(rows), theirs.predict(rows), rtol=0, atol=1e-6)  # float32 gradients
    else:
        assert_same_bits(
            booster.predict(rows), theirs.predict_proba(rows)[:, 1 if objective == "binary" else slice(None)]
        )


@POLICIES
@pytest.mark.parametrize(("like", "expected"), [(-1, [0, 0, 1]), (1, [1, 0, 1]), (None, [1, 0, 0])])
def test_missing_values_learn_their_side(grow, like, expected, space):
    x = np.tile([np.nan, -1, 1], 100)
    frame = pd.DataFrame({"x": x, "y": np.isnan(x) if like is None else np.nan_to_num(x, nan=like) > 0})
    booster = booster_of(space.train(frame, "binary", grow=grow, depth=1))
    assert booster.predict(x[:3, None]).round().tolist() == expected


@pytest.mark.parametrize("ones", [30, 70])
def test_missing_value_that_training_never_met_follows_most_rows(ones, space):
    x = (np.arange(100) < ones) * 1.0
    trained = space.train(pd.DataFrame({"x": x, "y": x}), "binary", grow="tree")
    assert booster_of(trained).predict(np.array([[np.nan]])).tolist() == [ones > 50]


@pytest.mark.parametrize("seed", range(4))
def test_category_splits_on_the_best_of_all_subsets(seed, space):
    rng = np.random.default_rng(seed)
    words = np.array([*"abcdefg", None])
    codes = rng.choice(8, 1000, p=rng.dirichlet([3] * 8))
    frame = pd.DataFrame({"word": words[codes], "y": rng.normal(size=8)[codes] + rng.normal(size=1000)})
    trained = space.train(frame, "regression", grow="tree", depth=1, min_rows=1)
    sides = (np.array(subset)[codes] for subset in itertools.product([0, 1], repeat=8))
    least = min(np.mean((frame.y - frame.y.groupby(side).transform("mean")) ** 2) for side in sides)
    assert np.mean((hedgerow.load_model(trained.output).predict(frame) - frame.y) ** 2) == pytest.approx(least)


def test_categories_whose_means_barely_differ_are_still_sorted(space):
    """Only the cut in the middle leaves enough rows on each side, and it falls among the close ones."""
    means = np.random.default_rng(0).permutation([-100.0, 10.0, *(1 + np.arange(38) * 1e-5)])
    frame = pd.DataFrame({"word": np.arange(40).astype(str), "y": means})
    trained = space.train(frame, "regression", grow="tree", depth=1, min_rows=20)
    predicted = hedgerow.load_model(trained.output).predict(frame)
    np.testing.assert_array_equal(predicted > predicted.min(), means > np.median(means))
