"""Three values of each type that users keep, and the ways in which the usual libraries write them."""

import datetime
import uuid
from functools import cache
from typing import NamedTuple

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq

import hedgerow


class Sample(NamedTuple):
    """A few values of one type."""

    values: pa.Array  # in rising order
    texts: list[str]  # as a user would type them
    declared: str  # its name in `input.types`
    is_quoted: bool = True  # in an expression

    def literal(self, position):
        """Returns one of the values as it is written in an expression."""
        return f"'{self.texts[position]}'" if self.is_quoted else self.texts[position]


def _numbers(texts, kind, declared):
    return Sample(pa.array(texts).cast(kind), texts, declared, is_quoted=False)


_UUIDS = [uuid.UUID(int=(0xAB << 120) + step) for step in range(3)]
_TIMES = ["2026-11-01 05:30:00", "2026-11-01 06:30:00", "2026-11-01 06:30:00.25"]  # New York's clocks go back at 6:00
_INSTANTS = pa.array(_TIMES).cast(pa.timestamp("us"))

SAMPLES = {
    "int8": _numbers(["-7", "0", "7"], pa.int8(), "int"),
    "int64": _numbers([str(2**62 + step) for step in range(3)], pa.int64(), "int64"),
    "uint64": _numbers(["5", str(2**63), str(2**63 + 1)], pa.uint64(), "uint64"),
    "decimal id": _numbers([str(10**37 + step) for step in range(3)], pa.decimal128(38, 0), "decimal(38,0)"),
    "decimal price": _numbers(["-0.10", "1.50", "19.99"], pa.decimal128(9, 2), "decimal(9,2)"),
    "float32": _numbers(["0.1", "0.5", "7.3"], pa.float32(), "float32"),
    "float64": _numbers(["0.1", "7", "1e22"], pa.float64(), "float"),
    "bool": _numbers(["false", "true"], pa.bool_(), "bool"),
    "string": Sample(pa.array(["007", "a b+c/é", "日本"]), ["007", "a b+c/é", "日本"], "string"),
    "uuid": Sample(pa.array([value.bytes for value in _UUIDS], pa.uuid()), list(map(str, _UUIDS)), "uuid"),
    "date": Sample(
        pa.array([datetime.date(1969, 12, 31), datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)]),
        ["1969-12-31", "2026-01-01", "2026-01-02"],
        "date",
    ),
    "timestamp": Sample(_INSTANTS, _TIMES, "timestamp[ms]"),
    "zoned timestamp": Sample(_INSTANTS.cast(pa.timestamp("us", "America/New_York")), _TIMES, "timestamp[us]"),
}


def _pyarrow(table, folder, partition_column):
    if partition_column:
        pq.write_to_dataset(table, folder, [partition_column])
    else:
        pq.write_table(table, folder / "part.parquet")


def _pandas(table, folder, partition_column):
    # With Arrow dtypes, since NumPy's would round a large integer beside a null.
    frame = table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None)
    frame.to_parquet(
        folder if partition_column else folder / "part.parquet", partition_cols=partition_column and [partition_column]
    )


def _polars(table, folder, partition_column):
    polars.from_arrow(table).write_parquet(
        folder if partition_column else folder / "part.parquet", partition_by=partition_column
    )


def _duckdb(table, folder, partition_column):
    with duckdb.connect(config={"threads": 1}) as database:
        target = folder if partition_column else folder / "part.parquet"
        database.from_arrow(table).write_parquet(str(target), partition_by=partition_column and [partition_column])


WRITERS = {"pyarrow": _pyarrow, "pandas": _pandas, "polars": _polars, "duckdb": _duckdb}


@cache
def model_of_codes():
    """Scores the category column `k` by its code: 0, 1 and 2 each differently, and anything else as a fourth."""
    codes = np.tile([0, 1, 2, np.nan], 50)
    rows = pd.DataFrame({"k": pd.Categorical(codes)})
    options = {"verbose": -1, "num_threads": 1, "min_data_per_group": 1, "min_data_in_leaf": 1}
    return lightgbm.train(options, lightgbm.Dataset(rows, np.nan_to_num(codes, nan=9)), 5)


def scores_of_codes(codes):
    """Returns LightGBM's scores from `model_of_codes` for these codes."""
    rows = pd.DataFrame({"k": pd.Categorical(np.array(codes, float), categories=[0.0, 1.0, 2.0])})
    return model_of_codes().predict(rows, num_threads=1).tolist()


def rows_of(sample, with_null=True):
    """Returns a table with two rows for each value, and for null. Its column `code` tells which value a row has."""
    codes = list(range(len(sample.values)))
    if with_null:
        codes.append(None)
    codes *= 2
    return pa.table({"k": sample.values.take(codes), "code": pa.array(codes, pa.int64()), "item": range(len(codes))})


def model_keys(space, sample):
    """Saves `model_of_codes`, and returns a job's `models` that gives it the sample's values as categories."""
    model_of_codes().save_model(space.folder / "codes.txt")
    return {"m": {"path": str(space.folder / "codes.txt"), "categories": {"k": sample.texts}}}


def check_every_use(space, sample, types):
    """Checks the sample as a category, a lookup key, an operand and a user.

    The input in the workspace must hold `rows_of(sample)`.
    """
    count = len(sample.values)
    rows = rows_of(sample)
    source = {"path": "in", "types": types}
    models = model_keys(space, sample)
    space.write(pa.table({"k": sample.values, "found": range(count)}), "../table.parquet")

    def run(**keys):
        report = space.run(**{"input": source, "models": models, "top_k": None, "run": {"engine": "flat"}} | keys)
        return report, pq.read_table(space.output).sort_by("item")

    report, result = run(
        lookups=[{"path": "table.parquet", "key": "k"}], output={"path": "recs", "keep": ["item", "found"]}
    )
    assert result["m"].to_pylist() == scores_of_codes(rows["code"].to_pylist())
    assert result["found"].to_pylist() == rows["code"].to_pylist()
    assert not report.unseen_categories

    first = sample.literal(0)
    last = sample.literal(-1)
    comparisons = f"(k == {last}) + 2 * (k > {first}) + 4 * (k in ({first}, {last})) + 8 * ({last} != k)"
    _, result = run(score=f"coalesce({comparisons}, -1)", output={"path": "recs", "keep": ["item"]})
    assert result["score"].to_pylist() == [12, *[10] * (count - 2), 7, -1] * 2

    ranked = {"input": source | {"group": "k", "item": "item"}, "filter": "k is not null", "score": "item", "top_k": 1}
    _, result = run(**ranked)
    assert result["item"].to_pylist() == [count + 1 + code for code in range(count)]
    explained = hedgerow.Job.load(space.folder / "job.yaml").explain(sample.texts[-1])
    assert explained["item"].to_pylist() == [2 * count, count - 1]
