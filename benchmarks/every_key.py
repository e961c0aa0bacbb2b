"""A job that uses every key at once, against the best scripts in Polars and DuckDB around our own `predict`.

It has a catalogue, a composite lookup and a dot product that are both features, exclusions, a cap and lists.
"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import hedgerow
from benchmarks.catalogue import users_and_items
from benchmarks.measure import print_header, print_row, race, ratio, run_command
from benchmarks.whole_job import write_job

USERS = 1000
ITEMS = 10_000
GENRES = 30
DIMENSIONS = 32
SEEN_A_USER = 200
TOP = 20
CAP = 3
USERS_A_CHUNK = 25  # a script cannot hold all the wide rows


def write_tables(folder, scratch):
    """The reference users and items, less the two features that now belong to the pair."""
    rng = np.random.default_rng(0)

    def vectors(count):
        # In sixteenths, a dot product is exact in any order, so the scripts may use their quickest.
        values = rng.integers(-8, 9, count * DIMENSIONS).astype(np.float32) / 16
        return pa.FixedSizeListArray.from_arrays(values, DIMENSIONS)

    users, items = map(pq.read_table, users_and_items(folder, USERS, ITEMS))
    items = items.drop_columns(["f97", "f98"]).append_column("genre", pa.array(rng.integers(0, GENRES, ITEMS)))
    user_id, genre = np.divmod(np.flatnonzero(rng.random(USERS * GENRES) < 0.7), GENRES)
    seen = USERS * SEEN_A_USER
    tables = {
        "users": users.append_column("taste", vectors(USERS)),
        "items": items.append_column("traits", vectors(ITEMS)),
        "affinity": pa.table({"user_id": user_id, "genre": genre, "f97": rng.normal(size=len(genre)).astype("f4")}),
        "seen": pa.table({"user_id": rng.integers(0, USERS, seen), "item_id": rng.integers(0, ITEMS, seen)}),
    }
    for name, table in tables.items():
        pq.write_table(table, scratch / f"{name}.parquet")


def with_hedgerow(scratch, model_file):
    keys = {
        "catalogue": {"path": "items.parquet"},
        "lookups": [{"path": "affinity.parquet", "key": ["user_id", "genre"]}],
        "derive": {"f98": "dot(taste, traits)"},
        "exclude": [{"path": "seen.parquet", "key": ["user_id", "item_id"]}],
        "max_per": {"genre": CAP},
        "top_k": TOP,
        "output": {"path": "hedgerow", "shape": "lists"},
        "run": {"workers": 1},
    }
    hedgerow.Job.load(write_job(scratch, "users.parquet", model_file, **keys)).run(force=True)


def with_polars(scratch, model_file):
    """NumPy does the dot products, and rows are dropped only once they are narrow."""
    model = hedgerow.load_model(model_file)
    users, items, affinity, seen = (
        pl.read_parquet(scratch / f"{name}.parquet") for name in ("users", "items", "affinity", "seen")
    )
    traits = items["traits"].to_numpy()
    lists = []
    for some in users.iter_slices(USERS_A_CHUNK):
        is_theirs = pl.col("user_id").is_in(some["user_id"].implode())
        wide = some.drop("taste").join(items.drop("traits"), how="cross", maintain_order="left_right")
        wide = wide.with_columns(f98=(some["taste"].to_numpy() @ traits.T).ravel())
        wide = wide.join(affinity.filter(is_theirs), on=["user_id", "genre"], how="left", maintain_order="left")
        scored = wide.select("user_id", "item_id", "genre", score=model.predict(wide, threads=1))
        scored = scored.join(seen.filter(is_theirs), on=["user_id", "item_id"], how="anti")
        lowest = pl.col("score").top_k(CAP).min().over("user_id", "genre")
        best = scored.filter(pl.col("score") >= lowest).sort(["score", "item_id"], descending=[True, False])
        capped = best.filter(pl.int_range(pl.len()).over("user_id", "genre") < CAP)
        lists.append(capped.group_by("user_id").agg(pl.col("item_id", "score").head(TOP)))
    pl.concat(lists).write_parquet(scratch / "polars")


def with_duckdb(scratch, model_file):
    model = hedgerow.load_model(model_file)
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    for name in "users", "items", "affinity", "seen":
        database.from_parquet(str(scratch / f"{name}.parquet")).create(name)
    wide = database.sql(f"""
        select u.* exclude taste, i.* exclude traits, f97,
            array_inner_product(taste::float[{DIMENSIONS}], traits::float[{DIMENSIONS}]) as f98
        from users u cross join items i
        left join affinity a on a.user_id = u.user_id and a.genre = i.genre""")
    narrow = []
    for batch in wide.to_arrow_reader(USERS_A_CHUNK * ITEMS):
        scores = pa.array(model.predict(batch, threads=1))
        narrow.append(batch.select(["user_id", "item_id", "genre"]).append_column("score", scores))
    database.register("scored", pa.Table.from_batches(narrow))
    database.sql(f"""
        with capped as (
            select * from scored anti join seen using (user_id, item_id)
            qualify row_number() over (partition by user_id, genre order by score desc, item_id) <= {CAP})
        select user_id, list(item_id order by score desc, item_id)[:{TOP}] as item_id,
            list(score order by score desc)[:{TOP}] as score
        from capped group by user_id""").write_parquet(str(scratch / "duckdb"))


CONTENDERS = {"hedgerow": with_hedgerow, "polars": with_polars, "duckdb": with_duckdb}


def cpu_seconds(name, scratch, model_file):
    """Each contender has a process of its own, with one thread, and is timed on its second run."""
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(run_command("-m", "benchmarks.every_key", name, scratch, model_file, env=one_thread).output)


def main(folder):
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        write_tables(folder, scratch)
        model_file = folder / "lgb_256x32.txt"
        times = race({name: partial(cpu_seconds, name, scratch, model_file) for name in CONTENDERS}, rounds=2)
        ours, *others = (
            pq.read_table(scratch / name, columns=["user_id", "item_id", "score"]).sort_by("user_id").to_pylist()
            for name in CONTENDERS
        )
    assert all(other == ours for other in others)
    print_header(f"Every key at once, {USERS:,} users by {ITEMS:,} items", "CPU seconds", "hedgerow's share of that")
    for name, seconds in times.items():
        print_row(name, f"{seconds:.2f}", ratio(times["hedgerow"], seconds))


if __name__ == "__main__":
    contender = partial(CONTENDERS[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3]))
    contender()
    started = time.process_time()
    contender()
    print(time.process_time() - started)
