"""A Polars frame scores as the same rows do in Arrow."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hedgerow
from hedgerow.features.polars_rows import polars_rows
from hedgerow.forests.steps import FillApart
from hedgerow.frames.model import Model
from hedgerow.predict.models import LoadedModel
from tests.support.exact import assert_same_bits
from tests.support.random_trees import forest_of, random_tree

FLOAT_NAMES = [
    "*",
    "^f.*$",
    *(f"f{number}" for number in range(38)),
]  # Polars has patterns that look like the first two


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    values = rng.choice([np.nan, 7, *rng.normal(size=20)], (len(FLOAT_NAMES), 600))
    floats = [pl.Series(column).replace(7, None) for column in values]
    floats[::3] = [column.cast(pl.Float32) for column in floats[::3]]
    floats = [column.alias(name) for name, column in zip(FLOAT_NAMES, floats, strict=True)]
    count = pl.Series("count", rng.integers(9, size=600)).replace(7, None)
    word = pl.Series("word", rng.choice(["a", "b", "c"], 600), pl.Categorical)
    return pl.DataFrame([word, *floats[:5], count, *floats[5:]])


@pytest.mark.parametrize(
    "pick", [lambda frame: frame, lambda frame: frame[:0], lambda frame: pl.concat([frame[7:90], frame[:1]])]
)
def test_it_gives_the_trainers_scores(frame, pick):
    rows = frame.to_pandas().astype({"word": pd.CategoricalDtype(["a", "b", "c"])})
    labels = np.random.default_rng(0).normal(size=len(rows)) + rows["word"].cat.codes
    trained = lightgbm.train({"verbose": -1, "min_data_in_leaf": 3}, lightgbm.Dataset(rows, labels), 20)
    expected = trained.predict(rows)[pick(frame.with_row_index())["index"].to_numpy()]
    assert polars_rows(pick(frame), None) is not None
    assert_same_bits(hedgerow.load_model(trained).predict(pick(frame)), expected)


def test_a_model_that_tells_nan_from_null_still_can(frame):
    rng = np.random.default_rng(0)
    forest = forest_of([random_tree(rng, 30, rng.normal(size=20))])
    fills_nulls = (FillApart(0.25, "nulls"),)
    columns = [column._replace(name=f"f{number}", steps=fills_nulls) for number, column in enumerate(forest.columns)]
    model = Model(LoadedModel("m", replace(forest, columns=tuple(columns))))
    expected = model.predict(pa.table(frame))
    assert not np.array_equal(model.predict(frame.to_pandas()), expected)
    assert_same_bits(model.predict(frame), expected)


@pytest.mark.parametrize("shaped", [lambda frame: frame, lambda frame: pl.concat([frame] * 7), pl.DataFrame.lazy])
def test_an_unused_column_that_arrow_cannot_hold_does_no_harm(frame, shaped):
    rng = np.random.default_rng(0)
    forest = forest_of([random_tree(rng, 30, rng.normal(size=20))])
    columns = [column._replace(name=f"f{number}") for number, column in enumerate(forest.columns)]
    model = Model(LoadedModel("m", replace(forest, columns=tuple(columns))))
    with_huge = shaped(frame.with_columns(huge=pl.lit(2**100, pl.Int128)))
    expected = model.predict(shaped(frame))
    assert_same_bits(model.predict(with_huge), expected)
    scored = hedgerow.Ranker({"m": model}).score(with_huge).lazy().collect()
    assert_same_bits(scored["score"].to_numpy(), expected)
    assert scored["huge"][0] == 2**100
