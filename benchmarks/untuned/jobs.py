"""Whole jobs on many layouts of input, each against a script that reads and ranks with Polars around our `predict`.

The model is small, so that reading, ranking and writing are most of the work.
To time some of the cases: POLARS_MAX_THREADS=1 python -m benchmarks.untuned.jobs FOLDER [CASE...]
"""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.parquet as pq

import hedgerow
from benchmarks import workload
from benchmarks.measure import race, results_on_one_polars_thread, timer
from benchmarks.untuned.comparison import Comparison
from benchmarks.whole_job import write_job
from hedgerow.values.uuids import UUID_BYTES, uuids_as_text

ROWS = 1_000_000
NAMES = workload.NAMES[32:52]  # eight of them are constant within a user
KEYS = ["user_id", "item_id"]
ROUNDS = 3


def candidates(per_user):
    """Returns the rows that most cases start from, grouped by user."""
    features = workload.features(ROWS // per_user, per_user, seed=7)
    columns = {name: features[:, workload.NAMES.index(name)] for name in NAMES}
    users = np.arange(ROWS) // per_user
    # Each user has a run of items from a catalogue of 100,000, so that no pair repeats.
    items = (users * 7919 + np.arange(ROWS) % per_user * 97) % 100_000
    return pa.table({"user_id": users, "item_id": items, **columns})


def unchanged(table):
    return table


def with_nulls(table):
    rng = np.random.default_rng(0)
    columns = {name: pa.array(table[name].to_numpy(), mask=rng.random(ROWS) < 0.1) for name in NAMES}
    return pa.table({name: table[name] for name in KEYS} | columns)


def as_float64(table):
    return table.cast(pa.schema([(name, pa.int64() if name in KEYS else pa.float64()) for name in table.column_names]))


def with_uuids(table):
    """Replaces both keys with UUIDs as text, which are in no order."""
    rng = np.random.default_rng(0)
    for position, name in enumerate(KEYS):
        count = int(table[name].to_numpy().max()) + 1
        uuids = pa.Array.from_buffers(UUID_BYTES, count, [None, pa.py_buffer(rng.bytes(16 * count))])
        table = table.set_column(position, name, uuids_as_text(uuids).cast(pa.string()).take(table[name]))
    return table


def with_titles(table):
    titles = pa.array([f"The title of item number {item}" for item in range(100_000)])
    return table.append_column("title", titles.take(table["item_id"]))


class Filter(NamedTuple):
    """One filter, as a job and as Polars take it."""

    text: str
    in_polars: pl.Expr


@dataclass(frozen=True)
class Case:
    """How a case's input is laid out, and what its job asks for."""

    per_user: int = 200
    change: Callable[[pa.Table], pa.Table] = unchanged
    files: int = 4
    in_hive_folders: bool = False
    writer_options: dict = field(default_factory=dict)
    top_k: int | None = 20
    filter: Filter | None = None
    keep: tuple[str, ...] = ()


CASES = {
    "plain": Case(),
    "2,000 small files": Case(per_user=100, files=2000),
    "400 hive folders": Case(per_user=100, files=400, in_hive_folders=True, keep=("shard",)),
    "row groups of 200 rows": Case(files=1, writer_options={"row_group_size": 200}),
    "one row group": Case(files=1),
    "zstd": Case(writer_options={"compression": "zstd"}),
    "no compression or dictionary": Case(writer_options={"compression": "none", "use_dictionary": False}),
    "nulls": Case(change=with_nulls),
    "float64": Case(change=as_float64),
    "a filter": Case(filter=Filter("f40 >= 0", pl.col("f40") >= 0)),
    "a filter that few rows pass": Case(filter=Filter("f40 >= 2", pl.col("f40") >= 2)),
    "a filter on 2 of 10 folders": Case(
        files=10, in_hive_folders=True, filter=Filter("shard >= 's8'", pl.col("shard") >= "s8")
    ),
    "no top_k": Case(top_k=None),
    "UUID keys": Case(change=with_uuids),
    "five-row users with UUIDs": Case(per_user=5, change=with_uuids, top_k=3),
    "kept text and numbers": Case(change=with_titles, keep=("title", "f40", "f41")),
}


def input_of(name, folder):
    """Returns the folder of a case's input, which is written the first time."""
    case = CASES[name]
    source = folder / "jobs" / name.replace(" ", "-").replace(",", "")
    if (source / "_SUCCESS").exists():
        return source
    table = case.change(candidates(case.per_user))
    file_rows = ROWS // case.files
    for number in range(case.files):
        parent = source / f"shard=s{number}" if case.in_hive_folders else source
        parent.mkdir(parents=True, exist_ok=True)
        rows = table.slice(number * file_rows, file_rows)
        pq.write_table(rows, parent / f"part-{number:04}.parquet", **case.writer_options)
    (source / "_SUCCESS").touch()
    return source


def model_in(folder, names=NAMES):
    """Returns the path of a model of 100 trees on these features, which is trained the first time."""
    path = folder / "jobs" / f"model-{len(names)}.txt"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        rows = workload.features(20_000, 1, seed=1)
        positions = [workload.NAMES.index(name) for name in names]
        data = lightgbm.Dataset(rows[:, positions], workload.clicks(rows), feature_name=names)
        lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 100).save_model(path)
    return path


def job_for(case, source, model_file, scratch):
    keys = {"top_k": case.top_k, "output": {"path": "ours", "keep": list(case.keep)}, "run": {"workers": 1}}
    if case.filter:
        keys["filter"] = case.filter.text
    return write_job(scratch, source, model_file, **keys)


def run_job(job_file):
    hedgerow.Job.load(job_file).run(force=True)


def run_script(case, source, model_file, output):
    """Holds the whole input in memory, and does not look for repeated pairs or check what it reads."""
    scan = pl.scan_parquet(source / "**/*.parquet", hive_partitioning=case.in_hive_folders)
    if case.filter:
        scan = scan.filter(case.filter.in_polars)
    frame = scan.collect()
    scores = hedgerow.load_model(model_file).predict(frame, threads=1)
    rows = frame.select(*KEYS, *case.keep, score=scores).with_columns(click="score")
    if case.top_k:
        # Sorting only the rows that contend is much quicker than sorting all of them.
        rows = rows.filter(pl.col("score").rank("min", descending=True).over("user_id") <= case.top_k)
        rows = rows.sort("user_id", "score", "item_id", descending=[False, True, False])
        rows = rows.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))
        rows = rows.filter(pl.col("rank") <= case.top_k)
    rows.write_parquet(output, compression="snappy")


def cpu_seconds(name, folder):
    """Returns the job's time and the script's, once their results are seen to be the same."""
    case = CASES[name]
    source = input_of(name, folder)
    model_file = model_in(folder)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        calls = {
            "job": partial(run_job, job_for(case, source, model_file, scratch)),
            "script": partial(run_script, case, source, model_file, scratch / "theirs.parquet"),
        }
        for call in calls.values():
            call()
        ours = pl.read_parquet(scratch / "ours" / "*.parquet").sort(KEYS)
        theirs = pl.read_parquet(scratch / "theirs.parquet").sort(KEYS)
        polars.testing.assert_frame_equal(ours, theirs, check_column_order=False, check_exact=True)
        nanoseconds = race({way: timer(call, rows=1) for way, call in calls.items()}, ROUNDS)
    return nanoseconds["job"] / 1e9, nanoseconds["script"] / 1e9


def many_row_groups(folder):
    """Compares a file of 50,000 row groups with ten times the cost of its first 5,000."""
    timers = {}
    with tempfile.TemporaryDirectory() as scratch:
        for count in 5000, 50_000:
            source = folder / "jobs" / f"{count}-row-groups.parquet"
            if not source.exists():
                table = candidates(per_user=200).select([*KEYS, *NAMES[-2:]])
                pq.write_table(table.slice(0, 20 * count), source, row_group_size=20)
            model_file = model_in(folder, NAMES[-2:])
            timers[count] = timer(partial(run_job, job_for(Case(), source, model_file, Path(scratch))), rows=1)
        nanoseconds = race(timers, ROUNDS)
    seconds = nanoseconds[50_000] / 1e9, 10 * nanoseconds[5000] / 1e9
    return Comparison("A job, 50,000 row groups in a file", "Ten jobs on 5,000", *seconds, "CPU seconds")


def comparisons(folder):
    for name, ours, theirs in results_on_one_polars_thread(__name__, folder):
        yield Comparison(f"A job, {name}", "Polars and `predict`", ours, theirs, "CPU seconds")
    yield many_row_groups(folder)


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        print(json.dumps([name, *cpu_seconds(name, Path(sys.argv[1]))]), flush=True)
