"""Models in folders. The `MLmodel` files have the keys that MLflow 3 writes."""

import hashlib
import pickle

import catboost
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from sklearn.ensemble import RandomForestRegressor

import hedgerow
from hedgerow.forests import spark
from hedgerow.forests.formats import read_forest, read_with_digest
from tests.support.exact import assert_same_bits, assert_same_but_for_last_digits
from tests.support.model_folders import describe_for_mlflow
from tests.support.object_storage import s3  # noqa: F401
from tests.support.training import classes, numeric_task

MATRIX, SIGNAL = numeric_task(300)


@pytest.fixture(scope="module")
def booster():
    return lightgbm.train({"verbose": -1}, lightgbm.Dataset(MATRIX, SIGNAL), 3)


def test_lightgbm_by_its_folder_or_description(booster, tmp_path):
    booster.save_model(tmp_path / "model.lgb")
    describe_for_mlflow(tmp_path, lightgbm={"data": "model.lgb", "model_class": "lightgbm.basic.Booster"})
    for path in tmp_path, tmp_path / "MLmodel":
        assert_same_bits(hedgerow.load_model(path).predict(MATRIX), booster.predict(MATRIX))


def test_digest_covers_the_description_and_every_part(booster, tmp_path, monkeypatch):
    monkeypatch.setattr(spark, "read", lambda folder: read_forest(booster))
    for part in "metadata", "data":
        (tmp_path / "sparkml" / part).mkdir(parents=True)
        (tmp_path / "sparkml" / part / "part-0").write_text(part)
    describe_for_mlflow(tmp_path, spark={"model_data": "sparkml"})
    content = (tmp_path / "MLmodel").read_bytes() + b"data" + b"metadata"
    assert read_with_digest(tmp_path, trust_pickle=False).sha256 == hashlib.sha256(content).hexdigest()


def test_folder_on_object_storage(booster, tmp_path, s3):  # noqa: F811
    booster.save_model(tmp_path / "model.lgb")
    describe_for_mlflow(tmp_path, lightgbm={"data": "model.lgb"})
    s3.mkdir("registry")
    s3.put(f"{tmp_path}/", "registry/click", recursive=True)
    for url in "s3://registry/click", "s3://registry/click/MLmodel":
        assert_same_bits(hedgerow.load_model(url).predict(MATRIX), booster.predict(MATRIX))


@pytest.mark.parametrize("saved_by_wrapper", [False, True])
def test_xgboost_stops_as_the_class_that_is_named(saved_by_wrapper, tmp_path):
    wrapper = xgboost.XGBRegressor(n_estimators=30, early_stopping_rounds=3, learning_rate=1)
    wrapper.fit(MATRIX[:200], SIGNAL[:200], eval_set=[(MATRIX[200:], SIGNAL[200:])], verbose=False)
    (wrapper if saved_by_wrapper else wrapper.get_booster()).save_model(tmp_path / "model.ubj")
    best = wrapper.predict(MATRIX)
    whole = wrapper.get_booster().inplace_predict(MATRIX)
    assert (best != whole).any()
    for kind, expected in ("xgboost.sklearn.XGBRegressor", best), ("xgboost.core.Booster", whole):
        describe_for_mlflow(tmp_path, xgboost={"data": "model.ubj", "model_class": kind})
        assert_same_bits(hedgerow.load_model(tmp_path).predict(MATRIX), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("save_format", ["cbm", "json"])
def test_catboost_with_a_custom_loss_takes_its_link_from_the_type(save_format, tmp_path):
    trained = catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False).fit(MATRIX, classes(SIGNAL))
    metadata = trained.get_metadata()
    metadata["params"] = metadata["params"].replace("Logloss", "PythonUserDefinedPerObject")
    del metadata["class_params"]
    trained.save_model(tmp_path / "model.cb", format=save_format)
    with pytest.raises(hedgerow.ConfigError, match="link is not known"):
        hedgerow.load_model(tmp_path / "model.cb")

    raw = hedgerow.load_model(tmp_path / "model.cb", raw=True).predict(MATRIX)
    for kind, expected in ("CatBoostClassifier", 1 / (1 + np.exp(-raw))), ("CatBoostRegressor", raw):
        describe_for_mlflow(tmp_path, catboost={"data": "model.cb", "model_type": kind, "save_format": save_format})
        assert_same_but_for_last_digits(hedgerow.load_model(tmp_path).predict(MATRIX), expected)


def test_sklearn_needs_trust_only_as_a_pickle(tmp_path):
    forest = RandomForestRegressor(3, max_depth=3, random_state=0).fit(MATRIX, SIGNAL)
    skops.io.dump(forest, tmp_path / "model.skops")
    describe_for_mlflow(tmp_path, sklearn={"pickled_model": "model.skops", "serialization_format": "skops"})
    assert_same_bits(hedgerow.load_model(tmp_path).predict(MATRIX), forest.predict(MATRIX))

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(forest))
    describe_for_mlflow(tmp_path, sklearn={"pickled_model": "model.pkl", "serialization_format": "cloudpickle"})
    with pytest.raises(hedgerow.ConfigError, match="trust_pickle"):
        hedgerow.load_model(tmp_path)
    assert_same_bits(hedgerow.load_model(tmp_path, trust_pickle=True).predict(MATRIX), forest.predict(MATRIX))


@pytest.mark.parametrize(
    ("flavors", "reason"),
    [
        ({}, "only the flavor python_function"),
        ({"onnx": {"data": "model.onnx"}}, "the flavor onnx, which is not supported"),
        ({"lightgbm": {"data": "../outside.lgb"}}, "not within its folder"),
        ({"lightgbm": {"data": "/outside.lgb"}}, "not within its folder"),
        ({"lightgbm": {"data": "lost.lgb"}}, "lacks its file 'lost.lgb'"),
        ({"lightgbm": {}}, "lacks the field 'data'"),
        ({"xgboost": {"data": "model", "model_class": "ours.Capped"}}, "class ours.Capped"),
        ({"catboost": {"data": "model", "model_type": "Capped"}}, "class Capped"),
    ],
)
def test_refusals(flavors, reason, booster, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    booster.save_model(tmp_path / "outside.lgb")
    booster.save_model(folder / "model")
    describe_for_mlflow(folder, **flavors)
    with pytest.raises(hedgerow.ConfigError, match=reason):
        hedgerow.load_model(folder)


@pytest.mark.parametrize("text", ["", "flavors: [", "- a", "flavors: 3", "flavors: {lightgbm: {data: [a]}}"])
def test_damaged_description(text, tmp_path):
    (tmp_path / "MLmodel").write_text(text)
    with pytest.raises(hedgerow.ConfigError, match=r"MLmodel|damaged"):
        hedgerow.load_model(tmp_path)


def test_text_that_spark_saved_as_a_part(booster, tmp_path):
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "part-00000").touch()
    (tmp_path / "part-00001").write_text(booster.model_to_string() + "\n")
    assert_same_bits(hedgerow.load_model(tmp_path).predict(MATRIX), booster.predict(MATRIX))
    booster.save_model(tmp_path / "part-00000")
    with pytest.raises(hedgerow.ConfigError, match=r"part-00000.*part-00001"):
        hedgerow.load_model(tmp_path)
