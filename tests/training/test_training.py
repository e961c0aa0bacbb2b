"""The trainer's trees: against LightGBM as their reader, scikit-learn as a peer, and the trainer itself."""

import itertools
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import lightgbm
import numba
import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hedgerow
from hedgerow.training import dataset, grower, histograms, row_order
from tests.support.exact import assert_same_bits, rows_on_splits
from tests.support.training import WORDS, classes, mixed_task

FRAME, SIGNAL = mixed_task(3000, words=[*WORDS, "日本", 'a"b'])
LABELS = {"regression": SIGNAL, "binary": classes(SIGNAL), "multiclass": classes(SIGNAL, 3)}
CATEGORIES = dict.fromkeys(["word", "shop", "flag"], "category")
POLICIES = pytest.mark.parametrize("grow", ["depthwise", "symmetric", "tree"])
OBJECTIVES = pytest.mark.parametrize("objective", LABELS)


def booster_of(trained):
    return lightgbm.Booster(model_file=trained.output)


def splits_of(trained):
    nodes = booster_of(trained).trees_to_dataframe()
    return nodes[nodes.split_feature.notna()]


@POLICIES
@OBJECTIVES
def test_lightgbm_loads_the_model_and_gives_our_bits(objective, grow, space):
    labels = LABELS[objective]
    trained = space.train(FRAME.assign(y=labels), objective, grow=grow, input={"categorical": "shop"})
    booster, model = booster_of(trained), hedgerow.load_model(trained.output)
    fresh = mixed_task(500, seed=1, words=[*WORDS, "日本", "new", None])[0].replace({"shop": {3: 4}})
    for data in FRAME, fresh, rows_on_splits(model.member.forest, 2000):
        theirs = booster.predict(data if isinstance(data, np.ndarray) else data.astype(CATEGORIES), raw_score=True)
        assert_same_bits(model.predict(data, raw=True), theirs)
    # The loss comes from the binned rows, so this also shows that the file sends each row where training did.
    predicted = booster.predict(FRAME.astype(CATEGORIES))
    loss = np.mean((predicted - labels) ** 2) if objective == "regression" else log_loss(labels, predicted)
    assert trained.loss[-1] == pytest.approx(loss, rel=1e-9)
    assert {"word", "shop", "x", "page_views"} <= set(splits_of(trained).split_feature)


def text_of(space, objective="binary", **keys):
    frame = FRAME.assign(y=LABELS[objective], w=np.random.default_rng(0).exponential(size=len(FRAME)))
    return Path(space.train(frame, objective, input={"weight": "w"}, depth=7, min_rows=3, **keys).output).read_text()


@POLICIES
@OBJECTIVES
def test_subtraction_gives_the_trees_of_direct_counting(objective, grow, space, monkeypatch):
    counted, count = [], histograms.count

    def note_rows(number, tasks, *rest):
        counted.append(((tasks["last"] - tasks["first"]) * (tasks["last_feature"] - tasks["first_feature"])).sum())
        count(number, tasks, *rest)

    monkeypatch.setattr(histograms, "count", note_rows)
    subtracted, fewer = text_of(space, objective, grow=grow), sum(counted)
    monkeypatch.setattr(grower.Grower, "subtracts", False)
    assert text_of(space, objective, grow=grow) == subtracted
    assert fewer < 0.6 * (sum(counted) - fewer)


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


@POLICIES
def test_threads_and_their_layer_change_nothing(grow, space):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5 * row_order.CHUNK_ROWS + 7, 37))).add_prefix("f")
    frame["y"] = frame.f0 * frame.f36 + frame.f17 + rng.normal(size=len(frame))
    trained = space.train(frame, "regression", grow=grow, trees=3, run={"workers": 1})
    assert trained.loss[-1] == pytest.approx(
        np.mean((booster_of(trained).predict(frame.drop(columns="y")) - frame.y) ** 2)
    )
    alone, config = (space.folder / "model.txt").read_text(), space.folder / "train.yaml"
    keys = {"input": {"path": "in", "label": "y"}, "objective": "regression", "grow": grow, "trees": 3}
    config.write_text(yaml.safe_dump(keys | {"output": "other.txt", "run": {"workers": 5}}))
    layer = {"NUMBA_NUM_THREADS": "5"} | ({"NUMBA_THREADING_LAYER": "workqueue"} if grow == "symmetric" else {})
    subprocess.run([sys.executable, "-m", "hedgerow", "train", config], check=True, env=os.environ | layer)
    assert (space.folder / "other.txt").read_text() == alone


def test_tbb_is_used_where_it_is_installed(space):
    if not list(metadata.distributions(name="tbb")):
        pytest.skip("TBB has no wheel for this machine")
    text_of(space)
    assert numba.threading_layer() == "tbb"


def test_seed_draws_the_sample_for_the_bins(space, monkeypatch):
    monkeypatch.setattr(dataset, "MOST_SAMPLE_ROWS", 1000)
    assert text_of(space, seed=1) == text_of(space, seed=1) != text_of(space, seed=2)


def same_splits(ours, theirs, node=0):
    """Of LightGBM's dump and scikit-learn's arrays. It returns how many there are."""
    if theirs.children_left[node] < 0:
        assert ours["leaf_count"] == theirs.n_node_samples[node]
        return 0
    assert (ours["split_feature"], ours["internal_count"]) == (theirs.feature[node], theirs.n_node_samples[node])
    sides = ("left_child", theirs.children_left), ("right_child", theirs.children_right)
    return 1 + sum(same_splits(ours[side], theirs, children[node]) for side, children in sides)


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
    assert same_splits(booster.dump_model()["tree_info"][0]["tree_structure"], theirs.tree_) > 15
    if objective == "regression":
        np.testing.assert_allclose(booster.predict(rows), theirs.predict(rows), rtol=0, atol=1e-6)  # float32 gradients
    else:
        assert_same_bits(
            booster.predict(rows), theirs.predict_proba(rows)[:, 1 if objective == "binary" else slice(None)]
        )


def test_single_tree_stops_on_each_of_its_limits(space):
    # Gini impurity is 3/8 at the root and 1/4 after the split on a. Then b takes its right child's from 1/2 to 0.
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 0, 0, 1]}).loc[np.arange(80) % 4]

    def leaves(**keys):
        return booster_of(space.train(frame, "binary", grow="tree", **keys)).dump_model()["tree_info"][0]["num_leaves"]

    assert [leaves(), leaves(depth=1), leaves(min_rows=21), leaves(min_rows=41)] == [3, 2, 2, 1]
    assert [leaves(min_gain=0.124), leaves(min_gain=0.125)] == [3, 1]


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
    rng, words = np.random.default_rng(seed), np.array([*"abcdefg", None])
    codes = rng.choice(8, 1000, p=rng.dirichlet([3] * 8))
    frame = pd.DataFrame({"word": words[codes], "y": rng.normal(size=8)[codes] + rng.normal(size=1000)})
    trained = space.train(frame, "regression", grow="tree", depth=1, min_rows=1)
    sides = (np.array(own)[codes] for own in itertools.product([0, 1], repeat=8))
    least = min(np.mean((frame.y - frame.y.groupby(side).transform("mean")) ** 2) for side in sides)
    assert np.mean((hedgerow.load_model(trained.output).predict(frame) - frame.y) ** 2) == pytest.approx(least)


def test_symmetric_tree_has_one_test_on_each_level(space):
    splits = splits_of(space.train(FRAME.assign(y=SIGNAL), "regression", grow="symmetric", depth=5))
    levels = splits.groupby(["tree_index", "node_depth"])
    assert (levels[["split_feature", "threshold", "missing_direction"]].nunique() == 1).all(axis=None)
    assert levels.size().tolist() == [1, 2, 4, 8, 16] * 12


def test_boosting_is_lightgbms_where_the_bins_are_exact(space):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(1, 20, (4000, 4))).add_prefix("f")
    signal = np.sin(rows.f0) + rows.f1 * rows.f2 / 100 + rng.normal(size=len(rows))
    for objective, labels in {
        "regression": signal,
        "binary": classes(signal - 1),
        "multiclass": classes(signal, 3),
    }.items():
        options = {"objective": objective, "num_class": 3 if objective == "multiclass" else 1, "verbose": -1}
        options |= {"max_depth": 2, "lambda_l2": 1, "min_data_in_leaf": 1}
        theirs = lightgbm.train(options, lightgbm.Dataset(rows, labels), 12).predict(rows, raw_score=True)
        ours = booster_of(space.train(rows.assign(y=labels), objective, depth=2, min_rows=1))
        np.testing.assert_allclose(ours.predict(rows, raw_score=True), theirs, rtol=0, atol=1e-6)


def test_weight_counts_as_so_many_rows(space):
    frame = FRAME[["flag"]].assign(x=FRAME.x.round(1), y=LABELS["binary"], w=np.arange(len(FRAME)) % 3)
    weighted = booster_of(space.train(frame, "binary", input={"weight": "w"}, min_rows=1, depth=2))
    repeated = booster_of(
        space.train(frame.loc[frame.index.repeat(frame.w)].drop(columns="w"), "binary", min_rows=1, depth=2)
    )
    rows = frame[frame.w > 0][["flag", "x"]].astype({"flag": "category"})
    np.testing.assert_allclose(weighted.predict(rows), repeated.predict(rows), rtol=1e-6)


@POLICIES
def test_odd_columns(grow, space):
    rng, rows = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "constant": 7,
            "empty": np.nan,
            "no words": pd.array([None] * rows, "string"),
            "one word": "x",
            "id": rng.zipf(1.2, rows).astype(str),
            "huge": rng.choice([-np.inf, -1e308, 0, 1e-320, 1e308, np.inf, np.nan], rows),
            "close": rng.choice([1, np.nextafter(1, 2), np.nextafter(1, 0)], rows),
            "mostly 0": np.where(rng.random(rows) < 0.7, 0, rng.normal(size=rows)),
            "a=b": rng.random(rows) < 0.5,
        }
    )
    labels = (
        (frame.close > 1)
        + frame.huge.isna() * 2.0
        + (frame.huge > 1)
        + (frame.id == "2")
        + frame["mostly 0"]
        + frame["a=b"]
    )
    keys = {"grow": grow, "depth": 8, "learning_rate": 0.5, "min_rows": 2}
    trained = space.train(frame.assign(y=labels + 1e12), "regression", **keys)
    scores = hedgerow.load_model(trained.output).predict(frame)
    assert_same_bits(
        scores, booster_of(trained).predict(frame.astype(dict.fromkeys(["no words", "one word", "id"], "category")))
    )
    assert trained.loss[-1] == pytest.approx(np.mean((scores - (labels + 1e12)) ** 2), rel=1e-3)
    assert trained.loss[-1] < 0.05 * labels.var()


@OBJECTIVES
def test_perfect_fit_stays_finite(objective, space):
    frame = pd.DataFrame({"x": [0, 1] * 5, "y": [0, 1] * 5})
    trained = space.train(frame, objective, trees=900, learning_rate=1, l2=0, min_rows=1)
    predicted = hedgerow.load_model(trained.output).predict(frame).reshape(10, -1)[:, -1]
    np.testing.assert_allclose(predicted, frame.y, rtol=0, atol=1e-12)


@POLICIES
def test_nothing_to_learn_gives_the_mean(grow, space):
    trained = space.train(pd.DataFrame({"x": [1.0], "y": [2.5]}), "regression", grow=grow)
    assert hedgerow.load_model(trained.output).predict(np.zeros((1, 1))) == booster_of(trained).predict([[0]]) == [2.5]


def test_validation_stops_early_and_keeps_the_best_rounds(space):
    held_out, signal = mixed_task(1000, seed=1)
    held_out.assign(y=classes(signal)).to_parquet(space.folder / "held.parquet")
    keys = {"trees": 500, "learning_rate": 0.5, "validation": {"path": space.folder / "held.parquet", "patience": 7}}
    trained = space.train(FRAME.assign(y=LABELS["binary"]), "binary", **keys)
    assert booster_of(trained).num_trees() == np.argmin(trained.validation_loss) + 1 == len(trained.loss) - 7
    loss = log_loss(classes(signal), hedgerow.load_model(trained.output).predict(held_out))
    assert loss == pytest.approx(min(trained.validation_loss), rel=1e-9)
