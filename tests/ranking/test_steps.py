"""Lookups, filters, cascades and `top_k: all` against plain pandas and LightGBM, in jobs and in notebooks alike."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.engines.bitslice.engine import Bitslice
from hedgerow.joins import loaded
from hedgerow.ranking import result
from tests.support.jobs import FEATURES, assert_same_rows, booster, candidates, expected_top_k, plain_top_k

LOOKUPS = [{"path": "users", "key": "user"}, {"path": "items.parquet", "key": "item"}]


class Tables:
    """Candidates whose features `b` and `country` are in a table of users, and `c` and `price` in one of items."""

    def __init__(self, space, seed=0, string_keys=False):
        rng = np.random.default_rng(seed)
        frame = candidates(rng.integers(1, 120, 25), seed)
        frame["item"] %= 150
        frame = frame if seed % 5 == 4 else frame.drop_duplicates(["user", "item"])
        frame = frame.astype({"user": str, "item": str}) if string_keys else frame
        self.users = frame.groupby("user", as_index=False)[["b", "country"]].first().sample(frac=0.9, random_state=seed)
        self.items = frame.groupby("item", as_index=False)[["c", "price"]].first().sample(frac=0.9, random_state=seed)
        self.candidates = (
            frame[["user", "item", "a"]].sample(frac=1, random_state=seed) if seed % 2 else frame[["user", "item", "a"]]
        )
        self.joined = self.candidates.merge(self.users, how="left").merge(self.items, how="left")
        space.write_split(
            self.candidates, np.sort(rng.integers(0, len(frame), 3)), row_group_size=int(rng.integers(20, 300))
        )
        space.write(self.users[:9], "../users/a.parquet", row_group_size=4)
        space.write(self.users[9:].astype({} if string_keys else {"user": "int32"}), "../users/b.parquet")
        space.write(self.items, "../items.parquet", row_group_size=40)


def with_scores(frame, rounds=None):
    scores = booster().predict(frame[FEATURES].astype({"country": "category"}), raw_score=True, num_iteration=rounds)
    return frame[["user", "item"]].assign(score=scores * frame.price.fillna(1), click=scores, price=frame.price)


def plain_cascade(frame, k, trees, keep):
    full = with_scores(frame).assign(early=with_scores(frame, trees).score)
    ordered = full.sort_values(["early", "item", "score"], ascending=[False, True, False])
    survivors = ordered.drop_duplicates(["user", "item"]).groupby("user").head(keep)
    return plain_top_k(survivors.drop(columns="early"), k)


@pytest.mark.parametrize("seed", range(24))
def test_everything_together_on_random_layouts(seed, space, shrink, monkeypatch):
    rng, tables = np.random.default_rng(seed), Tables(space, seed, string_keys=seed % 3 == 0)
    shrink(rng.integers(50, 600), int(rng.integers(20, 500)), rng.integers(500, 9000), rng.choice([900, 1 << 20]))
    monkeypatch.setattr(loaded, "LOADED_BYTES", rng.choice([0, 1 << 20]))
    monkeypatch.setattr(result, "SAMPLED_ROWS", rng.choice([0, 500]))
    k, early = [("all", None), (4, None), (4, {"trees": 2, "keep": 7}), (3, {"trees": 99, "keep": 3})][seed // 2 % 4]
    options = {"score": "click * coalesce(price, 1)", "filter": "a != 1 and (country != 'NO' or c > 0)"}
    engine = str(rng.choice(["bitslice", "walk", "flat"]))

    output = {"path": "recs", "keep": "price"}
    report = space.run(lookups=LOOKUPS, top_k=k, cascade=early, output=output, run={"engine": engine}, **options)

    frame = tables.joined
    passed = frame[(frame.a != 1) & ((frame.country.notna() & (frame.country != "NO")) | (frame.c > 0))]
    expected = (
        plain_cascade(passed, k, **early) if early else plain_top_k(with_scores(passed), 999 if k == "all" else k)
    )
    assert_same_rows(space.result(), expected)
    assert report.rows_filtered == len(frame) - len(passed)
    assert list(report.absent_keys.values()) == [frame.country.isna().sum(), frame.price.isna().sum()]

    both = [{"path": space.folder / "users", "key": "user"}, {"table": tables.items, "key": "item"}]
    ranker = hedgerow.Ranker({"click": {"path": space.folder / "click.txt", "raw": True}}, lookups=both, **options)
    for rows in (
        tables.candidates,
        dd.from_pandas(tables.candidates.reset_index(drop=True), npartitions=int(rng.integers(1, 12))),
    ):
        best = ranker.top_k(rows, k, "user", "item", cascade=early, keep=["price"])
        best = best.compute() if hasattr(best, "compute") else best
        assert_same_rows(best.sort_values(["user", "rank"], ignore_index=True).astype(expected.dtypes), expected)


@pytest.mark.parametrize("loaded_bytes", [0, 1 << 20])
def test_lookup_faults(loaded_bytes, space, monkeypatch):
    monkeypatch.setattr(loaded, "LOADED_BYTES", loaded_bytes)
    tables = Tables(space)
    stranger = tables.items[:1].assign(item=9999)
    for items, error, message in [
        (pd.concat([stranger, tables.items, stranger]), hedgerow.DataError, "more than one row where item is 9999"),
        (tables.items.assign(item=tables.items.item + 500), hedgerow.DataError, "has no row for the item of any"),
        (tables.items.astype({"item": "Int64"}).shift(), hedgerow.DataError, "'item' holds a null"),
        (tables.items.astype({"item": str}), hedgerow.DataError, "'item' needs one type"),
        (
            tables.items.rename(columns={"item": "id"}),
            hedgerow.DataError,
            r"'item' \(the key of the lookup .* is missing",
        ),
        (tables.items.assign(a=1), hedgerow.ConfigError, "'a' .* is in the candidates and in .*items"),
    ]:
        space.write(items, "../items.parquet")
        with pytest.raises(error, match=message):
            space.run(lookups=LOOKUPS)
    with pytest.raises(hedgerow.ConfigError, match="overlaps"):
        space.run(lookups=LOOKUPS, output={"path": "users/recs"})


def test_lookup_is_binned_once_and_keeps_the_input_order(space, shrink, monkeypatch):
    shrink()
    tables, binned, bin_side = Tables(space, seed=1), [], Bitslice._bin_lookup
    monkeypatch.setattr(Bitslice, "_bin_lookup", lambda *all: binned.append(all[1].values.rows) or bin_side(*all))
    space.run(lookups=LOOKUPS, top_k=None, run={"engine": "bitslice", "workers": 1})
    assert binned == [len(tables.users) + 1, len(tables.items) + 1]
    assert pd.read_parquet(space.output).click.tolist() == with_scores(tables.joined).click.tolist()


def test_cascade_reports_its_recall(space):
    frame = candidates([80] * 30)
    space.write(frame)
    report = space.run(score="click * price", cascade={"trees": 1, "keep": 4})
    kept = space.result().merge(plain_top_k(with_scores(frame), 3), on=["user", "item"])
    assert report.recall == len(kept) / 90 < 1
    assert f"{report.recall:.4f}" in str(report)


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"cascade": {"trees": 2, "keep": 2}}, hedgerow.ConfigError, "no greater than its `keep`"),
        ({"cascade": {"trees": 2, "keep": 9}, "top_k": "all"}, hedgerow.ConfigError, "top_k to be a number"),
        ({"cascade": {"tres": 2, "keep": 9}}, hedgerow.ConfigError, "did you mean 'trees'"),
        ({"filter": "click > 0"}, hedgerow.ConfigError, "cannot use the model 'click'"),
        ({"filter": "country"}, hedgerow.ConfigError, "filter: 'country' .* not a number"),
        ({"filter": "a > 99"}, hedgerow.DataError, "the filter dropped all 50 rows"),
        ({"score": "log(click - 99)"}, hedgerow.DataError, "score is NaN"),
    ],
)
def test_mistake_is_named(keys, error, message, space):
    space.write(candidates([10] * 5))
    with pytest.raises(error, match=message):
        space.run(**keys)


def test_filter_can_drop_and_count_null_keys(space):
    frame = candidates([10] * 5)
    space.write(frame.assign(user=frame.user.astype("Int64").where(frame.user != 0)))
    assert space.run(filter="user is not null").rows_filtered == 10
    assert_same_rows(space.result(), expected_top_k(frame[frame.user != 0]))


@pytest.mark.parametrize("loaded_bytes", [0, 1 << 20])
def test_explain_agrees_with_the_run(loaded_bytes, space, monkeypatch):
    monkeypatch.setattr(loaded, "LOADED_BYTES", loaded_bytes)
    tables = Tables(space, seed=1)
    user = tables.candidates.user.mode()[0]
    job = hedgerow.Job.load(space.job_file(lookups=LOOKUPS, filter="a != 1", cascade={"trees": 1, "keep": 8}))
    story, rows = job.explain(user).to_pandas(), tables.joined[tables.joined.user == user]
    job.run()
    assert story[story.fate == "kept"].item.tolist() == space.result().query("user == @user").item.tolist()
    counts = {
        "kept": 3,
        "below the top k": 5,
        "filtered out": (rows.a == 1).sum(),
        "cut by the cascade": (rows.a != 1).sum() - 8,
    }
    assert story.fate.value_counts().to_dict() == counts
    scored = story.dropna(subset="click").merge(with_scores(rows), on="item")
    assert scored.click_x.tolist() == scored.click_y.tolist()
    with pytest.raises(hedgerow.DataError, match="no candidate has the user 999"):
        job.explain(999)
    with pytest.raises(hedgerow.ConfigError, match="'bob' is not a value of user"):
        job.explain("bob")
