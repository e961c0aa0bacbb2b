"""The Parquet that each team's tools write, with the types and folders that they use."""

import decimal

import catboost
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost

import hedgerow
from hedgerow.values.numbers import as_floats
from tests.support.jobs import FEATURES, assert_same_rows, candidates, expected_top_k, plain_top_k

FRAME = candidates([30] * 10)
KEYS = {"path": "in", "group": "user", "item": "item"}


def by_pandas(frame, folder, key):
    frame.astype({"country": "category"}).to_parquet(folder, partition_cols=[key])


def by_polars(frame, folder, key):
    pl.from_pandas(frame).with_columns(pl.col("country").cast(pl.Categorical)).write_parquet(folder, partition_by=key)


def by_duckdb(frame, folder, key):
    duckdb.from_arrow(pa.table(frame)).write_parquet(str(folder), partition_by=[key])


@pytest.mark.parametrize("write", [by_pandas, by_polars, by_duckdb])
@pytest.mark.parametrize("key", ["country", "c", "user"])
def test_hive_partitions_are_columns(write, key, space, shrink):
    shrink(partition_rows=50)
    frame = FRAME.assign(country=FRAME.country.where(FRAME.country != "US"))
    write(frame, space.folder / "in", key)
    space.run(input={**KEYS, "types": {} if key == "country" else {key: "int"}})
    assert_same_rows(space.result(), expected_top_k(frame))


def test_hive_keys_are_strings_unless_declared(space):
    space.write(FRAME[:100].drop(columns="c"), "c=007/a.parquet")
    space.write(FRAME[100:].drop(columns="c"), "c=7/a.parquet")
    with pytest.raises(hedgerow.DataError, match=r"'c' .* holds strings.*input\.types"):
        space.run()
    space.run(models={"click": {"path": "click.txt", "rename": {"c": "a"}}}, output={"path": "recs", "keep": "c"})
    assert set(space.result().c) == {"007", "7"}
    space.write(FRAME[:1].drop(columns="c"), "c=seven/a.parquet")
    with pytest.raises(hedgerow.DataError, match=r"c=seven.*cannot be read as int"):
        hedgerow.Job.load(space.job_file(input={**KEYS, "types": {"c": "int"}})).check()


def test_nullable_integers_booleans_and_decimals(space):
    frame = FRAME.assign(a=FRAME.a.where(FRAME.index % 7 > 0), b=FRAME.b.round(2), c=(FRAME.c > 0).astype(float))
    decimals = [None if np.isnan(value) else decimal.Decimal(str(value)) for value in frame.b]
    space.write(frame.astype({"a": "Int16", "c": "boolean"}).assign(b=decimals))
    space.run()
    assert_same_rows(space.result(), expected_top_k(frame))


def test_decimals_round_as_python_does():
    values = [
        decimal.Decimal(int(digits)).scaleb(-9) for digits in np.random.default_rng(0).integers(10**18, size=2000)
    ]
    assert as_floats(pa.array(values, pa.decimal128(38, 9))).tolist() == list(map(float, values))


def test_timestamps_need_a_unit_whatever_each_file_has(space):
    stamps = pd.to_datetime(FRAME.c * 1000 + 400, unit="ms", utc=True)
    space.write(FRAME.assign(c=stamps.dt.as_unit("ms"))[:100], "a.parquet")
    space.write(FRAME.assign(c=stamps.dt.as_unit("ns"))[100:], "b.parquet")
    for types in {}, {"c": "int"}:
        with pytest.raises(hedgerow.DataError, match=r"'c'.* is timestamp.*unit"):
            space.run(input={**KEYS, "types": types})
    space.run(input={**KEYS, "types": {"c": "timestamp[s]"}})
    assert_same_rows(space.result(), expected_top_k(FRAME))


def test_column_that_one_file_lacks_can_be_filled(space):
    space.write(FRAME[:100].drop(columns=["b", "country"]), "a.parquet")
    space.write(FRAME[100:], "b.parquet")
    space.run(models={"click": {"path": "click.txt", "raw": True, "fill": {"b": 0.3, "country": "FR"}}})
    late = FRAME.index >= 100
    filled = FRAME.assign(b=FRAME.b.where(late).fillna(0.3), country=FRAME.country.where(late, "FR"))
    assert_same_rows(space.result(), expected_top_k(filled))


def test_damaged_files_are_skipped_and_counted_only_on_request(space):
    space.write(FRAME)
    (space.folder / "in/zero.parquet").touch()
    report = space.run(input={**KEYS, "skip_damaged": True})
    assert report.skipped_files == [str(space.folder / "in/zero.parquet")]
    assert "damaged files: 1" in str(report)
    assert_same_rows(space.result(), expected_top_k(FRAME))


def test_three_libraries_in_one_read_with_a_dictionary_for_each_row_group(space, engine):
    coded = FRAME[FEATURES].astype({"country": "category"})
    extreme = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True).fit(
        coded, FRAME.a + (FRAME.country == "NO")
    )
    extreme.save_model(space.folder / "x.ubj")
    cat = catboost.CatBoostRegressor(iterations=9, verbose=0, allow_writing_files=False, cat_features=["country"])
    cat.fit(FRAME[FEATURES], FRAME.c + (FRAME.country == "FR")).save_model(space.folder / "c.cbm")
    frame = FRAME.assign(country=FRAME.country.replace({"US": "new", "DE": None}))
    (space.folder / "in").mkdir()
    groups = [pa.table(frame[first : first + 4].astype({"country": "category"})) for first in range(0, 300, 4)]
    with pq.ParquetWriter(space.folder / "in/a.parquet", groups[0].schema) as writer:
        for group in groups:
            writer.write_table(group.cast(groups[0].schema))
    models = {
        "cat": {"path": "c.cbm", "fill": "none"},
        "click": {"path": "click.txt", "raw": True},
        "x": {"path": "x.ubj", "categories": {"country": list(coded.country.cat.categories)}},
    }

    report = space.run(models=models, score="cat + click + x", top_k=30, run={"engine": engine})

    codes = coded.assign(country=coded.country.cat.codes.where(~FRAME.country.isin(["US", "DE"]))).to_numpy(float)
    scored = frame[["user", "item"]].assign(cat=cat.predict(frame[FEATURES].fillna({"country": "none"})))
    scored = scored.merge(expected_top_k(frame, 30).drop(columns=["rank", "score"])).assign(x=extreme.predict(codes))
    scored.insert(2, "score", scored.cat + scored.click + scored.x)
    assert_same_rows(space.result(), plain_top_k(scored, 30))
    assert report.unseen_categories == {"country": (FRAME.country == "US").sum()}
