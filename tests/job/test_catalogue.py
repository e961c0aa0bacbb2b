"""A job with a catalogue gives just what the same job gives on its pairs, written out."""

import catboost
import numpy as np
import pandas as pd
import pytest
import xgboost

import hedgerow
from hedgerow.errors import DataError, HedgerowError, PlatformError
from hedgerow.job import blocks
from hedgerow.ranking import pairing
from tests.support.catalogues import users_and_items, write_parts, written_pairs
from tests.support.jobs import FEATURES, assert_same_rows, expected_top_k

EVERY_ITEM = {"path": "items"}
SAME_SHOP = {"path": "items", "key": {"shop": "sold_at"}}


@pytest.fixture
def small_blocks(monkeypatch, shrink):
    """Scales the limits down, so that a few thousand pairs make many tasks, grids and batches."""
    shrink()
    monkeypatch.setattr(blocks, "FEWEST_PAIRS", 500)
    monkeypatch.setattr(blocks, "MOST_PAIRS", 500)
    monkeypatch.setattr(blocks, "FEWEST_ITEMS", 70)
    monkeypatch.setattr(blocks, "FEWEST_PAIRS_AN_ITEM", 4)
    monkeypatch.setattr(pairing, "MOST_GRID_ITEMS", 40)
    monkeypatch.setattr(pairing, "GRID_CELLS", 150)
    monkeypatch.setattr(pairing, "LISTED_PAIRS", 60)
    monkeypatch.setattr(pairing, "FEWEST_GRID_ITEMS", 11)
    monkeypatch.setattr(pairing, "FEWEST_GRID_CELLS", 22)


def write_tables(space, users, items, files=1, **options):
    write_parts(space.folder / "in", users, files, **options)
    write_parts(space.folder / "items", items, files, **options)


def run_on_written_pairs(space, pairs, **keys):
    pairs.to_parquet(space.folder / "pairs.parquet")
    source = {"path": "pairs.parquet", "group": "user", "item": "item"}
    report = space.run(input=source, **keys)
    return report, space.result()


@pytest.mark.parametrize("seed", range(10))
def test_any_layout_gives_the_trainers_ranking(seed, space, small_blocks):
    rng = np.random.default_rng(seed)
    user_count, item_count = [(40, 50), (2, 400), (300, 4), (1, 1), (25, 90)][seed % 5]
    users, items = users_and_items(user_count, item_count, seed)
    if rng.random() < 0.5:
        users = users.sort_values("user")
    is_keyed = seed >= 5 and user_count > 1
    write_tables(space, users, items, min(user_count, rng.integers(1, 4)), row_group_size=int(rng.integers(3, 99)))
    pairs = written_pairs(users, items, "shop = sold_at" if is_keyed else "true")
    k = int(rng.integers(1, 9))

    report = space.run(
        catalogue=SAME_SHOP if is_keyed else EVERY_ITEM,
        top_k=k,
        output={"path": "recs", "keep": ["price", "budget"]},
        run={"workers": int(rng.integers(1, 4))},
    )

    assert_same_rows(space.result(), expected_top_k(pairs, k, keep=["price", "budget"]))
    assert report.rows_in == len(pairs)


@pytest.mark.parametrize("engine", ["bitslice", "walk", "flat", "compiled"])
@pytest.mark.parametrize("catalogue", [EVERY_ITEM, SAME_SHOP], ids=["every item", "same shop"])
def test_every_engine(engine, catalogue, space):
    users, items = users_and_items(30, 2100)
    write_tables(space, users, items)
    space.run(catalogue=catalogue, run={"engine": engine})
    pairs = written_pairs(users, items, "shop = sold_at" if "key" in catalogue else "true")
    assert_same_rows(space.result(), expected_top_k(pairs))


@pytest.mark.parametrize("catalogue", [EVERY_ITEM, SAME_SHOP], ids=["every item", "same shop"])
@pytest.mark.parametrize(
    "keys",
    [
        {"filter": "price <= budget"},
        {"filter": "price < 1"},
        {"filter": "budget > 1 and b > 0"},
        {"score": "click * price - budget"},
        {"cascade": {"trees": 3, "keep": 9}},
        {"top_k": "all"},
        {"checks": {"max_null_share": 0.9, "max_repeated_pairs": 0}},
        {"derive": {"gap": "budget - price", "double": "price * 2"}, "score": "click + gap * double"},
    ],
    ids=str,
)
def test_other_keys_act_as_on_written_pairs(keys, catalogue, space, small_blocks):
    users, items = users_and_items(20, 90)
    write_tables(space, users, items)
    pairs = written_pairs(users, items, "shop = sold_at" if "key" in catalogue else "true")
    expected_report, expected = run_on_written_pairs(space, pairs, **keys)

    report = space.run(catalogue=catalogue, **keys)

    assert_same_rows(space.result(), expected)
    for count in "rows_in", "rows_filtered", "rows_out":
        assert getattr(report, count) == getattr(expected_report, count)


@pytest.mark.parametrize("catalogue", [EVERY_ITEM, SAME_SHOP], ids=["every item", "same shop"])
def test_features_from_lookups_and_derived_from_both_sides(catalogue, space, small_blocks):
    users, items = users_and_items(20, 90)
    people = users[["user", "a"]][2:]
    tastes = pd.DataFrame([(user, c, (user + c) % 5 / 7) for user in range(10) for c in (0, 2)])
    tastes.columns = ["user", "kind", "b"]
    items = items.drop(columns="b").rename(columns={"c": "kind"})
    write_tables(space, users.drop(columns="a"), items)
    people.to_parquet(space.folder / "people.parquet")
    tastes.to_parquet(space.folder / "tastes.parquet")
    pairs = written_pairs(users.drop(columns="a"), items, "shop = sold_at" if "key" in catalogue else "true")
    pairs = pairs.merge(people, how="left").merge(tastes, how="left")
    pairs["c"] = pairs.kind * pairs.budget

    space.run(
        catalogue=catalogue,
        lookups=[{"path": "people.parquet", "key": "user"}, {"path": "tastes.parquet", "key": ["user", "kind"]}],
        derive={"c": "kind * budget"},
    )

    assert_same_rows(space.result(), expected_top_k(pairs))


def test_categories_of_xgboost_and_catboost_combinations_across_the_sides(space, small_blocks):
    users, items = users_and_items(30, 60)
    users["country"] = users.country.replace("日本", "JP")
    items["c"] = items.c.map({0: "film", 1: "book", 2: "song"})
    pairs = written_pairs(users, items)
    labels = ((pairs.c == "film") ^ pairs.country.isin(["FR", "US"])) + pairs.a * 0.1 + pairs.b.fillna(0)
    categorical = pairs[FEATURES].astype({"c": "category", "country": "category"})
    boosted = xgboost.XGBRegressor(n_estimators=8, enable_categorical=True, n_jobs=1).fit(categorical, labels)
    boosted.save_model(space.folder / "boosted.json")
    options = {"iterations": 20, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    symmetric = catboost.CatBoostRegressor(cat_features=["c", "country"], **options).fit(pairs[FEATURES], labels)
    symmetric.save_model(str(space.folder / "symmetric.cbm"))
    write_tables(space, users, items)

    models = {"boosted": "boosted.json", "symmetric": "symmetric.cbm"}
    space.run(catalogue=EVERY_ITEM, models=models, score="boosted + symmetric", top_k="all")

    scored = pairs[["user", "item"]].merge(space.result())
    np.testing.assert_array_equal(scored.boosted, boosted.predict(categorical))
    np.testing.assert_array_equal(scored.symmetric, symmetric.predict(pairs[FEATURES]))


def test_repeated_users_and_items_are_ranked_once(space, small_blocks):
    users, items = users_and_items(20, 90)
    users["user"] //= 2
    items["item"] //= 3
    write_tables(space, users, items)
    space.run(catalogue=EVERY_ITEM)
    pairs = written_pairs(users, items)
    assert_same_rows(space.result(), expected_top_k(pairs))
    with pytest.raises(DataError, match=f"^{pairs.duplicated(['user', 'item']).sum():,} rows repeat"):
        space.run(catalogue=EVERY_ITEM, checks={"max_repeated_pairs": 0})


def test_group_may_be_the_catalogues_column(space, small_blocks):
    users, items = users_and_items(90, 20)
    write_parts(space.folder / "in", items.sort_values("item"), files=3)
    write_parts(space.folder / "items", users)
    space.run(catalogue=EVERY_ITEM)
    assert_same_rows(space.result(), expected_top_k(written_pairs(users, items)))


def test_without_top_k_every_pair_is_written(space, small_blocks):
    users, items = users_and_items(20, 90)
    write_tables(space, users, items)
    space.run(catalogue=EVERY_ITEM, top_k=None)
    rows = pd.read_parquet(space.output).sort_values(["user", "item"], ignore_index=True)
    expected = expected_top_k(written_pairs(users, items), k=90).drop(columns="rank")
    assert_same_rows(rows, expected.sort_values(["user", "item"], ignore_index=True))


def test_failed_run_is_resumed(space, small_blocks, monkeypatch):
    users, items = users_and_items(20, 90)
    write_tables(space, users, items)

    def fail_in_the_merge(work, buckets):
        raise PlatformError("the merge fails")

    with monkeypatch.context() as patch, pytest.raises(PlatformError, match="the merge fails"):
        patch.setattr("hedgerow.job.execution.rank_bucket", fail_in_the_merge)
        space.run(force=False, catalogue=EVERY_ITEM)

    assert space.run(force=False, catalogue=EVERY_ITEM).tasks_reused > 1
    assert_same_rows(space.result(), expected_top_k(written_pairs(users, items)))


def test_changed_catalogue_is_scored_again(space):
    users, items = users_and_items(5, 20)
    write_tables(space, users, items)
    space.run(force=False, catalogue=EVERY_ITEM)
    write_tables(space, users, items[:7])
    space.run(force=False, catalogue=EVERY_ITEM)
    assert_same_rows(space.result(), expected_top_k(written_pairs(users, items[:7])))


def test_on_a_cluster(space, small_blocks, running_cluster):
    users, items = users_and_items(20, 90)
    write_tables(space, users, items)
    space.run(catalogue=SAME_SHOP, run={"cluster": running_cluster.with_workers(2).address})
    assert_same_rows(space.result(), expected_top_k(written_pairs(users, items, "shop = sold_at")))


@pytest.mark.parametrize("catalogue", [EVERY_ITEM, SAME_SHOP], ids=["every item", "same shop"])
def test_check_counts_the_pairs_and_explain_follows_a_user(catalogue, space):
    users, items = users_and_items(40, 90)
    write_tables(space, users, items)
    pairs = written_pairs(users, items, "shop = sold_at" if "key" in catalogue else "true")
    user = pairs.user.max()
    pairs[pairs.user == user][["user", "item"]][:2].to_parquet(space.folder / "seen.parquet")
    job = space.job_file(catalogue=catalogue, exclude=[{"path": "seen.parquet", "key": ["user", "item"]}])

    assert f"making {len(pairs):,} pairs" in str(hedgerow.Job.load(job).check())
    fates = hedgerow.Job.load(job).explain(user)["fate"].to_pylist()
    assert len(fates) == (pairs.user == user).sum()
    assert (fates.count("kept"), fates.count("excluded")) == (3, 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"catalog": EVERY_ITEM}, "catalogue"),
        ({"catalogue": {"path": "items", "key": {"shop": "soldat"}}}, "soldat.*sold_at"),
        ({"catalogue": {"path": "items", "key": {"country": "sold_at"}}}, "country"),
        ({"catalogue": EVERY_ITEM, "derive": {"x": "y + 1", "y": "x + 1"}}, "x.*y.*x"),
        ({"catalogue": EVERY_ITEM, "derive": {"x": "prise + 1"}}, "prise.*price"),
        ({"catalogue": EVERY_ITEM, "derive": {"price": "budget"}}, "price"),
        ({"catalogue": EVERY_ITEM, "derive": {"x": "click"}}, "click"),
        ({"catalogue": EVERY_ITEM, "output": {"path": "items"}}, "items"),
        ({"catalogue": {"path": "items", "key": {"user": "sold_at"}}}, "no row of the input has a key"),
    ],
)
def test_check_names_the_mistake(keys, message, space):
    users, items = users_and_items(5, 20)
    write_tables(space, users.assign(user=users.user + 100), items)
    with pytest.raises(HedgerowError, match=message):
        hedgerow.Job.load(space.job_file(**keys)).check()
