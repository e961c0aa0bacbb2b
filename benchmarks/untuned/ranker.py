"""`Ranker` on each kind of frame, against a plain script around `predict` that filters, scores and ranks alike."""

from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl

import hedgerow
from benchmarks.measure import race, timer
from benchmarks.untuned.comparison import Comparison
from benchmarks.untuned.small_calls import model_of_width

SIZES = 1000, 400_000
CANDIDATES = 200  # of each user
PARTITIONS = 4  # no user is in two, which only the script knows
K = 10
LEAST_PRICE = 0.2
NANOSECONDS_A_MILLISECOND = 1e6


def draw_candidates(features, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, len(features)), np.float32), columns=features)
    users = np.arange(rows) // min(CANDIDATES, rows // PARTITIONS // 2)
    return frame.assign(user=[f"user {user:08}" for user in users], item=rng.permutation(rows), price=rng.random(rows))


def score_pandas(model, frame):
    frame = frame[frame.price > LEAST_PRICE]
    clicks = model.predict(frame)
    return frame.assign(click=clicks, score=clicks * frame.price)


def rank_pandas(model, frame):
    scored = score_pandas(model, frame)[["user", "item", "score", "click"]]
    return scored.sort_values(["user", "score"], ascending=[True, False]).groupby("user").head(K)


def score_polars(model, frame):
    frame = frame.filter(pl.col("price") > LEAST_PRICE)
    return frame.with_columns(click=model.predict(frame)).with_columns(score=pl.col("click") * pl.col("price"))


def rank_polars(model, frame):
    scored = score_polars(model, frame).select("user", "item", "score", "click")
    return scored.sort("user", "score", descending=[False, True]).group_by("user", maintain_order=True).head(K)


def on_partitions(script, model, frame):
    return frame.map_partitions(lambda partition: script(model, partition), meta=script(model, frame._meta))


LIBRARIES = {
    "pandas": (pd.DataFrame.copy, score_pandas, rank_pandas),
    "Polars": (pl.from_pandas, score_polars, rank_polars),
    "Dask": (
        lambda frame: dd.from_pandas(frame, PARTITIONS).persist(),
        partial(on_partitions, score_pandas),
        partial(on_partitions, rank_pandas),
    ),
}


def computed(function, frame):
    (result,) = dask.compute(function(frame), scheduler="synchronous", traverse=False)
    return result


def scores_by_item(result):
    return np.asarray(result["score"])[np.argsort(np.asarray(result["item"]))]


def comparisons(folder):
    model = hedgerow.load_model(model_of_width(folder, 50))
    ranker = hedgerow.Ranker({"click": model}, score="click * price", filter=f"price > {LEAST_PRICE}")
    top_k = partial(ranker.top_k, k=K, group="user", item="item")
    for rows in SIZES:
        candidates = draw_candidates(model.features, rows)
        for library, (make_frame, score, rank) in LIBRARIES.items():
            frame = make_frame(candidates)
            for method, function, script in ("score", ranker.score, score), ("top_k", top_k, rank):
                ours = partial(computed, function, frame)
                theirs = partial(computed, partial(script, model), frame)
                np.testing.assert_array_equal(scores_by_item(ours()), scores_by_item(theirs()))
                times = race({call: timer(call, NANOSECONDS_A_MILLISECOND) for call in (ours, theirs)})
                case = f"`Ranker.{method}`, {rows:,} rows of {library}"
                yield Comparison(case, "A script around `predict`", times[ours], times[theirs], "CPU ms")
