"""Whole jobs on public data, against LightGBM and a plain sort."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from tests.support.exact import assert_same_but_for_last_digits
from tests.support.jobs import assert_same_rows, plain_top_k


def test_mq2008_queries(corpus, space, shrink):
    rows, labels = load_svmlight_file(str(corpus / "treelite/mq2008.test"))
    sizes = np.loadtxt(corpus / "treelite/mq2008.test.group", int)
    features = pd.DataFrame(rows.toarray()).add_prefix("f")
    data = lightgbm.Dataset(features, labels, group=sizes)
    booster = lightgbm.train({"objective": "lambdarank", "verbose": -1}, data, 50)
    booster.save_model(space.folder / "relevance.txt")
    keys = pd.DataFrame({"query": np.repeat(np.arange(len(sizes)), sizes), "document": np.arange(len(features))})
    space.write_split(keys.join(features), [1000, 2000], row_group_size=300)
    shrink(partition_rows=500)

    space.run(
        input={"path": "in", "group": "query", "item": "document"}, models={"relevance": "relevance.txt"}, top_k=10
    )

    scores = booster.predict(features)
    expected = plain_top_k(keys.assign(score=scores, relevance=scores), 10, "query", "document")
    assert_same_rows(space.result("query"), expected)


def test_flights_with_nulls_and_string_categories(corpus, space):
    files = sorted((corpus / "nycflights13").glob("flights_*.parquet"))
    flights = pd.concat(map(pd.read_parquet, files), ignore_index=True)
    strings = dict.fromkeys(["carrier", "origin", "tailnum"], "category")
    columns = ["month", "dep_time", "dep_delay", "air_time", "distance", *strings]
    january = flights[flights.month == 1]  # so that other months bring unseen planes
    data = lightgbm.Dataset(january[columns].astype(strings), january.arr_delay > 15)
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, data, 40)
    booster.save_model(space.folder / "late.txt")

    report = space.run(
        input={"path": str(corpus / "nycflights13/flights_*.parquet"), "group": "dest", "item": "flight"},
        models={"margin": {"path": "late.txt", "raw": True}, "late": "late.txt"},
        score="margin",
        top_k=20,
        output={"path": "recs", "keep": ["time_hour", "tailnum"]},
    )

    margin, late = (booster.predict(flights[columns].astype(strings), raw_score=raw) for raw in (True, False))
    scored = (
        flights[["dest", "flight"]]
        .assign(score=margin, late=late, margin=margin)
        .join(flights[["time_hour", "tailnum"]])
    )
    ours, expected = space.result("dest"), plain_top_k(scored, 20, "dest", "flight")
    assert_same_but_for_last_digits(ours.pop("late").to_numpy(), expected.pop("late").to_numpy())
    assert_same_rows(ours, expected)
    assert report.unseen_categories["tailnum"] == (~flights.tailnum.dropna().isin(january.tailnum)).sum()
