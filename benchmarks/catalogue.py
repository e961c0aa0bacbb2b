"""Catalogue jobs: against `predict` on their pairs, and at a billion pairs."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import hedgerow
from benchmarks import workload
from benchmarks.cases import REFERENCE
from benchmarks.measure import print_header, print_row, race, ratio, run_command, timer
from benchmarks.whole_job import write_job

USER_NAMES = workload.NAMES[: workload.PER_USER]
ITEM_NAMES = workload.NAMES[workload.PER_USER :]
ROWS_A_FILE = 250_000
USERS = 2000
ITEMS = 10_000
PREDICTED_USERS = 20
SEEN_A_USER = 1000


class Shape(NamedTuple):
    users: int
    items: int
    excludes: bool = False

    def __str__(self):
        less_seen = f", less {self.users * SEEN_A_USER:,} seen" if self.excludes else ""
        return f"{self.users:,} by {self.items:,}{less_seen}"

    def tenth(self):
        if self.users > self.items:
            return self._replace(users=self.users // 10)
        return self._replace(items=self.items // 10)


BILLIONS = Shape(100_000, 10_000), Shape(100, 10_000_000), Shape(100_000, 10_000, excludes=True)


def side(folder, key, names, count):
    """Returns a folder of the reference workload's users or items, with just their own features."""
    path = folder / "sides" / f"{key}-{count}"
    if not (path / "_SUCCESS").exists():
        path.mkdir(parents=True, exist_ok=True)
        for first in range(0, count, ROWS_A_FILE):
            rows = workload.features(min(ROWS_A_FILE, count - first), 1, seed=[first, len(names)])
            columns = {name: rows[:, workload.NAMES.index(name)] for name in names}
            pq.write_table(pa.table({key: first + np.arange(len(rows)), **columns}), path / f"{first:09}.parquet")
        (path / "_SUCCESS").touch()
    return path


def users_and_items(folder, user_count, item_count):
    return side(folder, "user_id", USER_NAMES, user_count), side(folder, "item_id", ITEM_NAMES, item_count)


def seen(folder, user_count, item_count):
    """Returns a folder in which each user has seen a thousand items, in no order, as a log would have them."""
    path = folder / "sides" / f"seen-{user_count}-{item_count}"
    if not (path / "_SUCCESS").exists():
        path.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        rows = user_count * SEEN_A_USER // 20
        for part in range(20):
            columns = {"user_id": rng.integers(0, user_count, rows), "item_id": rng.integers(0, item_count, rows)}
            pq.write_table(pa.table(columns), path / f"{part:02}.parquet")
        (path / "_SUCCESS").touch()
    return path


def written_pairs(users, items):
    user_rows, item_rows = np.divmod(np.arange(len(users) * len(items)), len(items))
    users = users.take(user_rows)
    items = items.take(item_rows)
    return pa.table(users.columns + items.columns, users.column_names + items.column_names).combine_chunks()


def against_predict(folder, scratch):
    users, items = users_and_items(folder, USERS, ITEMS)
    pairs = written_pairs(pq.read_table(users)[:PREDICTED_USERS], pq.read_table(items))
    print_header(f"{USERS:,} users by {ITEMS:,} items, top 50", "The job, ns a pair", "`predict`", "Ratio")
    for name, file in REFERENCE.items():
        model = hedgerow.load_model(folder / file)
        job = hedgerow.Job.load(
            write_job(scratch, users, folder / file, catalogue={"path": str(items)}, run={"workers": 1})
        )
        timers = {
            "job": timer(partial(job.run, force=True), USERS * ITEMS),
            "predict": timer(partial(model.predict, pairs, threads=1), len(pairs)),
        }
        times = race(timers, rounds=4)
        print_row(name, times["job"], times["predict"], ratio(times["job"], times["predict"]))

        best = pq.read_table(job.run().output, filters=[("user_id", "==", 0)])["score"].to_numpy()
        np.testing.assert_array_equal(best, np.sort(model.predict(pairs[:ITEMS]))[::-1][:50])


def timed_job(folder, scratch, shape, workers):
    """Start-up is left out of the times, but not of the memory."""
    users, items = users_and_items(folder, shape.users, shape.items)
    keys = {"catalogue": {"path": str(items)}, "run": {"workers": workers}}
    if shape.excludes:
        keys["exclude"] = [{"path": str(seen(folder, shape.users, shape.items)), "key": ["user_id", "item_id"]}]
    used = run_command("-m", "benchmarks.timed_job", write_job(scratch, users, folder / "lgb_256x32.txt", **keys))
    return json.loads(used.output) | {"peak": used.peak_megabytes}


def at_scale(folder, scratch):
    names = "CPU seconds", "Times that of a tenth", "Peak MB", "Two workers, times as fast"
    print_header("Users by items, 256 x 32, top 50", *names)
    for shape in BILLIONS:
        tenth = timed_job(folder, scratch, shape.tenth(), workers=1)
        one, two = (timed_job(folder, scratch, shape, workers) for workers in (1, 2))
        print_row(shape, one["cpu"], ratio(one["cpu"], tenth["cpu"]), one["peak"], ratio(one["wall"], two["wall"]))


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        against_predict(folder, Path(scratch))
        at_scale(folder, Path(scratch))
