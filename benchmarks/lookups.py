"""What lookups cost a job: small ones against rows written wide, and a large one against a join in Polars."""

import tempfile
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import hedgerow
from benchmarks import workload
from benchmarks.measure import print_header, print_row, race, ratio, run_command
from benchmarks.whole_job import write_job
from hedgerow.values.uuids import UUID_BYTES, uuids_as_text

USERS = 4000
ITEMS = 50_000
LARGE_ITEMS = 2_000_000
LARGE_NAMES = workload.NAMES[-10:]  # few features, so that the join is a large part of the work
FILES = 16
ROUNDS = 5


def table_of(key_name, keys, names, seed):
    """Returns a row for each key, with these of the workload's features."""
    positions = [workload.NAMES.index(name) for name in names]
    step = min(len(keys), ITEMS)
    rows = np.vstack([workload.features(step, 1, seed + first)[:, positions] for first in range(0, len(keys), step)])
    return pa.table({key_name: keys, **dict(zip(names, rows.T, strict=True))})


def draw_pairs(item_count):
    """Yields each file's name, and the user and the item's row of each of its pairs."""
    rng = np.random.default_rng(0)
    for part, users in enumerate(np.split(np.arange(USERS), FILES)):
        items = np.concatenate([rng.choice(item_count, workload.CANDIDATES, replace=False) for _ in users])
        yield f"part-{part:02}.parquet", np.repeat(users, workload.CANDIDATES), items


def write_pairs(folder, item_keys):
    folder.mkdir()
    for name, users, items in draw_pairs(len(item_keys)):
        pq.write_table(pa.table({"user_id": users, "item_id": item_keys.take(items)}), folder / name)
    return folder


def write_lookup(path, table):
    """Writes a table whose first column is its key, and returns the entry for a job's `lookups`."""
    pq.write_table(table, path)
    return {"path": str(path), "key": table.column_names[0]}


def cpu_seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def run(job):
    hedgerow.Job.load(job).run(force=True)


def result_of(job):
    return pd.read_parquet(job.with_suffix("")).sort_values(["user_id", "rank"], ignore_index=True)


def small_lookups(scratch, model):
    users = table_of("user_id", np.arange(USERS), workload.NAMES[: workload.PER_USER], seed=3)
    items = table_of("item_id", np.arange(ITEMS), workload.NAMES[workload.PER_USER :], seed=4)
    lookups = [write_lookup(scratch / "users.parquet", users), write_lookup(scratch / "items.parquet", items)]
    (scratch / "wide").mkdir()
    for name, user_rows, item_rows in draw_pairs(ITEMS):
        columns = users.take(user_rows).columns + items.take(item_rows).columns
        pq.write_table(pa.table(columns, users.column_names + items.column_names), scratch / "wide" / name)
    narrow = write_pairs(scratch / "narrow", items["item_id"])
    jobs = {
        "narrow": write_job(scratch, narrow, model, lookups=lookups, run={"workers": 1}),
        "wide": write_job(scratch, scratch / "wide", model, run={"workers": 1}),
    }
    times = race({name: partial(cpu_seconds, partial(run, job)) for name, job in jobs.items()}, ROUNDS)
    pd.testing.assert_frame_equal(result_of(jobs["narrow"]), result_of(jobs["wide"]), check_exact=True)
    print_header("4 M pairs, 256 x 32, top 50", "CPU seconds", "Written wide", "Ratio")
    cells = f"{times['narrow']:.2f}", f"{times['wide']:.2f}", ratio(times["narrow"], times["wide"])
    print_row(f"Lookups of {USERS:,} users and {ITEMS:,} items", *cells)


def train_on_few_features(path):
    rows = workload.features(20_000, 1, seed=1)
    data = lightgbm.Dataset(rows[:, -len(LARGE_NAMES) :], workload.clicks(rows), feature_name=LARGE_NAMES)
    lightgbm.train({"objective": "binary", "num_leaves": 32, "verbose": -1}, data, 256).save_model(path)
    return path


def large_keys():
    rng = np.random.default_rng(0)
    yield "Scattered integers", pa.array(rng.choice(2**62, LARGE_ITEMS, replace=False))
    uuids = pa.Array.from_buffers(UUID_BYTES, LARGE_ITEMS, [None, pa.py_buffer(rng.bytes(16 * LARGE_ITEMS))])
    yield "UUIDs as text", uuids_as_text(uuids).cast(pa.string())


def join_and_predict(pairs, lookup, model):
    """Only scores the pairs. Unlike the job, it neither ranks nor writes them."""
    rows = pl.scan_parquet(pairs).join(pl.scan_parquet(lookup["path"]), on=lookup["key"], how="left")
    return hedgerow.load_model(model).predict(rows.collect(), threads=1)


def large_lookup(scratch):
    model = train_on_few_features(scratch / "few_features.txt")
    title = f"4 M pairs, {LARGE_ITEMS:,} items with {len(LARGE_NAMES)} features, 256 x 32"
    print_header(title, "CPU seconds", "Polars and `predict`", "Ratio", "Peak MB")
    items = table_of("item_id", np.arange(LARGE_ITEMS), LARGE_NAMES, seed=5)
    for name, keys in large_keys():
        lookup = write_lookup(scratch / "large.parquet", items.set_column(0, "item_id", keys))
        pairs = write_pairs(scratch / name, keys)
        job = write_job(scratch, pairs, model, lookups=[lookup], run={"workers": 1})
        calls = {"job": partial(run, job), "polars": partial(join_and_predict, pairs, lookup, model)}
        times = race({way: partial(cpu_seconds, call) for way, call in calls.items()}, ROUNDS)
        peak = run_command("-m", "hedgerow", "run", job, "--force").peak_megabytes
        print_row(name, f"{times['job']:.2f}", f"{times['polars']:.2f}", ratio(times["job"], times["polars"]), peak)


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        small_lookups(Path(scratch), folder / "lgb_256x32.txt")
        large_lookup(Path(scratch))
