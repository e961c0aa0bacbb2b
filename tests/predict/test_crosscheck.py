"""A live or unpickled model is tried against itself as it loads."""

import pickle
import warnings
from dataclasses import replace
from types import SimpleNamespace

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble, tree

import hedgerow
from hedgerow.forests import builders, formats
from hedgerow.forests.forest import Link
from hedgerow.predict import crosscheck
from tests.support.exact import assert_same_bits
from tests.support.training import classes, mixed_task, numeric_task

ROWS, SIGNAL = numeric_task(rows=400)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
CLASSIFIERS = {
    "LightGBM": lambda: lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
    "XGBoost": lambda: xgboost.XGBClassifier(n_estimators=5),
    "CatBoost": lambda: catboost.CatBoostClassifier(iterations=5, **QUIET),
    "scikit-learn": lambda: ensemble.HistGradientBoostingClassifier(max_iter=5),
}


def with_trees(forest, **fields):
    return replace(forest, trees=replace(forest.trees, **fields))


def with_splits(forest, field, change):
    return replace(forest, trees=forest.trees.with_splits(**{field: change(getattr(forest.trees.splits, field))}))


MISREADINGS = {
    "thresholds": (lambda forest: with_splits(forest, "threshold", lambda cuts: np.nextafter(cuts, np.inf)), "raw"),
    "missing values": (lambda forest: with_splits(forest, "missing_right", np.logical_not), "raw"),
    "last digits": (lambda forest: with_trees(forest, leaves=np.nextafter(forest.trees.leaves, 9)), "raw"),
    "link": (lambda forest: replace(forest, link=Link("sigmoid", slope=1.001)), "predictions"),
}


@pytest.mark.parametrize("fault", MISREADINGS)
@pytest.mark.parametrize("library", CLASSIFIERS)
def test_misread_model_is_refused(library, fault, monkeypatch):
    model = CLASSIFIERS[library]().fit(ROWS, classes(SIGNAL))
    hedgerow.load_model(model)
    misread, what = MISREADINGS[fault]
    read = formats._read_object
    monkeypatch.setattr(formats, "_read_object", lambda model: misread(read(model)))
    with pytest.raises(hedgerow.ConfigError, match=f"hedgerow's {what}.* differ from its own"):
        hedgerow.load_model(model)


def scaled_catboost():
    model = catboost.CatBoostRegressor(iterations=5, **QUIET).fit(ROWS, SIGNAL)
    model.set_scale_and_bias(0.3, 1 / 3)
    return model


WITH_PRODUCTS = {
    "linear": lambda: lightgbm.LGBMRegressor(n_estimators=5, linear_tree=True, verbose=-1).fit(ROWS, SIGNAL),
    "dart": lambda: xgboost.XGBRegressor(n_estimators=30, booster="dart", rate_drop=0.4).fit(ROWS, SIGNAL),
    "scale": scaled_catboost,
}


@pytest.mark.parametrize("kind", WITH_PRODUCTS)
def test_products_may_differ_in_their_last_digits_on_arm_alone(kind, monkeypatch):
    model = WITH_PRODUCTS[kind]()
    hedgerow.load_model(model)
    forest = formats._read_object(model)

    def load_with_error(error, on_arm):
        monkeypatch.setattr(formats, "_read_object", lambda _: replace(forest, start=forest.start + error))
        monkeypatch.setattr(crosscheck, "cpu", SimpleNamespace(NEON=on_arm))
        hedgerow.load_model(model)

    last_digits = 4 * np.finfo(forest.start.dtype).eps
    load_with_error(last_digits, on_arm=True)
    for error, on_arm in (last_digits, False), (0.01, True):
        with pytest.raises(hedgerow.ConfigError, match="raw scores differ from its own"):
            load_with_error(error, on_arm)


def test_reader_that_overlooks_category_splits_is_caught(monkeypatch):
    model = ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[2]).fit(ROWS, SIGNAL)
    build = builders.tree_from_nodes
    monkeypatch.setattr(builders, "tree_from_nodes", lambda sets, swapped, **nodes: build(**nodes))
    with pytest.raises(hedgerow.ConfigError, match="differ from its own"):
        hedgerow.load_model(model)


class Doubles:
    def predict(self, X):
        return 2 * super().predict(X)


class DoubledTree(Doubles, tree.DecisionTreeRegressor):
    pass


class DoubledLightGBM(Doubles, lightgbm.LGBMRegressor):
    pass


class DoubledXGBoost(Doubles, xgboost.XGBRegressor):
    pass


@pytest.mark.parametrize("kind", [DoubledTree, DoubledLightGBM, DoubledXGBoost])
def test_subclass_that_scores_in_its_own_way_is_refused_live_or_pickled(kind, tmp_path):
    model = kind(max_depth=2).fit(ROWS, SIGNAL)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    for source in model, tmp_path / "model.pkl":
        with pytest.raises(hedgerow.ConfigError, match="differ from its own"):
            hedgerow.load_model(source, trust_pickle=True)


def test_model_that_cannot_be_tried_is_refused():
    class NeedsNames(tree.DecisionTreeRegressor):
        def predict(self, X):
            return super().predict(X.rename(columns=str.lower))

    with pytest.raises(hedgerow.ConfigError, match=r"cannot be confirmed.*AttributeError"):
        hedgerow.load_model(NeedsNames(max_depth=2).fit(ROWS, SIGNAL))


def test_sound_models_load_silently_and_stay_as_they_were(capfd):
    frame, signal = mixed_task(rows=400)
    coded = frame.astype(dict.fromkeys(["word", "shop", "flag"], "category"))
    numbers = frame[["x", "shop"]]
    models = [
        xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(coded, classes(signal)),
        xgboost.XGBClassifier(n_estimators=3, objective="multi:softmax", missing=0).fit(numbers, classes(signal, 3)),
        lightgbm.LGBMRegressor(n_estimators=5, feature_fraction=0.8).fit(coded, signal),
        catboost.CatBoostRegressor(5, cat_features=["word", "shop", "flag"], **QUIET).fit(frame, signal),
        catboost.CatBoostRanker(5, nan_mode="Forbidden", **QUIET).fit(numbers, signal, group_id=np.arange(400) // 20),
        ensemble.RandomForestRegressor(40, max_depth=3, n_jobs=4, verbose=1).fit(numbers, signal),
        ensemble.ExtraTreesRegressor(3, monotonic_cst=[1, 0]).fit(numbers, signal),
        ensemble.HistGradientBoostingClassifier(max_iter=5).fit(coded, classes(signal)),
    ]
    for model in models:
        settings = model.get_params()
        capfd.readouterr()
        with warnings.catch_warnings(record=True, action="always") as warned:
            hedgerow.load_model(model)
        assert (warned, *capfd.readouterr()) == ([], "", "")
        assert str(model.get_params()) == str(settings)


@pytest.mark.filterwarnings("ignore:.*(GPU|CUDA)")  # XGBoost says that it has none as soon as the model is touched
def test_model_set_up_for_a_gpu():
    model = xgboost.XGBRegressor(n_estimators=5).fit(ROWS, SIGNAL)
    expected = model.predict(ROWS)
    assert_same_bits(hedgerow.load_model(model.set_params(device="cuda")).predict(ROWS, engine="flat"), expected)
    assert model.device == "cuda"


def test_very_wide_model():
    rows = np.zeros((40, 30_000), np.float32)
    rows[:, -1] = np.arange(40)
    model = tree.DecisionTreeRegressor().fit(rows, SIGNAL[:40])
    assert_same_bits(hedgerow.load_model(model).predict(rows, engine="flat"), model.predict(rows))
