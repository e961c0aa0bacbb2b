"""The reference job on the same files as a Delta table and as an Iceberg one, against plain Parquet."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import convert_to_deltalake
from pyiceberg.catalog.sql import SqlCatalog

import hedgerow
from benchmarks.measure import race, timer
from benchmarks.untuned.comparison import Comparison
from benchmarks.whole_job import write_job


def as_delta(candidates, scratch):
    table = shutil.copytree(candidates, scratch / "delta")
    convert_to_deltalake(table)
    return table


def as_iceberg(candidates, scratch):
    files = [str(file) for file in sorted(candidates.glob("*.parquet"))]
    catalog = SqlCatalog("benchmark", uri=f"sqlite:///{scratch}/catalog.db")
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.candidates", pq.read_schema(files[0]), location=str(scratch / "iceberg"))
    table.add_files(files)
    return scratch / "iceberg"


def comparisons(folder):
    candidates = folder / "candidates"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tables = {
            "plain": candidates,
            "Delta": as_delta(candidates, scratch),
            "Iceberg": as_iceberg(candidates, scratch),
        }
        jobs = {
            kind: hedgerow.Job.load(write_job(scratch, table, folder / "lgb_256x32.txt", run={"workers": 1}))
            for kind, table in tables.items()
        }
        rows = jobs["plain"].check().candidate_count
        times = race({kind: timer(partial(job.run, force=True), rows) for kind, job in jobs.items()}, rounds=4)
        results = {
            kind: pq.read_table(job.run().output).sort_by([("user_id", "ascending"), ("rank", "ascending")])
            for kind, job in jobs.items()
        }
    for kind in "Delta", "Iceberg":
        assert results[kind].equals(results["plain"])
        yield Comparison(f"The reference job, from {kind}", "Plain Parquet", times[kind], times["plain"], "ns a row")
