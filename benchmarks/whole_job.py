"""The reference job against the cost of reading its input, on more workers and rows, and from a cold start."""

import json
import os
import tempfile
import uuid
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from benchmarks.measure import print_header, print_row, race, run_command, verdict

READ_ONLY = """
import pathlib, sys, time, pyarrow.parquet as pq
started = time.process_time()
for path in pathlib.Path(sys.argv[1]).iterdir():
    pq.ParquetFile(path).read(use_threads=False)
print(time.process_time() - started)
"""


def write_job(scratch, source, model, **keys):
    """With an output of its own, beside the job file and named like it."""
    path = scratch / f"{uuid.uuid4().hex}.yaml"
    job = {"input": {"path": str(source), "group": "user_id", "item": "item_id"}, "models": {"click": str(model)}}
    path.write_text(yaml.safe_dump({**job, "top_k": 50, "output": {"path": path.stem}, **keys}))
    return path


def ten_times_the_rows(folder):
    """The same features under new users and items."""
    large = folder / "candidates-40M"
    if not (large / "9-part-15.parquet").exists():
        large.mkdir(exist_ok=True)
        for path in sorted((folder / "candidates").iterdir()):
            table = pq.read_table(path)
            for copy in range(10):
                own = table.set_column(0, "user_id", pc.add(table["user_id"], copy * 4000))
                own = own.set_column(1, "item_id", pc.add(table["item_id"], copy * 4_000_000))
                pq.write_table(own, large / f"{copy}-{path.name}")
    return large


def main(folder):
    with tempfile.TemporaryDirectory() as temporary:
        measure(folder, Path(temporary))


def measure(folder, scratch):
    def job(source, workers, env=None):
        path = write_job(scratch, source, folder / "lgb_256x32.txt", run={"workers": workers})
        used = run_command("-m", "benchmarks.timed_job", path, env=env)
        return json.loads(used.output) | {"peak": used.peak_megabytes}

    small, large = folder / "candidates", ten_times_the_rows(folder)
    print_header("256 x 32, top 50", "Measured", "Ratio or time", "Target")
    timers = {"job": lambda: job(small, 1)["cpu"], "read": lambda: float(run_command("-c", READ_ONLY, small).output)}
    cpu = race(timers, rounds=11)
    both = f"{cpu['job']:.2f} s against {cpu['read']:.2f} s"
    print_row("CPU time, against pyarrow's read alone", both, *verdict(cpu["job"] / cpu["read"], at_most=2))

    runs = {workers: [] for workers in (1, 2)}
    for workers in [2, 1] * 7:
        runs[workers].append(job(large, workers))
    one, two = (min(run["wall"] for run in runs[workers]) for workers in (1, 2))
    print_row(
        "40 M rows, two workers against one", f"{two:.1f} s against {one:.1f} s", *verdict(one / two, at_least=1.8)
    )
    warm = [job(small, 2) for _ in range(3)]
    peak_large, peak_small = (max(run["peak"] for run in own) for own in (runs[2], warm))
    both = f"{peak_large:.0f} MB against {peak_small:.0f} MB"
    print_row("Peak memory, 40 M rows against 4 M", both, f"{peak_large / peak_small:.2f}", "about 1")

    cold = job(small, 2, env=os.environ | {"HEDGEROW_CACHE": str(scratch / "cache")})
    print_row("Seconds to the first rows, warm", "", *verdict(min(run["first rows"] for run in warm), at_most=2))
    print_row("Seconds to the first rows, cold", "", *verdict(cold["first rows"], at_most=20))
