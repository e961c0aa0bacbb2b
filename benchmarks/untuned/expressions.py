"""Expressions, as `Ranker.features` derives them from an Arrow table, against the same ones in Polars.

To time just these: POLARS_MAX_THREADS=1 python -m benchmarks.untuned.expressions
"""

import json
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

import hedgerow
from benchmarks.measure import race, results_on_one_polars_thread, timer
from benchmarks.untuned.comparison import Comparison

ROWS = 1_000_000
GENRES = ["genre-1", "genre-7", "genre-9"]
IN_POLARS = {
    "x * y + 1": col("x") * col("y") + 1,
    "log(visits + 1)": (col("visits") + 1).log(),
    "log1p(visits)": col("visits").log1p(),
    "exp(x)": col("x").exp(),
    "visits ** 0.75": col("visits") ** 0.75,
    "price * x": col("price").cast(pl.Float64) * col("x"),
    "x if in_stock else y": pl.when("in_stock").then("x").otherwise("y"),
    "in_stock and visits > 2 and (x < 1 or y > 0)": (
        col("in_stock") & (col("visits") > 2) & ((col("x") < 1) | (col("y") > 0))
    ),
    f"genre in {tuple(GENRES)}": col("genre").is_in(GENRES),
    "published >= '2021-01-01'": col("published") >= datetime(2021, 1, 1),
    "7 in tags": col("tags").list.contains(7),
}


def draw_rows():
    rng = np.random.default_rng(0)
    seconds = rng.integers(1_500_000_000, 1_700_000_000, ROWS)
    tag_starts = np.cumulative_sum(rng.poisson(3, ROWS), include_initial=True)
    columns = {
        "x": rng.normal(size=ROWS),
        "y": rng.normal(size=ROWS),
        "visits": rng.poisson(5, ROWS),
        "price": pa.array(rng.integers(10_000, size=ROWS) / 100).cast(pa.decimal128(12, 2)),
        "in_stock": rng.random(ROWS) < 0.8,
        "genre": pa.array([f"genre-{number}" for number in range(30)]).take(rng.integers(30, size=ROWS)),
        "published": pa.array(seconds * 1_000_000, pa.timestamp("us")),
        "tags": pa.LargeListArray.from_arrays(tag_starts, rng.integers(50, size=tag_starts[-1])),
    }
    return pa.table(columns)


def nanoseconds(text, table):
    """Returns our time for a row and that of Polars, once the two are seen to agree."""
    ours = partial(hedgerow.Ranker(derive={"value": text}).features, table)
    theirs = partial(pl.from_arrow(table).with_columns, value=IN_POLARS[text].cast(pl.Float64))
    np.testing.assert_allclose(ours()["value"], theirs()["value"], rtol=1e-15)
    times = race({"ours": timer(ours, ROWS), "Polars": timer(theirs, ROWS)}, rounds=5)
    return times["ours"], times["Polars"]


def comparisons(folder):
    for text, ours, theirs in results_on_one_polars_thread(__name__):
        yield Comparison(f"Deriving `{text}`", "Polars", ours, theirs, "ns a row")


if __name__ == "__main__":
    rows = draw_rows()
    for expression in IN_POLARS:
        print(json.dumps([expression, *nanoseconds(expression, rows)]), flush=True)
