"""The `compiled` engine on real models, and its choice between branches and selects."""

import lightgbm
import numpy as np
import pytest

import hedgerow
from hedgerow.engines.compiled import engine as compiled
from hedgerow.engines.compiled.codegen import NodePlan, range_function
from hedgerow.engines.compiled.selects import selecting_nodes
from hedgerow.engines.evaluator import EngineChoice
from hedgerow.kernels.vectors import Vectors
from tests.engines.test_engines import assert_equals_flat, by_user
from tests.support import catboost_models, lightgbm_models, xgboost_models
from tests.support.exact import assert_same_bits, rows_on_splits
from tests.support.jobs import assert_same_rows, candidates, expected_top_k
from tests.support.random_trees import forest_of, random_forest, staircase, symmetric_tree


@pytest.mark.parametrize("name", ["missing type NaN", "missing type Zero", "one leaf", "one versus all", "linear"])
def test_lightgbm_model(name, tmp_path):
    path = lightgbm_models.train(lightgbm_models.TRAININGS[name], tmp_path / "model.txt")
    lightgbm_models.assert_scores_as_lightgbm(path, "compiled")


@pytest.mark.parametrize("name", ["dart", "vector leaves"])
def test_xgboost_model(name):
    booster = xgboost_models.train(*xgboost_models.TRAININGS[name])
    xgboost_models.assert_scores_as_xgboost(booster, booster, "compiled")


def test_corpus_model_with_large_sets(corpus):
    path = corpus / "lleaves/airline.txt"
    rows = np.random.default_rng(0).integers(-2, 300, (2000, 6)).astype(float)
    ours = hedgerow.load_model(path).predict(rows, raw=True, engine="compiled")
    assert_same_bits(ours, lightgbm.Booster(model_file=path).predict(rows, raw_score=True))


def test_job(space, shrink):
    shrink()
    frame = candidates([50] * 20)
    space.write(frame, row_group_size=100)
    assert space.run(run={"engine": "compiled"}).calibrations[0].engine == "compiled"
    assert_same_rows(space.result(), expected_top_k(frame))


def test_branch_weights_come_from_the_rows_and_common_splits_leave_the_row_loop():
    trees = forest_of([staircase(2, lambda nodes: nodes > 9)]).trees
    reached = compiled._reached(trees, Vectors.of([np.array([0.0] * 70 + [1.0] * 20 + [2.0] * 10)], 100))
    for is_common, comparisons_a_row in (False, 2), (True, 0):
        text = range_function("f", trees, NodePlan(np.full(2, is_common), np.full(2, False), reached))
        assert '"branch_weights", i32 32, i32 71' in text
        assert text.partition("\ncandidate:")[2].count("fcmp") == comparisons_a_row


def test_common_features_leave_more_of_a_tree_to_select_in():
    depth = 6  # each level tests the feature of its own number
    trees = forest_of([symmetric_tree(np.arange(depth)[::-1], np.zeros(2**depth))]).trees
    rows = np.random.default_rng(0).normal(size=(depth, 20_000))
    reached = compiled._reached(trees, Vectors.of(list(rows), rows.shape[1]))

    def levels_that_select(common):
        selects = selecting_nodes(trees, reached, np.isin(trees.feature, common))
        return [number for number, level in enumerate(trees.levels()) if selects[level].all()]

    assert levels_that_select(common=[]) == [2, 3, 4, 5]
    assert levels_that_select(common=[1, 3]) == [0, 2, 4, 5]


def test_node_that_nearly_always_goes_one_way_keeps_its_branch():
    trees = forest_of([staircase(3, lambda nodes: nodes > 9)]).trees
    reached = compiled._reached(trees, Vectors.of([np.repeat([0.0, 1, 2, 3], [2000, 10, 10, 10])], 2030))
    assert selecting_nodes(trees, reached, np.full(3, False)).tolist() == [False, True, True]


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_selects_and_branches_equals_flat(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(compiled, "selecting_nodes", lambda trees, *_: rng.random(len(trees.feature)) < 0.5)
    forest = random_forest(rng, leaf_counts=[20])
    rows = by_user(rows_on_splits(forest, 5000, seed), rng)
    assert_equals_flat([forest], list(rows.T), EngineChoice("compiled"))


def test_unusual_model_is_refused():
    with pytest.raises(hedgerow.ConfigError, match="'compiled' cannot take it, since its category sets"):
        hedgerow.load_model(catboost_models.trained("one-hot")).predict(catboost_models.FRAME, engine="compiled")
