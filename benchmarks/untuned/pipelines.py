"""A one-hot pipeline around LightGBM, from a pandas frame of raw columns, against its own `predict_proba`."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hedgerow
from benchmarks.measure import race, timer
from benchmarks.untuned.comparison import Comparison

ROWS = 1_000_000
NUMBERS = [f"number{position}" for position in range(12)]
CATEGORY_COUNTS = {"device": 4, "region": 20, "genre": 50, "brand": 200, "shop": 1000}


def draw_rows(count, seed):
    """Returns a frame with text categories and some nulls, and a label that depends on all of its columns."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(count, len(NUMBERS)))
    signal = np.sin(2 * numbers).sum(axis=1) + rng.normal(size=count)
    frame = pd.DataFrame(np.where(rng.random(numbers.shape) < 0.05, np.nan, numbers), columns=NUMBERS)
    for name, size in CATEGORY_COUNTS.items():
        codes = (size * rng.random(count) ** 3).astype(int)
        frame[name] = pd.array([f"{name} {code}" for code in range(size)], "str").take(codes)
        signal += np.random.default_rng(size).normal(size=size)[codes]
    return frame, signal > 0


def comparisons(folder):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), list(CATEGORY_COUNTS)),
    )
    trainer = lightgbm.LGBMClassifier(n_estimators=256, num_leaves=32, n_jobs=1, verbose=-1)
    pipeline = make_pipeline(columns, trainer).fit(*draw_rows(100_000, seed=0))
    model = hedgerow.load_model(pipeline)
    frame, _ = draw_rows(ROWS, seed=1)

    answers = []
    with warnings.catch_warnings(action="ignore"):  # that LightGBM's matrix has no names
        theirs = timer(lambda: answers.append(pipeline.predict_proba(frame)[:, 1]), ROWS)()
    ours = race({"ours": timer(lambda: answers.append(model.predict(frame, threads=1)), ROWS)}, rounds=3)["ours"]
    np.testing.assert_allclose(answers[1], answers[0], rtol=0, atol=1e-15)
    yield Comparison("A one-hot pipeline, 256 x 32, 1 M rows", "Its `predict_proba`", ours, theirs, "ns a row")
