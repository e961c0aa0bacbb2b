"""scikit-learn pipelines drawn at random, with data to fit and to try them on."""

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from catboost import CatBoostClassifier
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

NUMBERS = ["age", "spend", "visits"]
CATEGORIES = ["city", "shop"]


def draw_frame(rng, rows, dtype=np.float64, unseen=False):
    """Numbers take few values, zero among them, so that many rows lie on XGBoost's thresholds."""
    cities = ["Oslo", "Köln", "?", *(f"town {number}" for number in range(12 + unseen * 2))]
    weights = 1 / np.arange(1, len(cities) + 1)
    frame = pd.DataFrame(
        {
            "age": (rng.integers(-20, 60, rows) / 7).astype(dtype),
            "city": rng.choice(cities, rows, p=weights / weights.sum()),
            "spend": (rng.integers(0, 6, rows) * rng.choice([0.1, 1e3], rows) * (1 + unseen)).astype(dtype),
            "shop": rng.integers(0, 6 + unseen, rows) * 10.0,
            "visits": rng.integers(-1, 9, rows).astype(dtype),
            "is_new": rng.random(rows) < 0.3,
            "unused": "x",
        }
    )
    for name in "age", "city", "shop", "spend":
        if unseen or name != "spend":
            frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return frame


def labels_for(frame, rng, classes=2):
    signal = np.sin(frame.age.fillna(9)) + frame.city.isin(["Köln", "town 3"]) - frame.city.isna() + frame.is_new
    signal += (
        (frame.shop.fillna(20) % 20 == 0) + (frame.spend == 0) + frame.visits / 9 + rng.normal(size=len(frame)) / 2
    )
    return np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))


def pick(rng, *options):
    return options[rng.integers(len(options))]


def draw_scaler(rng, centres=True):
    is_on = [bool(flag) for flag in rng.random(2) < 0.8]
    return pick(
        rng,
        StandardScaler(with_mean=centres and is_on[0], with_std=is_on[1]),
        RobustScaler(with_centering=centres and is_on[0], with_scaling=is_on[1]),
        MaxAbsScaler(clip=is_on[0]),
        MinMaxScaler((-1, 0.3), clip=is_on[0]) if centres else "passthrough",
    )


def draw_encoder(rng, may_be_sparse):
    rare = pick(rng, {}, {"min_frequency": 25}, {"max_categories": 4})
    one_hot = OneHotEncoder(
        handle_unknown=pick(rng, "ignore", "infrequent_if_exist"),
        drop=pick(rng, None, None, "first", "if_binary"),
        sparse_output=may_be_sparse,
        dtype=pick(rng, np.float64, np.float32),
        **rare,
    )
    ordinal = OrdinalEncoder(
        handle_unknown="use_encoded_value",
        unknown_value=pick(rng, -1, np.nan),
        encoded_missing_value=pick(rng, np.nan, -2),
        **rare,
    )
    return pick(rng, one_hot, one_hot, one_hot, ordinal, TargetEncoder(cv=2))


def draw_model(rng):
    return pick(
        rng,
        lightgbm.LGBMClassifier(n_estimators=12, verbose=-1, n_jobs=1, zero_as_missing=bool(rng.random() < 0.3)),
        lightgbm.LGBMClassifier(n_estimators=12, verbose=-1, n_jobs=1, linear_tree=bool(rng.random() < 0.3)),
        xgboost.XGBClassifier(n_estimators=12, max_depth=4, n_jobs=1, missing=pick(rng, np.nan, np.nan, -1)),
        xgboost.XGBClassifier(n_estimators=12, max_depth=4, n_jobs=1),
        CatBoostClassifier(iterations=15, depth=4, verbose=0, thread_count=1, allow_writing_files=False),
        HistGradientBoostingClassifier(max_iter=8),
        RandomForestClassifier(6, max_depth=7, random_state=0),
    )


def draw_pipeline(rng):
    model = draw_model(rng)
    may_be_sparse = not type(model).__module__.startswith("sklearn") and bool(rng.random() < 0.6)
    indicates = bool(rng.random() < 0.4)
    number_steps = [
        pick(rng, "passthrough", SimpleImputer(strategy=pick(rng, "mean", "median"), add_indicator=indicates)),
        pick(rng, "passthrough", draw_scaler(rng), draw_scaler(rng)),
        pick(rng, "passthrough", "passthrough", SimpleImputer(strategy="constant", fill_value=0.3)),
    ]
    category_steps = [
        pick(rng, "passthrough", SimpleImputer(strategy="most_frequent", add_indicator=indicates)),
        draw_encoder(rng, may_be_sparse),
    ]
    parts = [
        ("numbers", make_pipeline(*number_steps), NUMBERS[:2]),
        ("categories", make_pipeline(*category_steps), CATEGORIES),
        ("visits", pick(rng, "drop", SimpleImputer(missing_values=-1), draw_encoder(rng, may_be_sparse)), ["visits"]),
        ("as they are", "passthrough", pick(rng, ["is_new"], ["visits", "is_new", "age"], ["visits"], [])),
    ]
    if rng.random() < 0.3:
        parts[:2] = [("nested", ColumnTransformer(parts[:2], sparse_threshold=may_be_sparse), [*CATEGORIES, *NUMBERS])]
    weights = pick(rng, None, None, {"visits": 0.7})
    columns = ColumnTransformer(parts, sparse_threshold=may_be_sparse, transformer_weights=weights)
    if not may_be_sparse and rng.random() < 0.3:
        columns.set_output(transform="pandas")
    return make_pipeline(columns, pick(rng, "passthrough", "passthrough", draw_scaler(rng, not may_be_sparse)), model)


def raw_scores(pipeline, frame):
    model = pipeline[-1]
    matrix = pipeline[:-1].transform(frame)
    if isinstance(model, xgboost.XGBModel):
        return model.predict(matrix, output_margin=True)
    if isinstance(model, CatBoostClassifier):
        return model.predict(matrix, "RawFormulaVal")
    if hasattr(model, "decision_function"):
        return model.decision_function(matrix)
    shares = model.predict_proba(matrix)
    return shares[:, 1] if shares.shape[1] == 2 else shares
