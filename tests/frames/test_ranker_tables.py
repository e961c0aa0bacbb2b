"""`Ranker` with a catalogue, derived columns and exclusions, on each kind of frame."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hedgerow
from tests.support.catalogues import users_and_items, written_pairs
from tests.support.jobs import assert_same_rows, booster, expected_top_k, trainer_scores

KINDS = {
    "pandas": (lambda frame: frame, lambda frame: frame),
    "arrow": (pa.Table.from_pandas, lambda frame: frame.to_pandas()),
    "polars": (pl.from_pandas, lambda frame: frame.to_pandas()),
    "dask": (lambda frame: dd.from_pandas(frame, npartitions=3), lambda frame: frame.compute()),
}


def models():
    return {"click": hedgerow.load_model(booster(), raw=True)}


def by_pair(frame, columns):
    """In pandas, another table's integers come as nullable ones."""
    return frame.astype({"item": "int64"}).sort_values(["user", "item"], ignore_index=True)[columns]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("key", [None, {"shop": "sold_at"}])
def test_top_k_of_a_catalogue_less_what_was_seen(kind, key):
    given, as_pandas = KINDS[kind]
    users, items = users_and_items(20, 90)
    pairs = written_pairs(users, items, "shop = sold_at" if key else "true")
    seen = pairs.sample(frac=0.5, random_state=0)
    ranker = hedgerow.Ranker(
        models(),
        catalogue={"table": items, "key": key} if key else items,
        exclude=[{"table": pd.concat([seen, seen]), "key": ["user", "item"]}],
    )

    best = as_pandas(ranker.top_k(given(users), 3, "user", "item", keep=["price"]))

    expected = expected_top_k(pairs.drop(seen.index), keep=["price"])
    assert_same_rows(by_pair(best, expected.columns), by_pair(expected, expected.columns))


@pytest.mark.parametrize("kind", KINDS)
def test_score_of_a_catalogue_gives_every_pair(kind):
    given, as_pandas = KINDS[kind]
    users, items = users_and_items(20, 90)
    scored = as_pandas(hedgerow.Ranker(models(), catalogue=items, filter="price <= budget").score(given(users)))
    pairs = written_pairs(users, items, "price <= budget")
    columns = ["user", "item", "budget", "price", "score"]
    expected = by_pair(pairs.assign(score=trainer_scores(pairs)), columns)
    assert_same_rows(by_pair(scored, columns), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_features_are_those_that_scoring_sees(kind):
    given, as_pandas = KINDS[kind]
    users, items = users_and_items(20, 30)
    rng = np.random.default_rng(0)
    users["taste"] = list(rng.normal(size=(len(users), 4)))
    items["traits"] = list(rng.normal(size=(len(items), 4)))
    events = written_pairs(users, items, "(user + item) % 3 = 0", "user, item")
    tables = {
        "lookups": [
            {"table": users, "key": "user"},
            {"table": items.drop(columns="b"), "key": "item", "prefix": "item_"},
        ],
        "derive": {"b": "dot(taste, item_traits)", "c": "item_c", "gap": "b - budget"},
        "exclude": [{"table": events[:9], "key": ["user", "item"]}],
    }

    features = as_pandas(hedgerow.Ranker(**tables).features(given(events)))
    scored = as_pandas(hedgerow.Ranker(models(), **tables).score(given(events)))

    wide = events.merge(users).merge(items)
    products = np.stack(wide.taste) * np.stack(wide.traits)
    in_index_order = np.cumsum(products, axis=1)[:, -1]  # from Python 3.12, `sum` compensates for rounding
    assert features.b.tolist() == in_index_order.tolist()
    assert features.gap.tolist() == (features.b - wide.budget.to_numpy()).tolist()
    assert features.item_price.tolist() == wide.price.tolist()
    assert scored.score.tolist() == trainer_scores(features)[9:].tolist()


def test_ranker_without_models_gives_only_features():
    users, _ = users_and_items(3, 3)
    with pytest.raises(hedgerow.ConfigError, match="only `features`"):
        hedgerow.Ranker(derive={"twice": "a * 2"}).score(users)


def test_vectors_of_unequal_length_are_refused():
    frame = pa.table({"left": [[1.0, 2.0]], "right": [[1.0, 2.0, 3.0]]})
    with pytest.raises(hedgerow.DataError, match=r"2.*3"):
        hedgerow.Ranker(derive={"match": "dot(left, right)"}).features(frame)
