"""The scoring kernel, compiled with sanitizers, gives the trainers' bits. Spark's models are in test_spark.py."""

import os
from dataclasses import replace
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble

import hedgerow
from hedgerow.engines.alveo.evaluator import CardEvaluator
from hedgerow.engines.alveo.layout import lower, why_not_on_card
from hedgerow.engines.alveo.ownership import CardChoice
from hedgerow.engines.alveo.protocol import DEFAULT_BUILD, Build
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.forests.forest import Column, Feature
from hedgerow.forests.trees import join
from hedgerow.kernels.vectors import Vectors
from tests.support.cards import NARROW_BUILD, only_stand_in
from tests.support.exact import ODD_VALUES, assert_same_bits, rows_on_splits
from tests.support.random_trees import forest_of, random_forest, random_tree, staircase, symmetric_tree
from tests.support.training import classes, mixed_task, numeric_task

MATRIX, SIGNAL = numeric_task()
LABELS = {"regression": SIGNAL, "binary": classes(SIGNAL), "multiclass": classes(SIGNAL, 3)}
TASKS = pytest.mark.parametrize("task", LABELS)


def on_card(card, trained, rows=None, odd_values=ODD_VALUES):
    """Gives the rows, which by default lie on the model's thresholds, and their raw scores from the card."""
    model = hedgerow.load_model(trained)
    rows = rows_on_splits(model.loaded.forest, 600, odd_values=odd_values) if rows is None else rows
    return rows, model.predict(rows, raw=True, engine="alveo", alveo=card.keys())


@TASKS
@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}])
def test_lightgbm(task, options, card):
    options = {
        "objective": task,
        "num_class": 3 if task == "multiclass" else 1,
        "verbose": -1,
        **options,
    }
    trained = lightgbm.train(options, lightgbm.Dataset(MATRIX, LABELS[task], categorical_feature=[3]), 14)
    rows, ours = on_card(card, trained)
    assert_same_bits(ours, trained.predict(rows, raw_score=True))


@TASKS
def test_xgboost_in_float32(task, card):
    kind = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    trained = kind(n_estimators=25, feature_types=list("qqqcq"), enable_categorical=True).fit(MATRIX, LABELS[task])
    rows, ours = on_card(card, trained)
    assert_same_bits(ours, trained.predict(rows, output_margin=True))


@TASKS
def test_catboost_with_its_category_statistics(task, card):
    frame, signal = mixed_task()
    rows = mixed_task(600, seed=1)[0]
    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    labels = signal if task == "regression" else classes(signal, 2 if task == "binary" else 3)
    trained = kind(iterations=20, verbose=0, allow_writing_files=False, cat_features=["word", "shop", "flag"])
    trained.fit(frame, labels)
    assert_same_bits(on_card(card, trained, rows)[1], trained.predict(rows, prediction_type="RawFormulaVal"))


@pytest.mark.parametrize(
    ("estimator", "task", "method"),
    [
        (ensemble.RandomForestClassifier(13, random_state=0), "multiclass", "predict_proba"),
        (ensemble.ExtraTreesRegressor(5, max_depth=9, random_state=0), "regression", "predict"),
        (ensemble.HistGradientBoostingClassifier(max_iter=15), "binary", "decision_function"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scikit_learn(estimator, task, method, card):
    rows, ours = on_card(card, estimator.fit(MATRIX, LABELS[task]))
    assert_same_bits(ours, getattr(estimator, method)(rows))


def test_lightgbm_grown_as_deep_as_it_likes(card):
    rows = np.random.default_rng(0).normal(size=(1500, 30))
    options = {"num_leaves": 255, "min_data_in_leaf": 2, "verbose": -1}
    trained = lightgbm.train(options, lightgbm.Dataset(rows, (rows > 1.5).any(axis=1)), 26)
    assert len(hedgerow.load_model(trained).loaded.forest.trees.levels()) > 31  # as the deepest reference model
    assert_same_bits(on_card(card, trained, rows)[1], trained.predict(rows, raw_score=True))


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("HEDGEROW_WORKLOAD"), reason="HEDGEROW_WORKLOAD is not set")
@pytest.mark.parametrize("name", ["lgb_512x64.txt", "lgb_200x255.txt"])
def test_deep_reference_model(name, card):
    workload = Path(os.environ["HEDGEROW_WORKLOAD"])
    trained = lightgbm.Booster(model_file=workload / name)
    on_splits = rows_on_splits(hedgerow.load_model(trained).loaded.forest, 2000)
    rows, ours = on_card(card, trained, np.vstack([np.load(workload / "rows.npy")[::50], on_splits]))
    assert_same_bits(ours, trained.predict(rows, raw_score=True))


@pytest.mark.parametrize("name", ["NYC_taxi", "airline", "mixed_categorical", "multiclass", "tiniest_single_tree"])
@only_stand_in
def test_corpus_model(name, corpus, narrow_card):
    trained = lightgbm.Booster(model_file=corpus / f"lleaves/{name}.txt")
    rows, ours = on_card(narrow_card, trained)
    assert_same_bits(ours, trained.predict(rows, raw_score=True))


def assert_equals_flat(card, forests, count=300, **keys):
    """Asserts that the card and the flat engine give the same bits, with every other column in float32."""
    named = {str(number): forest for number, forest in enumerate(forests)}
    rows = np.concatenate([rows_on_splits(forest, count) for forest in forests])
    columns = [column.astype("f4") if index % 2 else column for index, column in enumerate(rows.T)]
    features = Vectors.of(columns, len(rows))
    ours = CardEvaluator(named, EngineChoice("alveo"), CardChoice(card.xclbin, timeout=120, **keys)).sums(features)
    for sums, expected in zip(ours, Evaluator(named, EngineChoice("flat")).sums(features), strict=True):
        assert_same_bits(sums, expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_forests(seed, card):
    rng = np.random.default_rng(seed)
    assert_equals_flat(card, [random_forest(rng, leaf_counts=[1, 2, 9, 33, 200]) for _ in range(2)])


@pytest.mark.parametrize("depth", [7, 8, 9, 16, 17, 300])
def test_every_leaf_of_a_walk_that_takes_several_rounds(depth, card):
    forest = forest_of([staircase(cuts, lambda nodes: nodes % 2 == 0) for cuts in (1, depth, 5)])
    assert_equals_flat(card, [forest], 1100)


@pytest.mark.parametrize("rows", [1, 1023, 1024, 1025, 2049])
def test_rows_around_a_block_and_a_batch(rows, card):
    rng = np.random.default_rng(0)
    forest = forest_of([random_tree(rng, 5, rng.normal(size=9)) for _ in range(13)])
    assert_equals_flat(card, [forest], rows, batch_rows=2048)


def test_negative_zero_survives_the_spare_lanes(card):
    zero = replace(random_tree(np.random.default_rng(0), 2, [0.0]), leaves=np.array([-0.0, -0.0]))
    assert_equals_flat(card, [replace(forest_of([zero]), start=np.array([-0.0]))])


def full_tree(rng, depth, features):
    """Makes a symmetric tree, with a random condition on one of so many features for each level."""
    shape = symmetric_tree(np.arange(depth), rng.normal(size=1 << depth))
    level = shape.feature
    thresholds = rng.normal(size=depth)
    return replace(shape, feature=rng.choice(features, depth)[level], threshold=thresholds[level])


def with_features(trees, count, dtype=np.float64):
    """Makes a forest with `count` features, which may be more than `forest_of` allows."""
    plain = forest_of([replace(tree, feature=np.zeros_like(tree.feature)) for tree in trees], dtype)
    columns = tuple(Column(str(index)) for index in range(count))
    features = tuple(Feature((index,)) for index in range(count))
    return replace(plain, columns=columns, features=features, trees=join(trees, dtype))


@only_stand_in
@pytest.mark.parametrize(("trees", "ranges"), [(8, 1), (9, 1), (10, 2), (19, 3)])
def test_trees_that_outgrow_the_banks_go_in_ranges(trees, ranges, narrow_card):
    rng = np.random.default_rng(0)
    forest = with_features([full_tree(rng, 10, 6) for _ in range(trees)], 6, np.float32)
    (sheet,) = lower(forest.trees, NARROW_BUILD)  # whose last bank has 32 + 1,024 items of each tree
    assert len(sheet.ranges[0]) == ranges
    assert_equals_flat(narrow_card, [forest], batch_rows=200)


@only_stand_in
def test_more_columns_than_a_row_has_go_in_sheets(narrow_card):
    rng = np.random.default_rng(0)
    forest = with_features([full_tree(rng, 5, 200) for _ in range(50)], 200)
    assert len(lower(forest.trees, NARROW_BUILD)) >= 3
    assert_equals_flat(narrow_card, [forest], batch_rows=128)
    assert "runs side by side" in narrow_card.log
    assert_equals_flat(narrow_card, [forest])  # one batch, whose sheets must wait for each other though a unit is free


@only_stand_in
@pytest.mark.parametrize(("trees", "rounds"), [(1536, [512]), (1537, [512, 1])])
def test_more_rounds_than_a_run_has_go_in_ranges(trees, rounds, narrow_card):
    rng = np.random.default_rng(0)
    forest = with_features([full_tree(rng, 1, 6) for _ in range(trees)], 6)
    (sheet,) = lower(forest.trees, NARROW_BUILD)
    assert [tree_range.rounds for tree_range in sheet.ranges[0]] == rounds
    assert_equals_flat(narrow_card, [forest], 20)


def tree_count(sheets):
    return sum(tree_range.trees for sheet in sheets for tree_range in sheet.ranges[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_that_overfills_a_bank_goes_in_pieces(dtype, card):
    rng = np.random.default_rng(0)
    stump = random_tree(rng, 1, [0.0])
    forest = with_features([full_tree(rng, 3, 40), full_tree(rng, 13, 40), stump], 40, dtype)
    assert tree_count(lower(forest.trees, DEFAULT_BUILD)) == 1 + 4 + 1
    assert_equals_flat(card, [forest])


@only_stand_in
def test_tree_that_needs_more_columns_than_a_row_has_goes_in_pieces(narrow_card):
    rng = np.random.default_rng(0)
    forest = forest_of([random_tree(rng, 3000, rng.normal(size=9), values_a_leaf=2)], outputs=2)  # a quarter have sets
    assert len(lower(forest.trees, NARROW_BUILD)) > 1
    assert_equals_flat(narrow_card, [forest])


def test_feature_with_more_thresholds_than_a_byte_holds(card):
    rng = np.random.default_rng(0)
    forest = with_features([full_tree(rng, 3, 1) for _ in range(200)], 1)
    assert len(lower(forest.trees, DEFAULT_BUILD)[0].plan.searches) == 3
    assert_equals_flat(card, [forest], 1000)


def chain(depth, features):
    """Makes a tree whose longest path asks about so many features in turn."""
    return replace(staircase(depth, lambda nodes: nodes < 0), feature=np.arange(depth) % features)


def test_each_limit_is_named():
    build = Build(lanes=2, depth=1, columns=64)
    plain = chain(3, 1)
    refused = {
        "depth 513, and the kernel takes at most 512": chain(513, 1),
        "needs more than the kernel's 64 columns": chain(65, 65),
        "round their sum to zero": replace(plain, leaves=plain.leaves * 1e-300),
    }
    for reason, tree in refused.items():
        assert reason in why_not_on_card(with_features([plain, tree], 65).trees, build)
    assert why_not_on_card(with_features([chain(512, 64)], 65).trees, build) is None
