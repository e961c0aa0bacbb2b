"""`min_score`, `max_per`, `output.shape` and one list of all rows, against a plain walk down the ranking."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.errors import ConfigError, DataError
from hedgerow.kernels.selection import contenders
from hedgerow.ranking.caps import rows_within_caps
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.top_k import TopK
from tests.support.jobs import booster, candidates, trainer_scores
from tests.support.lists import ITEMS, drawn_candidates, item_table, lists_in, scored_records, walk

CAPS = [
    {},
    {"genre": 2},
    {"genre": 2, "author": 1},
    {"shelf": 1},
    {"author": 1, "shelf": 2, "genre": 3},
]
LOOKUP = {"path": "items.parquet", "key": "item"}


def drawn_keys(seed, rng):
    return {
        "k": [1, 2, 3, 5, 9, "all"][rng.integers(6)],
        "max_per": dict(sorted(CAPS[seed % len(CAPS)].items())),  # as a job file is written
        "min_score": [None, 0.3][rng.integers(2)],
        "group": "user" if rng.random() < 0.8 else None,
    }


def run(space, keys, rng, **more):
    return space.run(
        input={"path": "in", "group": keys["group"], "item": "item"},
        top_k=keys["k"],
        max_per=keys["max_per"],
        min_score=keys["min_score"],
        output={"path": "recs", "shape": ["rows", "lists"][rng.integers(2)]},
        run={"workers": int(rng.integers(1, 3))},
        **more,
    )


@pytest.mark.parametrize("seed", range(30))
def test_job(space, shrink, seed):
    rng = np.random.default_rng(seed)
    items = item_table(rng)
    frame = drawn_candidates(rng)
    pq.write_table(items, space.folder / "items.parquet")
    space.write_split(frame, sorted(rng.integers(len(frame), size=2)), row_group_size=30)
    held_bytes = int(rng.choice([1500, 1 << 20]))
    shrink(int(rng.integers(20, 200)), int(rng.integers(10, 100)), bucket_bytes=2000, held_bytes=held_bytes)
    keys = drawn_keys(seed, rng)
    report = run(space, keys, rng, lookups=LOOKUP)

    expected = walk(scored_records(frame, items), **keys)
    assert lists_in(pq.read_table(space.output), keys["group"]) == expected
    assert report.users == len(expected)
    assert report.rows_out == sum(map(len, expected.values()))
    user = 0 if keys["group"] else None
    explained = hedgerow.Job.load(space.folder / "job.yaml").explain(user).to_pylist()
    assert [(row["item"], row["score"]) for row in explained if row["fate"] == "kept"] == expected.get(user, [])


@pytest.mark.parametrize("seed", range(10))
def test_catalogue(space, seed):
    """In odd cases items repeat with other values, and then no row may be dropped early."""
    rng = np.random.default_rng(seed)
    features = candidates([ITEMS], seed)
    items = item_table(rng).append_column("b", [features.b]).append_column("country", [features.country.tolist()])
    if seed % 2:
        items = items.set_column(0, "item", [rng.integers(0, ITEMS // 2, ITEMS)])
    users = candidates([1] * 7, seed)[["user", "a", "c"]]
    pq.write_table(items, space.folder / "items.parquet")
    space.write(users)
    keys = drawn_keys(seed, rng) | {"max_per": {"genre": 2, "mix": 1} if seed < 6 else {"genre": 1}, "group": "user"}
    run(space, keys, rng, catalogue="items.parquet", derive={"mix": "author * a"})

    pairs = users.merge(items.to_pandas(), how="cross")
    pairs = pairs.assign(mix=pairs.author * pairs.a, score=trainer_scores(pairs))
    assert lists_in(pq.read_table(space.output)) == walk(pa.Table.from_pandas(pairs).to_pylist(), **keys)
    assert hedgerow.Job.load(space.folder / "job.yaml").check().result.can_drop_early == (seed % 2 == 0)


@pytest.mark.parametrize("seed", range(20))
def test_frames(seed):
    rng = np.random.default_rng(seed)
    items = item_table(rng)
    frame = drawn_candidates(rng)
    keys = drawn_keys(seed, rng)
    model = hedgerow.load_model(booster(), raw=True)
    ranker = hedgerow.Ranker({"click": model}, lookups=[{"table": items, "key": "item"}])
    given = [frame, pa.table(frame), pl.from_pandas(frame), dd.from_pandas(frame, npartitions=6)][seed % 4]
    best = ranker.top_k(given, item="item", shape=["rows", "lists"][rng.integers(2)], **keys)
    best = best.compute(scheduler="sync") if seed % 4 == 3 else best
    assert lists_in(pa.table(best), keys["group"]) == walk(scored_records(frame, items), **keys)


def values_at(values):
    return lambda rows: values if rows is None else values[:, rows]


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_a_part_keeps_every_row_that_the_whole_lists(columns):
    rng = np.random.default_rng(columns)
    for _ in range(300):
        count = int(rng.integers(1, 200))
        k = int(rng.integers(1, 7))
        max_per = {str(column): int(rng.integers(1, 4)) for column in range(columns)}
        users = np.repeat(rng.integers(0, 2, 4), 50)[:count].astype(np.int32)
        items = rng.integers(0, rng.integers(1, 100), count)
        values = np.stack([rng.integers(-rng.integers(2), rng.integers(1, 12), 100)[items] for _ in max_per])
        scores = rng.integers(0, 60, count).astype(float)
        columns_by_name = {
            name: pa.array(column, mask=column < 0) for name, column in zip(max_per, values, strict=True)
        }
        records = pa.table({"user": users, "item": items, "score": scores, **columns_by_name}).to_pylist()

        part = np.flatnonzero(rng.random(count) < 0.8)
        result = ResultSpec("user", "item", (), k=k, max_per=tuple(max_per.items()))
        kept = rows_within_caps(users[part], pa.array(items[part]), scores[part], values_at(values[:, part]), result)
        dropped = set(np.delete(part, kept))
        remaining = [record for row, record in enumerate(records) if row not in dropped]
        assert walk(remaining, k, max_per) == walk(records, k, max_per)


def test_few_rows_are_kept_even_if_no_list_can_fill():
    rng = np.random.default_rng(0)
    values = np.stack([rng.integers(0, 3, 50_000), rng.integers(0, 20_000, 50_000)])
    result = ResultSpec(None, "item", (), k=10, max_per=(("genre", 1), ("author", 1)))
    users = np.zeros(50_000, np.int32)
    kept = rows_within_caps(users, pa.array(range(50_000)), rng.random(50_000), values_at(values), result)
    assert len(kept) <= 30


def test_few_rows_are_held_even_if_all_scores_tie():
    top = TopK(ResultSpec(None, "item", (), k=10, max_per=(("genre", 2),), caps_are_fixed=True))
    top.add(pa.table({"item": np.arange(5000), "score": np.zeros(5000), "genre": np.arange(5000) % 3}))
    assert top.take()["item"].to_pylist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("seed", range(8))
def test_contenders_in_long_runs(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(rng.integers(0, 4, 9), rng.integers(1, 900, 9)).astype(np.int32)
    groups[rng.integers(len(groups), size=3)] = 0
    scores = [rng.random(len(groups)), rng.integers(0, 9, len(groups)) / 2, np.arange(len(groups)) / 2][seed % 3]
    scores[rng.random(len(groups)) < 0.1] = -np.inf
    k = int(rng.integers(1, 20))
    least = {group: np.sort(scores[groups == group])[-k:][0] for group in set(groups)}
    assert contenders(groups, scores, k).tolist() == [row for row, g in enumerate(groups) if scores[row] >= least[g]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.nulls(4), [0, 1, 2, 3]),
        (pa.array([0.0, -0.0, np.nan, np.nan]), [0, 2, 3]),
        (pa.array([True, True, None, False]), [0, 2, 3]),
        (pa.array(["", None, "", None], pa.string_view()), [0, 1, 3]),
        (pa.DictionaryArray.from_arrays([0, 1, 2, 2], ["x", "x", None]), [0, 2, 3]),
    ],
)
@pytest.mark.parametrize("in_lookup", [False, True])
def test_a_cap_goes_by_what_a_value_means(values, expected, in_lookup):
    items = pa.table({"item": range(4), "value": values})
    ranker = hedgerow.Ranker(score="-item", lookups=[{"table": items, "key": "item"}] if in_lookup else [])
    best = ranker.top_k(items.select(["item"]) if in_lookup else items, 4, item="item", max_per={"value": 1})
    assert best["item"].to_pylist() == expected


def test_min_score_without_top_k(space):
    frame = candidates([30, 30])
    space.write(frame)
    scores = trainer_scores(frame)
    least = float(np.sort(scores)[30])
    space.run(top_k=None, min_score=least)
    assert pq.read_table(space.output)["score"].to_pylist() == scores[scores >= least].tolist()
    with pytest.raises(DataError, match="all 60 rows that were scored are below min_score"):
        space.run(min_score=99)


def test_min_score_only_cuts_the_end_off_a_cascade(space, shrink):
    space.write(candidates([60] * 8).sample(frac=1, random_state=0), row_group_size=50)
    shrink(partition_rows=50, batch_rows=20, bucket_bytes=2000)
    keys = {"cascade": {"trees": 1, "keep": 4}, "top_k": 4, "score": "click * (price - 1)"}
    space.run(**keys)
    rows = space.result()
    least = float(rows.score.median())
    space.run(**keys, min_score=least)
    assert space.result().equals(rows[rows.score >= least].reset_index(drop=True))


def test_lists_have_a_list_for_every_column_but_the_group(space):
    space.write(candidates([5, 2]).astype({"country": "category"}))
    space.run(output={"path": "recs", "keep": ["country"]})
    expected = space.result().drop(columns="rank").astype({"country": str}).groupby("user").agg(list).reset_index()
    keys = {"output": {"path": "recs", "keep": ["country"], "shape": "lists"}}
    space.run(force=False, **keys)
    assert pq.read_table(space.output).to_pylist() == expected.to_dict("records")
    assert space.run(force=False, **keys).status == "unchanged"
    space.run(min_score=99, checks={"min_users": 0}, **keys)
    assert pq.read_table(space.output).schema.field("item").type.value_type == pa.int64()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_per": {"contry": 1}}, "column 'contry' \\(for max_per\\) is missing.*country"),
        ({"max_per": {"country": 0}}, "max_per.country"),
        ({"max_per": {"country": 1}, "top_k": None}, "max_per needs top_k"),
        ({"max_per": {"country": 1}, "cascade": {"trees": 2, "keep": 5}}, "cannot be used with cascade"),
        ({"output": {"path": "recs", "shape": "lists"}, "top_k": None}, "lists needs top_k"),
        ({"max_per": {"rank": 1}, "derive": {"rank": "c"}}, "2 columns named 'rank'"),
        ({"min_score": "nan"}, "min_score"),
    ],
)
def test_check_refuses(space, keys, message):
    space.write(candidates([3]))
    with pytest.raises((ConfigError, DataError), match=message):
        hedgerow.Job.load(space.job_file(**keys)).check()
