"""`contributions` and `leaves` take what `predict` takes, and refuse by name what they cannot do."""

import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import catboost
import lightgbm
import pandas as pd
import polars
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV

import hedgerow
from hedgerow.contributions import blocks
from hedgerow.features import extractor, inputs
from tests.support.exact import assert_same_bits
from tests.support.training import classes, mixed_task, numeric_task

ROWS, SIGNAL = numeric_task(700)
FRAME = pd.DataFrame(ROWS, columns=list("abcde"))
QUIET = {"verbose": -1, "num_threads": 1}


@cache
def booster(**options):
    labels = classes(SIGNAL, 3) if "num_class" in options else SIGNAL
    return lightgbm.train({**QUIET, "num_leaves": 9, **options}, lightgbm.Dataset(FRAME, labels), 4)


def symmetric(depth):
    options = {"iterations": 3, "depth": depth, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return catboost.CatBoostRegressor(**options).fit(FRAME, SIGNAL)


@pytest.mark.parametrize("method", ["contributions", "leaves"])
def test_every_kind_of_frame(method):
    call = getattr(hedgerow.load_model(booster()), method)
    expected = call(ROWS)
    shuffled = FRAME[list("edcba")].assign(other="x")
    for data in shuffled, pa.table(shuffled), polars.from_pandas(shuffled).lazy(), scipy.sparse.csr_matrix(ROWS):
        assert_same_bits(call(data), expected)
    assert_same_bits(call(shuffled[:0]), expected[:0])
    in_one_list = getattr(hedgerow.load_model(booster(), features="all"), method)
    assert_same_bits(in_one_list(pa.table({"all": ROWS.tolist()})), expected)
    with pytest.raises(hedgerow.DataError, match="'a'"):
        call(FRAME.drop(columns="a"))
    with pytest.raises(hedgerow.ConfigError, match="threads must be at least 1"):
        call(ROWS, threads=0)


def test_string_categories():
    frame, signal = mixed_task(500)
    coded = frame.astype(dict.fromkeys(["word", "shop", "flag"], "category"))
    trained = lightgbm.train({**QUIET, "min_data_per_group": 5}, lightgbm.Dataset(coded, signal), 4)
    found = hedgerow.load_model(trained).contributions(frame)
    assert_allclose(found, trained.predict(coded, pred_contrib=True), rtol=0, atol=1e-9)
    with pytest.raises(hedgerow.DataError, match="max_unseen_share"):
        hedgerow.load_model(trained).contributions(frame.assign(word=frame.word + "?"))


@pytest.mark.parametrize("make", [booster, lambda: symmetric(3), lambda: symmetric(8)], ids=["plain", "3", "8"])
def test_a_row_gets_the_same_bits_in_any_company(make, monkeypatch):
    """A symmetric tree is toured for its leaves where they are fewer than the rows, and otherwise for the rows."""
    trained = make()
    model = hedgerow.load_model(trained)
    together = model.contributions(FRAME, threads=1)
    assert_allclose(together.sum(axis=1), trained.predict(FRAME), rtol=0, atol=1e-12)
    for rows in 1, 8, 9, 17, 65, 256, 257:
        assert_same_bits(model.contributions(FRAME[-rows:]), together[-rows:])
    assert_same_bits(model.contributions(FRAME, threads=3), together)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(hedgerow.load_model(trained).contributions, [FRAME] * 3):
            assert_same_bits(found, together)
    monkeypatch.setattr(blocks, "MOST_BLOCK_BYTES", 1)
    monkeypatch.setattr(extractor, "MOST_BATCH_ROWS", 300)
    monkeypatch.setattr(inputs, "FEWEST_BATCH_ROWS", 100)
    assert_same_bits(hedgerow.load_model(trained).contributions(FRAME), together)


def test_one_of_several_outputs():
    trained = booster(objective="multiclass", num_class=3)
    every = hedgerow.load_model(trained).contributions(ROWS)
    assert every.shape == (len(ROWS), 3, 6)
    assert_same_bits(hedgerow.load_model(trained, output=2).contributions(ROWS), every[:, 2])


def test_two_columns_that_are_read_from_one_stay_apart():
    expected = hedgerow.load_model(booster()).contributions(FRAME.assign(b=FRAME.a))
    assert_same_bits(hedgerow.load_model(booster(), rename={"b": "a"}).contributions(FRAME), expected)


def test_a_model_travels_with_its_weights_unless_it_is_only_to_score():
    model = hedgerow.load_model(booster())
    copy = pickle.loads(pickle.dumps(model))
    assert_same_bits(copy.contributions(ROWS), model.contributions(ROWS))
    assert b"LeafRecords" in pickle.dumps(model)
    assert b"LeafRecords" not in pickle.dumps(model.loaded.only_to_score())


def test_linear_leaves_are_refused_but_numbered():
    trained = booster(linear_tree=True)
    model = hedgerow.load_model(trained)
    with pytest.raises(hedgerow.ConfigError, match="leaves are linear formulas"):
        model.contributions(ROWS)
    assert_array_equal(model.leaves(ROWS), trained.predict(ROWS, pred_leaf=True))


def test_mean_of_calibrated_models_is_refused():
    calibrated = CalibratedClassifierCV(ensemble.HistGradientBoostingClassifier(max_iter=2), cv=2)
    model = hedgerow.load_model(calibrated.fit(ROWS, classes(SIGNAL)))
    for call in model.contributions, model.leaves:
        with pytest.raises(hedgerow.ConfigError, match="mean of several calibrated models"):
            call(ROWS)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "does not record"),
        ("leaf_count=1 2", "does not record"),
        ("leaf_count=" + "x " * 9, "does not record"),
        ("leaf_count=" + "0 " * 9, "does not record"),
        ("leaf_count=" + "-1 " * 9, "negative"),
    ],
)
def test_lightgbm_model_without_counts_still_scores(line, cause, tmp_path):
    (tmp_path / "model.txt").write_text(re.sub(r"(?m)^leaf_count=.*", line, booster().model_to_string(), count=1))
    model = hedgerow.load_model(tmp_path / "model.txt")
    assert_same_bits(model.predict(ROWS), booster().predict(ROWS))
    assert_array_equal(model.leaves(ROWS), booster().predict(ROWS, pred_leaf=True))
    with pytest.raises(hedgerow.ConfigError, match=f"model model.txt: .*{cause}"):
        model.contributions(ROWS)


def test_json_models_without_weights_are_refused(tmp_path):
    path = tmp_path / "model.json"
    symmetric(3).save_model(path, format="json")
    of_catboost = json.loads(path.read_text())
    del of_catboost["oblivious_trees"][1]["leaf_weights"]
    of_xgboost = json.loads(xgboost.train({"nthread": 1}, xgboost.DMatrix(FRAME, SIGNAL), 2).save_raw("json"))
    del of_xgboost["learner"]["gradient_booster"]["model"]["trees"][1]["sum_hessian"]
    for document in of_catboost, of_xgboost:
        path.write_text(json.dumps(document))
        model = hedgerow.load_model(path, rounds=2)  # a later tree's weights must not stand in for the lost ones
        with pytest.raises(hedgerow.ConfigError, match="does not record how much"):
            model.contributions(FRAME)
