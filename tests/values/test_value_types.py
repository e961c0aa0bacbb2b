"""A value means the same however it is stored: each type, from each writer, in each use."""

import datetime
from decimal import Decimal

import catboost
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import hedgerow
from hedgerow.tables.declared_types import convert
from tests.support.commands import command
from tests.support.values import SAMPLES, WRITERS, check_every_use, model_keys, rows_of, scores_of_codes

each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


@each_sample
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("in_folders", [False, True], ids=["files", "folders"])
def test_as_a_category_a_lookup_key_an_operand_and_a_user(sample, writer, in_folders, space):
    rows = rows_of(sample)
    if in_folders and sample.declared == "uuid" and writer != "duckdb":  # the others partition only by its text
        rows = rows.set_column(0, "k", pa.array(sample.texts).take(rows["code"]))
    (space.folder / "in").mkdir()
    WRITERS[writer](rows, space.folder / "in", "k" if in_folders else None)
    check_every_use(space, sample, {"k": sample.declared} if in_folders else {})


@pytest.mark.parametrize("name", ["timestamp", "decimal price", "uuid"])
def test_as_older_writers_store_them(name, space):
    options = {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True, "store_schema": False}
    space.write(rows_of(SAMPLES[name]), **options)
    check_every_use(space, SAMPLES[name], {})


@each_sample
def test_as_an_item_and_in_the_other_commands(sample, space, shrink):
    shrink(partition_rows=2)
    rows = rows_of(sample, with_null=False).append_column("user", [[1] * 2 * len(sample.values)])
    space.write(rows.rename_columns({"item": "x"}), row_group_size=2)
    models = model_keys(space, sample)
    space.run(input={"path": "in", "group": "user", "item": "k"}, models=models, score="0", top_k="all")
    assert pq.read_table(space.output)["k"].combine_chunks() == sample.values

    assert command("partition", space.folder / "in", space.folder / "by_k", "--group", "k").exit_code == 0
    regrouped = pq.read_table(space.folder / "by_k")
    assert regrouped["k"].combine_chunks() == sample.values.take(regrouped["code"].combine_chunks())
    assert regrouped["code"].to_pylist() == sorted(rows["code"].to_pylist())


@each_sample
def test_as_a_category_to_train_on(sample, space):
    codes = np.arange(300) % len(sample.values)
    rows = pa.table({"k": sample.values.take(codes), "y": codes**2})
    types = {"k": sample.declared} if pa.types.is_temporal(sample.values.type) else {}
    space.train(rows, "regression", input={"categorical": ["k"], "types": types}, grow="tree")
    report = space.run(input={"path": "in", "types": types}, models={"m": "model.txt"}, top_k=None)
    assert np.rint(pq.read_table(space.output)["m"]).tolist() == (codes**2).tolist()
    assert not report.unseen_categories


@each_sample
@pytest.mark.parametrize("library", ["arrow", "pandas", "polars", "dask"])
def test_in_a_notebook(sample, library, space):
    rows = rows_of(sample, with_null=False)
    frame = {
        "arrow": lambda: rows,
        "pandas": rows.to_pandas,
        "polars": lambda: polars.from_arrow(rows),
        "dask": lambda: dd.read_parquet(space.write(rows, row_group_size=1), split_row_groups=True),
    }[library]()
    lookups = [{"table": pa.table({"k": sample.values, "found": range(len(sample.values))}), "key": "k"}]
    ranker = hedgerow.Ranker(model_keys(space, sample), "item", f"k != {sample.literal(0)}", lookups)
    best = ranker.top_k(frame, 1, "k", "item", keep=["found"])
    best = best.compute() if library == "dask" else best
    found = sorted(zip(*(np.asarray(best[name]).tolist() for name in ("item", "found", "m")), strict=True))
    codes = range(1, len(sample.values))
    assert found == [(len(sample.values) + code, code, scores_of_codes([code])[0]) for code in codes]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([7]), pa.array([Decimal("7.00")])),
        (SAMPLES["uuid"].values[:1], pa.array([SAMPLES["uuid"].texts[0].upper()])),
        (pa.array([datetime.date(2026, 1, 1)]), pa.array([datetime.datetime(2026, 1, 1)])),
        (pa.array([1], pa.timestamp("ms", "Asia/Tokyo")), pa.array([1000], pa.timestamp("us", "UTC"))),
        (pa.array([1], pa.duration("s")), pa.array([1000], pa.duration("ms"))),
        (pa.array([1000], pa.time32("ms")), pa.array([1_000_000], pa.time64("us"))),
    ],
    ids=lambda column: str(column.type),
)
def test_user_who_is_stored_in_two_types_is_one_user(first, second, space):
    for item, user in enumerate([first, second]):
        space.write(pa.table({"user": user, "item": [item], "k": ["a"]}), f"part-{item}.parquet")
    report = space.run(models=model_keys(space, SAMPLES["string"]._replace(texts=["a", "b", "c"])))
    assert (report.users, report.rows_out) == (1, 2)


@pytest.mark.parametrize(
    ("first", "second", "declared"),
    [
        (pa.array([0.1], pa.float32()), pa.array([0.1]), "float32"),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("ms", "UTC")), "timestamp[ms]"),
        (pa.array([1000], pa.timestamp("ms")), pa.array(["1970-01-01 00:00:01"]), "string"),
        (pa.array([7]), pa.array(["7.0"]), "int"),
    ],
)
def test_keys_that_may_or_may_not_be_equal_need_a_declared_type(first, second, declared, space):
    for item, user in enumerate([first, second]):
        space.write(pa.table({"user": user, "item": [item], "k": ["a"]}), f"part-{item}.parquet")
    models = model_keys(space, SAMPLES["string"]._replace(texts=["a", "b", "c"]))
    with pytest.raises(hedgerow.DataError, match=r"needs one type.*input\.types"):
        space.run(models=models)
    source = {"path": "in", "group": "user", "item": "item", "types": {"user": declared}}
    assert space.run(models=models, input=source).users == 1


@pytest.mark.parametrize(
    ("column", "declared", "counts"),
    [
        (pa.array([1793511000_500, -1], pa.timestamp("ms", "America/New_York")), "timestamp[s]", [1793511000, -1]),
        (pa.array([1500, -1500, None], pa.duration("ms")), "duration[s]", [1, -2, None]),
        (pa.array([datetime.time(0, 1, 30, 900_000)]), "duration[s]", [90]),
        (pa.array(["1970-01-01 01:00:01.999+01:00", "1970-01-02", None]), "timestamp[s]", [1, 86400, None]),
        (pa.array(["1970-01-03 12:00:00", "1969-12-31"]), "date", [2, -1]),
        (pa.array([5], pa.int16()), "timestamp[ms]", [5]),
    ],
)
def test_declared_time_is_rounded_down_to_its_unit(column, declared, counts):
    times = convert("t", column, {"t": declared})
    assert times.view(pa.int32() if declared == "date" else pa.int64()).to_pylist() == counts


@pytest.mark.parametrize(
    ("column", "declared"),
    [
        (pa.array([1.5]), "int"),
        (pa.array([0.15]), "decimal(9,1)"),
        (pa.array(["7"]), "uuid"),
        (pa.array([-1]), "uint64"),
    ],
)
def test_value_that_a_declared_type_would_change_is_refused(column, declared):
    with pytest.raises(hedgerow.DataError, match="column 't' cannot be read as"):
        convert("t", column, {"t": declared})


@pytest.mark.parametrize("name", ["decimal id", "uuid"])
def test_catboost_knows_an_id_by_its_usual_text(name):
    sample = SAMPLES[name]
    codes = np.arange(90) % 3
    texts = pd.DataFrame({"k": np.array(sample.texts)[codes]})
    options = {"iterations": 5, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    trained = catboost.CatBoostRegressor(cat_features=["k"], **options).fit(texts, codes)
    ours = hedgerow.load_model(trained).predict(pa.table({"k": sample.values.take(codes)}))
    assert ours.tolist() == trained.predict(texts).tolist()


def test_draft_finds_ids_of_any_type(space):
    ids = {"user_id": SAMPLES["uuid"].values, "item_id": SAMPLES["decimal id"].values}
    space.write(pa.table(ids | {"k": [0, 1, 2]}))
    draft = yaml.safe_load(command("init", space.folder / "in", model_keys(space, SAMPLES["int8"])["m"]["path"]).stdout)
    assert (draft["input"]["group"], draft["input"]["item"]) == ("user_id", "item_id")
