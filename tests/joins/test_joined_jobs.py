"""Jobs with lookups and exclusions give the rows that DuckDB's joins do."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hedgerow.errors import DataError
from hedgerow.joins import loaded, staged
from hedgerow.kernels.key_tables import KeyValues
from hedgerow.ranking import batching, leads, pairing
from tests.support.jobs import COUNTRIES, assert_same_rows, trainer_scores

USERS = 30
ITEMS = 40
LOOKUPS = [
    {"path": "authors.parquet", "key": {"author": "id"}, "prefix": "author_"},
    {"path": "affinity.parquet", "key": ["user", "genre"]},
    {"path": "schools.parquet", "key": {"author_school": "name", "region": "area"}},
]
EXCLUDE = [
    {"path": "seen.parquet", "key": {"item": "what", "user": "who"}},
    {"path": "muted.parquet", "key": ["user", "region", "author_school"]},
    {"path": "withdrawn.parquet", "key": "item"},
    {"path": "dull.parquet", "key": ["user", "c"]},  # `c` belongs to the pair, and to neither side
]
QUERY = """
    select p.user, p.item, p.a, affinity.b, schools.c, p.country, authors.school as author_school
    from pairs p
    left join authors on authors.id = p.author
    left join affinity on affinity.user = p.user and affinity.genre = p.genre
    left join schools on schools.name = authors.school and schools.area = p.region
    where not exists (from seen where who = p.user and what = p.item)
    and not exists (from muted m where m.user = p.user and m.region = p.region and m.author_school = authors.school)
    and not exists (from withdrawn w where w.item = p.item)
    and not exists (from dull d where d.user = p.user and d.c = schools.c)
    order by p.user, p.item
"""


def draw_tables(rng, as_text):
    def ids(numbers, null_share=0.0):
        values = [f"a-long-name-{number}" for number in numbers] if as_text else np.asarray(numbers) * 1_000_003 - 5
        return pa.array(values, mask=rng.random(len(numbers)) < null_share)

    def some(count, rows):
        return ids(rng.integers(0, count, rows), null_share=0.1)

    def distinct_pairs(first_count, second_count):
        cells = rng.permutation(first_count * second_count)[: first_count * second_count * 3 // 4]
        return ids(cells // second_count), ids(cells % second_count)

    affinity_users, genres = distinct_pairs(USERS, 5)
    schools, areas = distinct_pairs(4, 3)
    heavy_users = np.where(rng.random(900) < 0.6, 7, rng.integers(0, USERS + 5, 900))
    tables = {
        "users": {
            "user": ids(range(USERS)),
            "region": some(3, USERS),
            "shop": some(2, USERS),
            "country": rng.choice(COUNTRIES, USERS),
        },
        "items": {
            "item": ids(range(ITEMS)),
            "author": some(12, ITEMS),
            "genre": some(6, ITEMS),
            "sold_in": some(2, ITEMS),
            "a": rng.integers(0, 4, ITEMS).astype(np.float32),
        },
        "authors": {"id": ids(range(10)), "school": some(4, 10)},
        "affinity": {"user": affinity_users, "genre": genres, "b": rng.random(len(genres))},
        "schools": {"name": schools, "area": areas, "c": rng.integers(0, 3, len(areas))},
        "seen": {"who": ids(heavy_users, null_share=0.1), "what": some(ITEMS + 20, 900)},
        "muted": {"user": some(USERS, 60), "region": some(3, 60), "author_school": some(4, 60)},
        "withdrawn": {"item": some(ITEMS, 5)},
        "dull": {"user": some(USERS, 10), "c": rng.integers(0, 3, 10)},
    }
    return {name: pa.table(columns) for name, columns in tables.items()}


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("held", ["loaded", "staged", "staged by item", "staged, with too much to fetch", "colliding"])
@pytest.mark.parametrize("layout", ["plain", "grid", "keyed"])
def test_against_duckdb(layout, held, as_text, space, shrink, monkeypatch):
    shrink(partition_rows=600, batch_rows=400, bucket_bytes=6000, held_bytes=4000)
    monkeypatch.setattr(pairing, "MOST_GRID_ITEMS", 25)
    monkeypatch.setattr(pairing, "GRID_CELLS", 300)
    monkeypatch.setattr(pairing, "FEWEST_GRID_ITEMS", 10)  # so that some keys have a grid, and others are listed
    monkeypatch.setattr(pairing, "FEWEST_GRID_CELLS", 1)
    monkeypatch.setattr(batching, "JOINED_BYTES", 60_000)
    monkeypatch.setattr(batching, "EXCLUDED_BYTES", 15_000)
    monkeypatch.setattr(loaded, "PASS_BYTES", 1000)
    if held != "loaded":
        monkeypatch.setattr(loaded, "LOADED_BYTES", 0)
    if held == "staged by item":
        monkeypatch.setattr(leads, "MOST_ITEMS_A_USER", 0)
    if held == "staged, with too much to fetch":
        monkeypatch.setattr(staged, "MOST_LED_BYTES", 1000)
    if held == "colliding":
        hashes = KeyValues.hashes
        monkeypatch.setattr(KeyValues, "hashes", lambda values: hashes(values) & np.uint64(3 << 62))
    tables = draw_tables(np.random.default_rng(len(layout + held)), as_text)
    database = duckdb.connect()
    for name, table in tables.items():
        pq.write_table(table, space.folder / f"{name}.parquet", row_group_size=200)
        database.register(name, table)
    condition = "where shop = sold_in" if layout == "keyed" else ""
    database.execute(f"create table pairs as from users, items {condition} order by user, item")
    database.execute(f"copy pairs to '{space.folder}/pairs.parquet'")
    catalogues = {"grid": {"path": "items.parquet"}, "keyed": {"path": "items.parquet", "key": {"shop": "sold_in"}}}
    kept = ["b", "c", "author_school"]

    space.run(
        input={"path": "pairs.parquet" if layout == "plain" else "users.parquet", "group": "user", "item": "item"},
        catalogue=catalogues.get(layout),
        lookups=LOOKUPS,
        exclude=EXCLUDE,
        top_k="all",
        output={"path": "recs", "keep": kept},
    )

    expected = pa.table(database.sql(QUERY)).to_pandas()
    expected["score"] = trainer_scores(expected)
    assert 100 < len(expected) < 0.9 * len(database.table("pairs"))
    columns = ["user", "item", "score", *kept]
    assert_same_rows(space.result().sort_values(["user", "item"], ignore_index=True)[columns], expected[columns])


@pytest.mark.parametrize("loaded_bytes", [0, 1 << 20])
def test_repeated_composite_key_is_refused(loaded_bytes, space, monkeypatch):
    monkeypatch.setattr(loaded, "LOADED_BYTES", loaded_bytes)
    space.write(pa.table({"user": [1], "item": [1], "genre": ["jazz"], "a": [1.0], "c": [1], "country": ["FR"]}))
    affinity = {"user": [1, 2, 2, 2], "genre": ["jazz", "folk", "jazz", "folk"], "b": [0.1, 0.2, 0.3, 0.4]}
    pq.write_table(pa.table(affinity), space.folder / "affinity.parquet")
    with pytest.raises(DataError, match="more than one row where user is 2 and genre is folk"):
        space.run(lookups=[{"path": "affinity.parquet", "key": ["user", "genre"]}])


@pytest.mark.parametrize("loaded_bytes", [-1, 1 << 20])
@pytest.mark.parametrize("seen_users", [[], [None] * 3], ids=["no rows", "only nulls"])
def test_exclusion_without_a_whole_key_drops_nothing(seen_users, loaded_bytes, space, monkeypatch):
    monkeypatch.setattr(loaded, "LOADED_BYTES", loaded_bytes)
    space.write(pa.table({"user": [0, 1], "b": [0.5, 0.1], "country": ["FR", "US"]}))
    pq.write_table(pa.table({"item": [0, 1], "a": [1.0, 2.0], "c": [1, 2]}), space.folder / "items.parquet")
    seen = {"user": pa.array(seen_users, pa.int64()), "item": np.zeros(len(seen_users), int)}
    pq.write_table(pa.table(seen), space.folder / "seen.parquet")
    space.run(catalogue={"path": "items.parquet"}, exclude=[{"path": "seen.parquet", "key": ["user", "item"]}])
    assert len(space.result()) == 4
