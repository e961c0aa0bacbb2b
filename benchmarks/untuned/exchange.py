"""Shuffled input: a job on it against the same rows grouped, and `hedgerow partition` against a Polars sort.

To time just `partition`: POLARS_MAX_THREADS=1 python -m benchmarks.untuned.exchange FOLDER
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import polars.testing
import pyarrow.parquet as pq

import hedgerow
from benchmarks import scale
from benchmarks.measure import race, results_on_one_polars_thread, timer
from benchmarks.untuned.comparison import Comparison
from benchmarks.whole_job import write_job
from hedgerow.job.rewrite import rewrite_by_user

NANOSECONDS = 1e9  # as `timer`'s rows, which makes it give seconds
NARROW_ROWS = 10_000_000
WIDE_ROWS = 1_000_000
FILES = 4


def job_seconds(folder, scratch):
    """Returns the CPU seconds of a job on the shuffled rows, and on the grouped ones."""
    scale.write_inputs(folder / "scale")

    def job_on(files):
        source = folder / "scale" / files
        return hedgerow.Job.load(write_job(scratch, source, folder / "scale/narrow.txt", run={"workers": 1}))

    seconds = []
    results = []
    for layout in "shuffled", "grouped":
        job_on(f"{layout}/part-[01].parquet").run()  # compiles and calibrates
        job = job_on(layout)
        seconds.append(timer(job.run, NANOSECONDS)())
        results.append(pq.read_table(job.spec.output.path).sort_by([("user_id", "ascending"), ("rank", "ascending")]))
    assert results[0].equals(results[1])
    return seconds


def narrow_rows(folder):
    return scale.rows_for(np.arange(NARROW_ROWS))


def wide_rows(folder):
    return pq.read_table(folder / "candidates")[:WIDE_ROWS]


TO_PARTITION = {"10 M rows of 6 columns": narrow_rows, "1 M rows of 102 columns": wide_rows}


def shuffled(folder, rows_of):
    """Returns a folder that holds the rows in no order."""
    path = folder / "untuned" / f"shuffled_{rows_of.__name__}"
    if not (path / "_SUCCESS").exists():
        path.mkdir(parents=True, exist_ok=True)
        rows = rows_of(folder).combine_chunks()
        for number, positions in enumerate(np.array_split(np.random.default_rng(0).permutation(len(rows)), FILES)):
            pq.write_table(rows.take(positions), path / f"{number}.parquet")
        (path / "_SUCCESS").touch()
    return path


def polars_sort(source, output):
    pl.scan_parquet(source / "*.parquet").sort("user_id").sink_parquet(output)


def partition_seconds(source, scratch):
    """Returns the CPU seconds of `partition`, and of Polars, which sorts the rows in memory."""
    ours = partial(rewrite_by_user, source, scratch / "ours", "user_id", workers=1, progress=None)
    theirs = partial(polars_sort, source, scratch / "theirs.parquet")
    seconds = race({"ours": timer(ours, NANOSECONDS), "theirs": timer(theirs, NANOSECONDS)}, rounds=3)

    our_rows = pl.read_parquet(scratch / "ours/*.parquet")
    assert our_rows["user_id"].is_sorted()
    keys = ["user_id", "item_id"]
    polars.testing.assert_frame_equal(
        our_rows.sort(keys), pl.read_parquet(scratch / "theirs.parquet").sort(keys), check_exact=True
    )
    return seconds["ours"], seconds["theirs"]


def comparisons(folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        seconds = job_seconds(folder, Path(scratch))
    yield Comparison("A job, 100 M shuffled rows", "The same rows, grouped", *seconds, "CPU seconds")

    for name, ours, theirs in results_on_one_polars_thread(__name__, folder):
        yield Comparison(f"`partition`, {name}", "A Polars sort", ours, theirs, "CPU seconds")


def main(folder):
    for name, rows_of in TO_PARTITION.items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            print(json.dumps([name, *partition_seconds(shuffled(folder, rows_of), Path(scratch))]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
