"""Features that are held in one column of lists, or of Spark's vectors."""

from functools import cache

import catboost
import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hedgerow
from tests.support.commands import command
from tests.support.exact import assert_same_bits

WIDTH = 6
# As Spark writes a vector to Parquet.
VECTOR = pa.struct(
    [
        pa.field("type", pa.int8(), nullable=False),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.field("element", pa.int32(), nullable=False))),
        ("values", pa.list_(pa.field("element", pa.float64(), nullable=False))),
    ]
)


def numbers(rows=300, seed=0):
    """Small whole numbers, which every number type holds. Two in five are zero."""
    rng = np.random.default_rng(seed)
    return rng.integers(1, 9, (rows, WIDTH)) * (rng.random((rows, WIDTH)) < 0.6).astype(float)


def signal(rows):
    """It ignores the element 2."""
    return np.nan_to_num(rows, nan=-5) @ [1, -2, 0, 3, 1, 2]


def with_gaps(rows):
    """Some rows, and some other elements, are missing."""
    rows = np.where(np.random.default_rng(1).random(rows.shape) < 0.05, np.nan, rows)
    rows[::7] = np.nan
    return rows


@cache
def booster():
    rows = with_gaps(numbers(600, seed=2))
    rows[:, 2] = 0
    return lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows, signal(rows)), 8)


@cache
def model():
    return hedgerow.load_model(booster(), features="embedding")


def as_lists(rows, kind=None):
    """A row that is all missing is a null list, and any other missing value is a null element."""
    lists = [None if np.isnan(row).all() else [None if np.isnan(x) else x for x in row] for row in rows]
    return pa.array(lists, pa.list_(pa.float64())).cast(kind or pa.list_(pa.float64()))


def as_vectors(rows, sparse_share):
    vectors = []
    for row, draw in zip(rows, np.random.default_rng(3).random(len(rows)), strict=True):
        stored = np.flatnonzero(row)
        if np.isnan(row).all():
            vectors.append(None)
        elif draw < sparse_share:
            vectors.append({"type": 0, "size": len(row), "indices": stored, "values": row[stored]})
        else:
            vectors.append({"type": 1, "values": row})
    return pa.array(vectors, VECTOR)


FORMS = {
    "list": as_lists,
    "large": lambda rows: as_lists(rows, pa.large_list(pa.float32())),
    "fixed": lambda rows: as_lists(rows, pa.list_(pa.float32(), WIDTH)),
    "bytes": lambda rows: as_lists(rows, pa.list_(pa.uint8(), WIDTH)),
    "integers": lambda rows: as_lists(rows, pa.list_(pa.int64())),
    "decimals": lambda rows: as_lists(rows, pa.list_(pa.decimal128(5, 1))),
    "dense": lambda rows: as_vectors(rows, 0),
    "sparse": lambda rows: as_vectors(rows, 1),
    "mixed": lambda rows: as_vectors(rows, 0.5),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [numbers(), with_gaps(numbers())], ids=["whole", "gaps"])
def test_lists_bind_by_position(form, rows):
    table = pa.table({"embedding": FORMS[form](rows)})
    for frame in table, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(table):
        for part in slice(None), slice(11, 200), slice(0, 1), slice(0, 0):
            assert_same_bits(model().predict(frame[part]), booster().predict(rows)[part])


def test_half_floats_tensors_and_lists_within_structs():
    rows = numbers()
    halves = pa.FixedSizeListArray.from_arrays(rows.astype(np.float16).ravel(), WIDTH)
    for column in halves, pa.FixedShapeTensorArray.from_numpy_ndarray(rows):
        assert_same_bits(model().predict(pa.table({"embedding": column})), booster().predict(rows))
    within = pa.table({"text": pa.StructArray.from_arrays([halves], ["vector"])})
    assert_same_bits(hedgerow.load_model(booster(), features="text.vector").predict(within), booster().predict(rows))


def test_an_array_still_binds_by_position():
    assert_same_bits(model().predict(numbers()), booster().predict(numbers()))
    assert model().features[3] == "embedding[3]"


def test_a_marker_applies_to_what_a_sparse_vector_leaves_out():
    rows = numbers()
    trained = xgboost.XGBRegressor(n_estimators=5, missing=0, n_jobs=1).fit(rows, signal(rows))
    scores = hedgerow.load_model(trained, features="v").predict(pa.table({"v": as_vectors(rows, 0.5)}))
    assert_same_bits(scores, trained.predict(rows))


def test_fill_names_a_whole_list_or_one_element():
    trained = GradientBoostingRegressor(n_estimators=5, random_state=0).fit(numbers(), signal(numbers()))
    rows = with_gaps(numbers())
    table = pa.table({"v": as_lists(rows)})
    with pytest.raises(hedgerow.DataError, match=r"'v\[\d\]' holds a null"):
        hedgerow.load_model(trained, features="v").predict(table)
    filled = hedgerow.load_model(trained, features="v", fill={"v[3]": 8, "v": 1})
    assert_same_bits(filled.predict(table), trained.predict(np.where(np.isnan(rows), [1, 1, 1, 8, 1, 1], rows)))


def test_a_pipeline_takes_its_columns_from_a_list():
    rows = numbers()
    steps = make_column_transformer((OneHotEncoder(sparse_output=False), [3]), remainder=StandardScaler())
    trained = make_pipeline(steps, GradientBoostingRegressor(n_estimators=5, random_state=0)).fit(rows, signal(rows))
    scores = hedgerow.load_model(trained, features="v").predict(pa.table({"v": as_vectors(rows, 0.5)}))
    assert_same_bits(scores, trained.predict(rows))


def test_an_element_may_be_a_category():
    rows = numbers().astype(np.int64)
    trained = catboost.CatBoostRegressor(iterations=8, thread_count=1, verbose=False, allow_writing_files=False)
    trained.fit(rows, signal(rows), cat_features=[3])
    loaded = hedgerow.load_model(trained, features="v")
    assert_same_bits(loaded.predict(pd.DataFrame({"v": list(rows)})), trained.predict(rows))
    with pytest.raises(hedgerow.DataError, match="has an element, 3, that is double, but a CatBoost category"):
        loaded.predict(pd.DataFrame({"v": list(numbers())}))
    with pytest.raises(hedgerow.DataError, match=r"'v\[3\]' holds a category beyond"):
        loaded.predict(pd.DataFrame({"v": list(rows + 2**53)}))


def sparse(**fields):
    return pa.array([{"type": 0, "size": WIDTH, "indices": [1, 3], "values": [1.0, 2.0]} | fields], VECTOR)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([[1.0] * 5, [1.0] * 7]), "holds a list of 5 numbers, but the model needs 6"),
        (pa.array([[1.0] * 6, []]), "holds a list of 0 numbers"),
        (pa.array([[1.0] * 7], pa.list_(pa.float32(), 7)), "holds lists of 7 numbers, but the model needs 6"),
        (pa.array([1.0]), "is double, but the model needs lists of 6 numbers"),
        (pa.array([["a"] * 6]), "is list<item: string>, but the model needs lists of 6 numbers"),
        (sparse(size=9), "holds a list of 9 numbers"),
        (sparse(type=1), "holds a list of 2 numbers"),
        (sparse(type=2), "`type` is neither"),
        (sparse(indices=[1, 6]), "an index outside 0 to 5"),
        (sparse(indices=[-1, 2]), "an index outside 0 to 5"),
        (sparse(indices=[3, 3]), "`indices` do not rise"),
        (sparse(indices=[3]), "one value for each"),
    ],
)
def test_a_column_that_does_not_fit_is_refused(column, message):
    with pytest.raises(hedgerow.DataError, match=f"column 'embedding'.*{message}"):
        model().predict(pa.table({"embedding": column}))


def tables_for(home, form):
    """The input, the keys for any other table, and each item's score. The item 0 has a list that is too short."""
    rows = with_gaps(numbers(40))
    lists = FORMS[form](rows[1:])
    items = pa.table({"item": np.arange(40), "embedding": pa.concat_arrays([FORMS[form](numbers(1)[:, :2]), lists])})
    pairs = pa.table({"user": np.repeat(np.arange(5), 40), "item": np.tile(np.arange(40), 5)})
    users = pa.table({"user": np.arange(5), "shop": np.zeros(5, int)})
    return {
        "input": (pairs.append_column("embedding", items["embedding"].take(pairs["item"])), {}),
        "lookup": (pairs, {"lookups": {"table": items, "key": "item"}}),
        "catalogue": (users, {"catalogue": {"table": items}}),
        "keyed": (users, {"catalogue": {"table": items.append_column("shop", [np.zeros(40, int)]), "key": "shop"}}),
        "catalogue's lookup": (
            users,
            {"catalogue": {"table": items.select(["item"])}, "lookups": {"table": items, "key": "item"}},
        ),
    }[home] + (booster().predict(rows),)


@pytest.mark.parametrize("home", ["input", "lookup", "catalogue", "keyed", "catalogue's lookup"])
@pytest.mark.parametrize("form", ["large", "mixed"])
def test_lists_may_be_in_any_table(home, form, space):
    frame, tables, by_item = tables_for(home, form)
    ranker = hedgerow.Ranker({"m": model()}, filter="item > 0", **tables)
    scored = ranker.score(frame)
    assert len(scored) == 5 * 39
    assert_same_bits(scored["m"].to_numpy(), by_item[scored["item"]])
    assert not len(hedgerow.Ranker({"m": model()}, filter="item < 0", **tables).score(frame))
    with pytest.raises(hedgerow.DataError, match="holds a list of 2 numbers"):
        hedgerow.Ranker({"m": model()}, **tables).score(frame)

    space.write(frame)
    booster().save_model(space.folder / "m.txt")
    keys = {"models": {"m": {"path": "m.txt", "features": "embedding"}}, "filter": "item > 0", "top_k": "all"}
    for role, table in tables.items():
        pq.write_table(table["table"], space.folder / f"{role}.parquet")
        keys[role] = {"path": f"{role}.parquet"} | {name: table[name] for name in table.keys() - {"table"}}
    space.run(**keys, checks={"max_null_share": {"embedding": 0.13}})
    result = space.result()
    assert len(result) == 5 * 39
    assert_same_bits(result["m"].to_numpy(), by_item[result["item"]])
    explained = hedgerow.Job.load(space.job_file(**keys)).explain(2)[:39]
    assert_same_bits(explained["m"].to_numpy(), by_item[explained["item"]])
    with pytest.raises(hedgerow.DataError, match="'embedding', 25 of 195 rows have no value"):
        space.run(**keys, checks={"max_null_share": 0.12})


def test_a_dask_frame_of_lists(space):
    rows = with_gaps(numbers())
    for first in 0, 150:
        space.write(pa.table({"embedding": as_vectors(rows[first : first + 150], 0.5)}), f"{first}.parquet")
    scored = hedgerow.Ranker({"m": model()}).score(dd.read_parquet(space.folder / "in")).compute()
    assert_same_bits(scored["m"].to_numpy(), booster().predict(rows))


def test_check_finds_a_fixed_size_that_is_wrong(space):
    space.write(pa.table({"user": [1], "item": [1], "v": pa.array([[1, 2]], pa.list_(pa.int8(), 2))}))
    booster().save_model(space.folder / "m.txt")
    result = command("check", space.job_file(models={"m": {"path": "m.txt", "features": "v"}}))
    assert result.exit_code
    assert "holds lists of 2 numbers, but the model needs 6" in " ".join(result.output.split())


def test_init_points_to_a_list_that_could_hold_the_features(space):
    path = space.write(pa.table({"user": [1], "item": [1], "tags": [["a"]], "embedding": as_lists(numbers(1))}))
    booster().save_model(space.folder / "m.txt")
    assert "holds them all, perhaps embedding\n" in command("init", path, space.folder / "m.txt").stdout
