"""scikit-learn's pipelines and wrappers, from raw columns, against their own answers."""

import pickle

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

import hedgerow
from hedgerow.features.names import bind
from tests.support.exact import assert_same_bits
from tests.support.pipelines import CATEGORIES, NUMBERS, draw_frame, draw_pipeline, labels_for, raw_scores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
TRAINING = draw_frame(RNG, 700)
LABELS = labels_for(TRAINING, RNG)
TRIAL = draw_frame(RNG, 600, unseen=True)


def boosted(**settings):
    return lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1, **settings)


def catboost(**settings):
    return CatBoostClassifier(iterations=20, depth=4, verbose=0, thread_count=1, allow_writing_files=False, **settings)


def one_hot(model, **settings):
    encoder = OneHotEncoder(**{"handle_unknown": "ignore", "sparse_output": False, **settings})
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(make_column_transformer((encoder, CATEGORIES), (numbers, NUMBERS)), model)


def bound(model, frame):
    schema = pa.Schema.from_pandas(frame)
    return bind(model.loaded.forest, dict(zip(schema.names, schema.types, strict=True)))


def on_thresholds(model, frame, rng):
    """Moves half of the numbers onto the thresholds that were folded for them, or onto the floats beside those."""
    forest = bound(model, frame)
    frame = frame.copy()
    for number, feature in enumerate(forest.features):
        column = forest.columns[feature.columns[0]]
        cuts = forest.trees.threshold[(forest.trees.feature == number) & (np.abs(forest.trees.threshold) < 1e30)]
        if column.name in NUMBERS[:2] and len(cuts):
            values = rng.choice(cuts, len(frame)).astype(frame[column.name].dtype)
            near = np.nextafter(values, values + rng.integers(-1, 2, len(frame)).astype(values.dtype))
            frame[column.name] = frame[column.name].where(rng.random(len(frame)) < 0.5, near)
    return frame


@pytest.mark.parametrize("seed", range(40))
def test_drawn_pipelines(seed):
    rng = np.random.default_rng(seed)
    dtype = [np.float64, np.float32][seed % 2]
    training = draw_frame(rng, 500, dtype)
    pipeline = draw_pipeline(rng).fit(training, labels_for(training, rng, classes=3 if seed % 5 == 0 else 2))
    model = hedgerow.load_model(pipeline)
    trial = on_thresholds(model, draw_frame(rng, 800, dtype, unseen=True), rng)
    assert_same_bits(model.predict(trial, raw=True), raw_scores(pipeline, trial))


def test_one_hot_columns_become_sets_and_scalers_fold_away():
    model = hedgerow.load_model(one_hot(boosted()).fit(TRAINING, LABELS))
    forest = bound(model, TRIAL)
    assert sorted(column.name for column in forest.columns) == sorted(CATEGORIES + NUMBERS)
    assert not any(column.steps for column in forest.columns)
    assert model.features == list(TRAINING.columns)
    assert "city" in repr(model) and "'Köln'" in repr(model)


def test_an_array_is_scaled_in_its_own_precision():
    matrix = TRAINING[NUMBERS].to_numpy(np.float32)
    pipeline = make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=20)).fit(matrix, LABELS)
    model = hedgerow.load_model(pipeline)
    assert not np.array_equal(raw_scores(pipeline, matrix), raw_scores(pipeline, matrix.astype(float)))
    for rows in matrix, matrix.astype(float):
        assert_same_bits(model.predict(rows, raw=True), raw_scores(pipeline, rows))


def native_categories():
    as_category = dict.fromkeys(CATEGORIES, "category")
    columns = make_column_transformer((StandardScaler(), NUMBERS), ("passthrough", ["city"]))
    for model in boosted(min_data_per_group=5), HistGradientBoostingClassifier(max_iter=8):
        yield make_pipeline(columns, model).set_output(transform="pandas"), as_category
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    columns = make_column_transformer((codes, CATEGORIES), ("passthrough", NUMBERS))
    yield make_pipeline(columns, HistGradientBoostingClassifier(max_iter=8, categorical_features=[0, 1])), {}
    yield make_pipeline(columns, xgboost.XGBClassifier(n_estimators=8, feature_types=list("ccqqq"))), {}
    filled = SimpleImputer(strategy="constant", fill_value="none")
    columns = make_column_transformer((filled, ["city"]), (StandardScaler(), NUMBERS))
    yield make_pipeline(columns, catboost(cat_features=[0])), {}
    text = make_pipeline(filled, SimpleImputer(missing_values="?", strategy="most_frequent", add_indicator=True))
    yield (
        make_pipeline(make_column_transformer((text, ["city"])), OneHotEncoder(handle_unknown="ignore"), boosted()),
        {},
    )


@pytest.mark.parametrize(("pipeline", "types"), list(native_categories()))
def test_models_with_categories_of_their_own(pipeline, types):
    pipeline.fit(TRAINING.astype(types), LABELS)
    expected = raw_scores(pipeline, TRIAL.astype(types))
    assert_same_bits(hedgerow.load_model(pipeline).predict(TRIAL, raw=True), expected)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize(
    ("inner", "tolerance"),
    [
        (boosted(), 1e-12),
        (catboost(), 1e-12),
        (RandomForestClassifier(5, max_depth=5, random_state=0), 1e-12),
        (xgboost.XGBClassifier(n_estimators=8, n_jobs=1), 1e-4),  # its probabilities are float32
    ],
    ids=["LightGBM", "CatBoost", "forest", "XGBoost"],
)
def test_calibration(inner, tolerance, method, classes):
    labels = labels_for(TRAINING, np.random.default_rng(1), classes)
    around = CalibratedClassifierCV(one_hot(inner), method=method, cv=2)
    within = one_hot(CalibratedClassifierCV(inner, method=method, cv=2, ensemble=classes == 3))
    for estimator in around, within:
        expected = estimator.fit(TRAINING, labels).predict_proba(TRIAL)
        ours = hedgerow.load_model(estimator).predict(TRIAL)
        np.testing.assert_allclose(ours, expected[:, 1] if classes == 2 else expected, rtol=0, atol=tolerance)


def test_searches_frozen_models_and_raw_scores_under_a_calibration():
    search = GridSearchCV(one_hot(boosted()), {"lgbmclassifier__num_leaves": [4, 9]}, cv=2).fit(TRAINING, LABELS)
    expected = raw_scores(search.best_estimator_, TRIAL)
    calibrated = CalibratedClassifierCV(FrozenEstimator(search)).fit(TRAINING, LABELS)
    for estimator in search, FrozenEstimator(search), calibrated:
        model = hedgerow.load_model(estimator)
        assert_same_bits(model.predict(TRIAL, raw=True), expected)
        np.testing.assert_allclose(model.predict(TRIAL), estimator.predict_proba(TRIAL)[:, 1], rtol=0, atol=1e-12)

    frame = TRAINING[[*NUMBERS, "city"]].astype({"city": "category"}).rename(columns={"age": "the age"})
    several = CalibratedClassifierCV(boosted(), cv=3).fit(frame, LABELS)
    ours = hedgerow.load_model(several).predict(frame)
    np.testing.assert_allclose(ours, several.predict_proba(frame)[:, 1], rtol=0, atol=1e-12)
    with pytest.raises(hedgerow.ConfigError, match="no raw score"):
        hedgerow.load_model(several, raw=True)


def test_a_job_scores_a_pickled_pipeline_from_lookups(space):
    estimator = CalibratedClassifierCV(one_hot(xgboost.XGBClassifier(n_estimators=9), sparse_output=True), cv=2)
    (space.folder / "m.pkl").write_bytes(pickle.dumps(estimator.fit(TRAINING, LABELS)))
    rows = TRIAL.assign(user=np.arange(len(TRIAL)) % 7, item=np.arange(len(TRIAL))).rename(columns={"city": "town"})
    space.write(rows.drop(columns=["town", "age"]))
    space.write(rows[["item", "town", "age"]], "../items.parquet")
    model = {"path": "m.pkl", "trust_pickle": True, "rename": {"city": "town"}}
    report = space.run(models={"click": model}, lookups={"path": "items.parquet", "key": "item"}, top_k="all")
    scores = space.result().sort_values("item").click.to_numpy()
    assert_same_bits(scores, hedgerow.load_model(estimator).predict(pl.from_pandas(TRIAL)))
    np.testing.assert_allclose(scores, estimator.predict_proba(TRIAL)[:, 1], atol=1e-6)
    assert report.unseen_categories["town"] == TRIAL.city.isin(["town 12", "town 13"]).sum()


def test_where_the_pipeline_would_raise():
    pipeline = one_hot(boosted(), handle_unknown="error").fit(TRAINING, LABELS)
    lenient = one_hot(boosted()).fit(TRAINING, LABELS)
    assert_same_bits(hedgerow.load_model(pipeline).predict(TRIAL, raw=True), raw_scores(lenient, TRIAL))

    complete = TRAINING[NUMBERS].fillna(0)
    strict = make_pipeline(StandardScaler(), GradientBoostingClassifier(n_estimators=5)).fit(complete, LABELS)
    with pytest.raises(hedgerow.DataError, match="holds a null"):
        hedgerow.load_model(strict).predict(TRIAL)
    filled = hedgerow.load_model(strict, fill=1).predict(TRIAL, raw=True)
    assert_same_bits(filled, raw_scores(strict, TRIAL[NUMBERS].fillna(1)))


def test_a_column_that_no_tree_tests_still_decides_the_precision_on_dask():
    frame = TRAINING[NUMBERS].astype(np.float32).assign(constant=1.0)
    pipeline = make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=20)).fit(frame, LABELS)
    ranker = hedgerow.Ranker({"m": hedgerow.load_model(pipeline, raw=True)})
    scored = ranker.score(dd.from_pandas(frame, 2)).compute(scheduler="sync")
    assert_same_bits(scored.m.to_numpy(), raw_scores(pipeline, frame))


def test_a_release_that_scales_or_calibrates_otherwise_is_refused(monkeypatch):
    estimator = CalibratedClassifierCV(one_hot(boosted()), cv=2).fit(TRAINING, LABELS)
    curve = type(estimator.calibrated_classifiers_[0].calibrators[0])
    monkeypatch.setattr(curve, "predict", lambda self, x, predict=curve.predict: predict(self, 1.1 * x))
    with pytest.raises(hedgerow.ConfigError, match="probabilities differ"):
        hedgerow.load_model(estimator)
    monkeypatch.setattr(StandardScaler, "transform", lambda self, x: x / self.scale_ - self.mean_ / self.scale_)
    with pytest.raises(hedgerow.ConfigError, match="StandardScaler works in a way"):
        hedgerow.load_model(estimator)


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([SimpleImputer(), PCA(2)], "has a PCA.*`derive`"),
        ([FunctionTransformer(np.abs)], "has a FunctionTransformer"),
        ([make_column_transformer((OwnScaler(), NUMBERS))], "has a OwnScaler"),
        ([StandardScaler(), OneHotEncoder()], "encode a column before any scaler"),
    ],
)
def test_other_steps_are_refused_by_name(steps, message):
    with pytest.raises(hedgerow.ConfigError, match=message):
        hedgerow.load_model(make_pipeline(*steps, boosted()).fit(TRAINING[NUMBERS], LABELS))


def test_what_would_be_a_guess_is_refused():
    cities = pd.DataFrame({"city": pd.Series(["a", None, np.nan, "b"] * 50, dtype=object)})
    for steps in [OneHotEncoder()], [SimpleImputer(strategy="constant", fill_value="c"), OneHotEncoder()]:
        with pytest.raises(hedgerow.ConfigError, match="None from NaN"):
            hedgerow.load_model(make_pipeline(*steps, boosted()).fit(cities, LABELS[:200]))
    for unfitted in one_hot(boosted()), CalibratedClassifierCV(boosted()), GridSearchCV(boosted(), {}):
        with pytest.raises(hedgerow.ConfigError, match="not fitted"):
            hedgerow.load_model(unfitted)
    with pytest.raises(hedgerow.ConfigError, match="cannot apply to a pipeline"):
        hedgerow.load_model(one_hot(boosted()).fit(TRAINING, LABELS), categories={"city": ["a"]})
