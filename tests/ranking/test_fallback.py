"""`fallback`, against a plain walk down the ranking and then down the fallback's items; and the counts of a result."""

import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.errors import ConfigError, DataError
from hedgerow.joins import loaded
from hedgerow.ranking import distinct, fallback
from tests.support.jobs import FEATURES, booster, candidates
from tests.support.lists import ITEMS, drawn_candidates, item_table, lists_in, scored_records, walk

CAPS = [{}, {"genre": 2}, {"author": 1, "genre": 2}, {"genre": 3, "shelf": 2}]


class Case:
    """Drawn tables and keys, and the lists that they should give."""

    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        self.items = item_table(rng)
        self.frame = drawn_candidates(rng)
        self.popular = pa.table({"item": rng.integers(0, ITEMS, 30), "shelf": rng.integers(0, 6, 30) * 1.0})
        self.seen = pa.table({"user": rng.integers(-3, 8, 150), "item": rng.integers(0, ITEMS, 150)})
        self.users = pa.table({"user": rng.integers(-3, 8, 12)}) if rng.random() < 0.7 else None
        self.keys = {"k": int(rng.integers(1, 12)), "max_per": CAPS[rng.integers(len(CAPS))], "min_score": 0.5}
        self.shape = ["rows", "lists"][rng.integers(2)]

        by_item = self.items.to_pylist()
        spare = {}
        for row in self.popular.to_pylist():
            spare.setdefault(row["item"], by_item[row["item"]] | row)
        self.expected = walk(
            scored_records(self.frame, self.items),
            fallback=spare.values(),
            users=self.users["user"].to_pylist() if self.users else (),
            seen={(row["user"], row["item"]) for row in self.seen.to_pylist()},
            keep=["c"],
            **self.keys,
        )


def write(space, **tables):
    for name, table in tables.items():
        if table is not None:
            pq.write_table(pa.table(table), space.folder / f"{name}.parquet", row_group_size=20)


@pytest.mark.parametrize("seed", range(20))
def test_job(space, shrink, monkeypatch, seed):
    case = Case(seed)
    write(space, items=case.items, popular=case.popular, seen=case.seen, users=case.users)
    space.write_split(case.frame, [len(case.frame) // 2], row_group_size=30)
    shrink(int(case.rng.integers(20, 200)), batch_rows=50, bucket_bytes=2000)
    monkeypatch.setattr(fallback, "MOST_PAIRS", int(case.rng.choice([20, 1000])))
    if seed % 5 == 0:
        monkeypatch.setattr(loaded, "LOADED_BYTES", 0)
    report = space.run(
        lookups={"path": "items.parquet", "key": "item"},
        exclude={"path": "seen.parquet", "key": ["user", "item"]},
        top_k=case.keys["k"],
        max_per=case.keys["max_per"],
        min_score=case.keys["min_score"],
        fallback={"items": "popular.parquet", "users": "users.parquet" if case.users else None},
        output={"path": "recs", "shape": case.shape, "keep": "c"},
        run={"workers": 1 + seed % 2},
    )
    assert lists_in(pq.read_table(space.output)) == case.expected

    lists = case.expected.values()
    assert report.users == len(lists)
    assert report.lists_short == sum(len(rows) < case.keys["k"] for rows in lists)
    assert report.lists_filled == sum(rows[-1][1] is None for rows in lists)
    assert report.rows_filled == sum(score is None for rows in lists for _, score in rows)
    assert report.distinct_items == len({item for rows in lists for item, _ in rows})

    user = max(case.expected)
    explained = hedgerow.Job.load(space.folder / "job.yaml").explain(user).to_pylist()
    listed = [row for row in explained if row["fate"] in ("kept", "filled from the fallback")]
    assert [(row["item"], row["score"]) for row in listed] == case.expected[user]


def ranker_for(**keys):
    return hedgerow.Ranker({"click": hedgerow.load_model(booster(), raw=True)}, **keys)


@pytest.mark.parametrize("seed", range(16))
def test_frames(seed):
    case = Case(seed)
    frame = case.frame
    ranker = ranker_for(
        lookups=[{"table": case.items, "key": "item"}], exclude=[{"table": case.seen, "key": ["user", "item"]}]
    )
    partitions = [2, 9][seed // 4 % 2]
    given = [frame, pa.table(frame), pl.from_pandas(frame), dd.from_pandas(frame, npartitions=partitions)][seed % 4]
    spare = {"items": {"table": case.popular}, "users": case.users}
    best = ranker.top_k(given, group="user", item="item", keep="c", fallback=spare, shape=case.shape, **case.keys)
    best = best.compute(scheduler="sync") if seed % 4 == 3 else best
    assert lists_in(pa.table(best)) == case.expected


@pytest.mark.parametrize("shape", ["rows", "lists"])
@pytest.mark.parametrize("library", ["pandas", "polars", "dask"])
def test_keys_that_are_not_among_a_frames_categories(library, shape):
    frame = candidates([1]).assign(user="ann", item="tea").astype({"user": "category", "item": "category"})
    if library == "polars":
        frame = pl.from_pandas(frame).cast({"user": pl.Enum(["ann"]), "item": pl.Enum(["tea"])})
    elif library == "dask":
        frame = dd.from_pandas(pd.concat([frame] * 9, ignore_index=True), npartitions=9)
    spare = {"items": pa.table({"item": ["jam"]}), "users": pa.table({"user": ["bob"]})}
    best = ranker_for().top_k(frame, 2, "user", "item", fallback=spare, shape=shape)
    lists = lists_in(pa.table(best.compute(scheduler="sync") if library == "dask" else best))
    assert {user: [item for item, _ in rows] for user, rows in lists.items()} == {"ann": ["tea", "jam"], "bob": ["jam"]}


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(("group", "expected"), [("user", {9: [(7, None)]}), (None, {None: [(7, None)]})])
def test_a_frame_with_no_row_left(group, expected, is_lazy):
    frame = dd.from_pandas(candidates([5, 5]), npartitions=9) if is_lazy else candidates([5, 5])
    spare = {"items": pa.table({"item": [7]}), "users": pa.table({"user": [9]}) if group else None}
    best = ranker_for().top_k(frame, 2, group, "item", min_score=99, fallback=spare, shape="lists")
    assert lists_in(pa.table(best.compute(scheduler="sync") if is_lazy else best), group) == expected


def test_a_rerun_takes_over_finished_tasks(space, shrink):
    space.write(candidates([9] * 9).sample(frac=1, random_state=0), row_group_size=20)
    write(space, popular={"item": [98, 99], "country": ["X", "Y"]}, users={"user": range(30)})
    shrink(partition_rows=20, bucket_bytes=1000)
    keys = {"max_per": {"country": 1}, "top_k": 6, "fallback": {"items": "popular.parquet", "users": "users.parquet"}}
    job = hedgerow.Job.load(space.job_file(run={"workers": 1}, **keys))

    def stop_midway(phase, done, total):
        if phase == "merging" and done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.run(stop_midway)
    resumed = job.run()
    rows = space.result()
    fresh = job.run(force=True)
    assert resumed.tasks_reused
    assert rows.equals(space.result())
    assert (resumed.distinct_items, resumed.rows_filled) == (fresh.distinct_items, fresh.rows_filled)


def test_filled_rows_take_columns_from_the_catalogue_lookups_and_derive(space):
    ids = pa.array([uuid.UUID(int=number).bytes for number in range(5)], pa.uuid())
    items = pa.table(candidates([4])[["b", "country"]]).append_column("item", ids[:4])
    write(
        space,
        items=items.append_column("author", [[1, 1, 2, 3]]),
        authors={"author": [1, 2], "name": ["x", "y"]},
        popular={"item": ids},
    )
    space.write(candidates([1])[["user", "a", "c"]])
    keys = {
        "catalogue": "items.parquet",
        "lookups": {"path": "authors.parquet", "key": "author"},
        "derive": {"twice": "2 * author"},
        "filter": "author == 2",
        "max_per": {"name": 1},
        "top_k": 5,
        "fallback": {"items": "popular.parquet"},
        "output": {"path": "recs", "keep": ["name", "twice", "c"], "shape": "lists"},
    }
    summary = dict(space.run(**keys).facts())
    (row,) = pq.read_table(space.output).to_pylist()
    assert [item.int for item in row["item"]] == [2, 0, 3, 4]
    assert row["name"] == ["y", "x", None, None]
    assert row["twice"] == [4, 2, 6, None]
    assert row["c"][1:] == row["click"][1:] == [None] * 3
    assert summary["lists"] == "1, one for each user"
    assert summary["filled"] == "1 of them, with 3 rows from the fallback"
    assert summary["short"] == "1 of them, with fewer than 5 rows"
    assert summary["items"] == "4 distinct values of item"

    write(space, items=items.set_column(2, "item", ids.take([0, 0, 2, 3])).append_column("author", [[1, 2, 2, 3]]))
    with pytest.raises(ConfigError, match=r"no 'name' \(for max_per\), since it follows from 'author'; add 'author'"):
        space.run(**keys)


def test_a_fallback_does_not_hide_that_nothing_was_scored(space):
    space.write(candidates([4]))
    write(space, popular={"item": [7, 8]})
    keys = {"input": {"path": "in", "item": "item"}, "filter": "a < 0", "fallback": {"items": "popular.parquet"}}
    with pytest.raises(DataError, match="empty but for the fallback: the filter dropped all 4 rows"):
        space.run(**keys)
    space.run(checks={"min_users": 0}, **keys)
    assert lists_in(pq.read_table(space.output), None) == {None: [(7, None), (8, None)]}


def test_its_tables_are_inputs(space):
    space.write(candidates([1]))
    write(space, popular={"item": [7, 8]}, users={"user": [5]})
    keys = {"fallback": {"items": "popular.parquet", "users": "users.parquet"}, "force": False}
    space.run(**keys)
    assert space.run(**keys).status == "unchanged"
    write(space, users={"user": [5, 6]})
    assert space.run(**keys).users == 3
    write(space, popular={"item": [7]})
    assert space.run(**keys).rows_filled == 3
    with pytest.raises(ConfigError, match="input"):
        space.run(fallback={"items": "popular.parquet", "users": "recs"})


@pytest.mark.parametrize(
    ("popular", "keys", "message"),
    [
        ({"itme": [1]}, {}, r"column 'item' \(for fallback.items\) is missing"),
        ({"item": ["1"]}, {}, "column 'item' needs one type"),
        ({"item": [1, None]}, {}, "popular.parquet: the key column 'item' holds a null"),
        ({"item": [1], "user": [1]}, {}, "one list for all users"),
        ({"item": [1]}, {"top_k": "all"}, "fallback needs top_k to be a number"),
        ({"item": [1]}, {"max_per": {"country": 1}}, "no 'country' .*add 'country' to"),
        ({"item": [1]}, {"exclude": {"path": "popular.parquet", "key": {"c": "item"}}}, "no 'c' .the key of the exclu"),
        ({"item": [1]}, {"fallback": {"items": "popular.parquet", "users": "popular.parquet"}}, "for fallback.users"),
    ],
)
def test_check_refuses(space, popular, keys, message):
    space.write(candidates([3]))
    write(space, popular=popular)
    with pytest.raises((ConfigError, DataError), match=message):
        hedgerow.Job.load(space.job_file(**{"fallback": {"items": "popular.parquet"}} | keys)).check()


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
def test_many_distinct_items_are_estimated(kind):
    hashes = distinct.NO_HASHES
    for first in range(0, 400_000, 100_000):
        hashes = distinct.merged(hashes, distinct.lowest_hashes(pa.array(np.arange(200_000) + first).cast(kind)))
    assert len(hashes) == distinct.EXACT_BELOW
    assert distinct.distinct_count(hashes) == pytest.approx(500_000, rel=0.015)


def test_explain_follows_the_one_list_of_a_job_without_users(space):
    space.write(candidates([2])[["item", *FEATURES]])
    pq.write_table(pa.table({"item": [1, 70, 80]}), space.folder / "popular.parquet")
    job = space.job_file(input={"path": "in", "item": "item"}, fallback={"items": "popular.parquet"})
    explained = hedgerow.Job.load(job).explain()
    assert explained["fate"].to_pylist() == ["kept", "kept", "filled from the fallback"]
    assert explained["item"][2].as_py() == 70


def test_long_kept_text_is_filled_in_small_parts(space, monkeypatch):
    space.write(candidates([2]))
    notes = pa.table({"item": range(5), "note": [letter * 4000 for letter in "abcde"]})
    pq.write_table(notes, space.folder / "notes.parquet")
    pq.write_table(notes.select(["item"]), space.folder / "popular.parquet")
    pq.write_table(pa.table({"user": range(3000)}), space.folder / "users.parquet")
    sizes = []
    spare_rows = fallback.Fallback._spare_rows

    def measured(*arguments):
        rows = spare_rows(*arguments)
        sizes.append(rows.nbytes)
        return rows

    monkeypatch.setattr(fallback.Fallback, "_spare_rows", measured)
    report = space.run(
        lookups={"path": "notes.parquet", "key": "item"},
        fallback={"items": "popular.parquet", "users": "users.parquet"},
        output={"path": "recs", "keep": "note"},
    )
    assert report.rows_filled == 3 * 3000 + 1
    assert sum(sizes) > 8 * fallback.MOST_BYTES
    assert max(sizes) < 1.1 * fallback.MOST_BYTES
