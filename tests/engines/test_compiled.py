"""The `compiled` engine on real models. test_engines.py has it on random forests, with common features."""

import lightgbm
import numpy as np
import pytest

import hedgerow
from hedgerow.engines.compiled import engine as compiled
from hedgerow.engines.compiled.codegen import range_function
from hedgerow.kernels.vectors import Vectors
from tests.support import catboost_models, lightgbm_models, xgboost_models
from tests.support.exact import assert_same_bits
from tests.support.jobs import assert_same_rows, candidates, expected_top_k
from tests.support.random_trees import forest_of, staircase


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
    for common, comparisons_a_row in (set(), 2), ({0}, 0):
        text = range_function("f", trees, reached, common)
        assert '"branch_weights", i32 32, i32 71' in text
        assert text.partition("\ncandidate:")[2].count("fcmp") == comparisons_a_row


def test_unusual_model_is_refused():
    with pytest.raises(hedgerow.ConfigError, match="'compiled' cannot take it, since its category sets"):
        hedgerow.load_model(catboost_models.trained("one-hot")).predict(catboost_models.FRAME, engine="compiled")
