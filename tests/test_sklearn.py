"""scikit-learn is the oracle for its own models."""

import pickle

import catboost
import joblib
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble, linear_model, pipeline, tree
from sklearn.base import clone

import hedgerow
from hedgerow.forests.reading import read_forest
from tests.support.exact import ODD_VALUES, assert_same_bits, assert_same_but_for_last_digits, rows_on_splits
from tests.support.training import classes, mixed_task, numeric_task

ROWS, SIGNAL = numeric_task()
LABELS = {
    "value": SIGNAL,
    "positive": np.exp(SIGNAL / 2),
    "two values": np.c_[SIGNAL, SIGNAL**2],
    "binary": classes(SIGNAL),
    "three": classes(SIGNAL, 3),
}
AVERAGES = [
    (tree.DecisionTreeRegressor(), "value"),
    (tree.DecisionTreeClassifier(min_samples_leaf=7, class_weight="balanced"), "three"),
    (tree.ExtraTreeClassifier(max_depth=6), "binary"),
    (ensemble.RandomForestRegressor(7), "two values"),
    (ensemble.RandomForestClassifier(7, min_samples_leaf=3), "binary"),
    (ensemble.RandomForestClassifier(7, min_samples_leaf=3), "three"),
    (ensemble.ExtraTreesRegressor(7), "value"),
    (ensemble.ExtraTreesClassifier(7, min_samples_leaf=3), "three"),
]
BOOSTERS = [
    (ensemble.GradientBoostingRegressor(n_estimators=9), "value"),
    (ensemble.GradientBoostingRegressor(n_estimators=9, loss="quantile"), "value"),
    (ensemble.GradientBoostingRegressor(n_estimators=9, loss="huber", init="zero"), "value"),
    (ensemble.GradientBoostingClassifier(n_estimators=9), "binary"),
    (ensemble.GradientBoostingClassifier(n_estimators=9, loss="exponential"), "binary"),
    (ensemble.GradientBoostingClassifier(n_estimators=9), "three"),
    (ensemble.HistGradientBoostingRegressor(max_iter=9), "value"),
    (ensemble.HistGradientBoostingRegressor(max_iter=9, loss="poisson", categorical_features=[3]), "positive"),
    (ensemble.HistGradientBoostingClassifier(max_iter=9, categorical_features=[2, 3]), "binary"),
    (ensemble.HistGradientBoostingClassifier(max_iter=9, early_stopping=True), "three"),
]


def fitted(estimator, labels):
    """The fitted estimator, and rows on its splits that it accepts."""
    takes_nan = not type(estimator).__name__.startswith("Gradient")
    estimator = (
        clone(estimator).set_params(random_state=0).fit(ROWS if takes_nan else np.nan_to_num(ROWS), LABELS[labels])
    )
    return estimator, rows_on_splits(read_forest(estimator), 1500, odd_values=ODD_VALUES[: None if takes_nan else -1])


def predictions(estimator, rows):
    if not hasattr(estimator, "predict_proba"):
        return estimator.predict(rows)
    chances = estimator.predict_proba(rows)
    return chances[:, 1] if chances.shape[1] == 2 else chances


@pytest.mark.parametrize(("estimator", "labels"), AVERAGES, ids=str)
def test_trees_and_forests(estimator, labels, engine):
    estimator, rows = fitted(estimator, labels)
    for raw in True, False:
        assert_same_bits(hedgerow.load_model(estimator).predict(rows, raw, engine=engine), predictions(estimator, rows))


@pytest.mark.parametrize(("estimator", "labels"), BOOSTERS, ids=str)
def test_boosters(estimator, labels, engine):
    estimator, rows = fitted(estimator, labels)
    model = hedgerow.load_model(estimator)
    own = rows.astype(np.float32) if hasattr(estimator, "init_") else rows
    assert_same_bits(model.predict(rows, raw=True, engine=engine), estimator._raw_predict(own).squeeze())
    assert_same_but_for_last_digits(model.predict(rows, engine=engine), predictions(estimator, rows))


def test_named_categories(engine):
    frame, signal = mixed_task()
    as_category = dict.fromkeys(["word", "shop", "flag"], "category")
    frame["flag"] = frame.flag.where(frame.x < 1)
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=9).fit(frame.astype(as_category), signal)
    frame = frame.assign(word=frame.word.replace("x", "new"), shop=frame.shop.replace(3, 4))
    ours = hedgerow.load_model(estimator).predict(frame[frame.columns[::-1]], engine=engine)
    assert_same_bits(ours, estimator.predict(frame.astype(as_category)))


def test_null_that_the_trainer_refuses_needs_a_fill():
    estimator, _ = fitted(*BOOSTERS[0])
    with pytest.raises(hedgerow.DataError, match="holds a null"):
        hedgerow.load_model(estimator).predict(ROWS)
    assert_same_bits(
        hedgerow.load_model(estimator, fill=0.1).predict(ROWS), estimator.predict(np.nan_to_num(ROWS, nan=0.1))
    )


@pytest.mark.parametrize(
    ("estimator", "labels", "reason"),
    [
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=linear_model.Ridge()), SIGNAL, "`init` estimator"),
        (ensemble.RandomForestClassifier(2), np.c_[SIGNAL > 0, SIGNAL > 1], "several targets"),
        (ensemble.AdaBoostRegressor(n_estimators=2), SIGNAL, "only trees"),
        (pipeline.make_pipeline(tree.DecisionTreeRegressor()), SIGNAL, "only trees"),
    ],
)
def test_what_cannot_be_scored_exactly_is_refused(estimator, labels, reason):
    with pytest.raises(hedgerow.ConfigError, match=reason):
        hedgerow.load_model(estimator.fit(np.nan_to_num(ROWS), labels))


@pytest.mark.parametrize(
    "kind", [ensemble.RandomForestRegressor, lightgbm.LGBMRegressor, xgboost.XGBRegressor, catboost.CatBoostRegressor]
)
def test_unfitted_estimator_is_refused(kind):
    with pytest.raises(hedgerow.ConfigError, match="not fitted"):
        hedgerow.load_model(kind())


@pytest.mark.parametrize(
    "save",
    [
        lambda model, path: path.write_bytes(pickle.dumps(model)),
        joblib.dump,
        lambda *both: joblib.dump(*both, compress=3),
    ],
)
def test_pickle_loads_only_when_trusted(save, tmp_path):
    estimator, rows = fitted(*AVERAGES[0])
    save(estimator, tmp_path / "model")
    with pytest.raises(hedgerow.ConfigError, match="trust_pickle: true"):
        hedgerow.load_model(tmp_path / "model")
    assert_same_bits(hedgerow.load_model(tmp_path / "model", trust_pickle=True).predict(rows), estimator.predict(rows))


def test_untrusted_pickle_runs_nothing(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(hedgerow.ConfigError):
        hedgerow.load_model(tmp_path / "model.pkl")
    assert not (tmp_path / "ran").exists()
