"""The reference job against the cost of reading its input, on more workers and rows, and from a cold start."""

import json
import os
import tempfile
import uuid
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from benchmarks.measure import print_header, print_row, ratio, run_command

READ_ONLY = """
import pathlib, sys, time, pyarrow.parquet as pq
started = time.process_time()
for path in pathlib.Path(sys.argv[1]).iterdir():
    pq.ParquetFile(path).read(use_threads=False)
print(time.process_time() - started)
"""


def write_job(scratch, source, model, **keys):
    """Writes the reference job with these keys, and returns its path. Its output is beside it, and named like it."""
    path = scratch / f"{uuid.uuid4().hex}.yaml"
    job = {"input": {"path": str(source), "group": "user_id", "item": "item_id"}, "models": {"click": str(model)}}
    path.write_text(yaml.safe_dump({**job, "top_k": 50, "output": {"path": path.stem}, **keys}))
    return path


def ten_times_the_rows(folder):
    """Returns a folder that holds the candidates ten times over, under new users and items."""
    large = folder / "candidates-40M"
    if not (large / "9-part-15.parquet").exists():
        large.mkdir(exist_ok=True)
        for path in sorted((folder / "candidates").iterdir()):
            table = pq.read_table(path)
            for copy in range(10):
                renumbered = table.set_column(0, "user_id", pc.add(table["user_id"], copy * 4000))
                renumbered = renumbered.set_column(1, "item_id", pc.add(table["item_id"], copy * 4_000_000))
                pq.write_table(renumbered, large / f"{copy}-{path.name}")
    return large


def main(folder):
    with tempfile.TemporaryDirectory() as temporary:
        measure(folder, Path(temporary))


def measure(folder, scratch):
    def job(source, workers, env=None):
        path = write_job(scratch, source, folder / "lgb_256x32.txt", run={"workers": workers})
        used = run_command("-m", "benchmarks.timed_job", path, env=env)
        return json.loads(used.output) | {"peak": used.peak_megabytes}

    small = folder / "candidates"
    large = ten_times_the_rows(folder)
    print_header("256 x 32, top 50", "Measured", "Ratio")
    jobs = []
    reads = []
    for _ in range(11):
        jobs.append(job(small, workers=1))
        reads.append(float(run_command("-c", READ_ONLY, small).output))
    read = min(reads)
    cpu_seconds = {
        "CPU time, against pyarrow's read alone": min(run["cpu"] for run in jobs),
        "The same, less the trees": min(run["cpu"] - run["trees"] for run in jobs),
    }
    for title, seconds in cpu_seconds.items():
        print_row(title, f"{seconds:.2f} s against {read:.2f} s", ratio(seconds, read))
    by_turn = [run["cpu"] / read_in_turn for run, read_in_turn in zip(jobs, reads, strict=True)]
    print_row(f"The worst of {len(by_turn)} turns, with the trees", "", ratio(max(by_turn), 1))

    on_one_worker = []
    on_two_workers = []
    for _ in range(7):
        on_two_workers.append(job(large, workers=2))
        on_one_worker.append(job(large, workers=1))
    one = min(run["wall"] for run in on_one_worker)
    two = min(run["wall"] for run in on_two_workers)
    print_row("40 M rows, two workers against one", f"{two:.1f} s against {one:.1f} s", ratio(one, two))

    warm = [job(small, workers=2) for _ in range(3)]
    peak_large = max(run["peak"] for run in on_two_workers)
    peak_small = max(run["peak"] for run in warm)
    both = f"{peak_large:.0f} MB against {peak_small:.0f} MB"
    print_row("Peak memory, 40 M rows against 4 M", both, ratio(peak_large, peak_small))

    warm_start = min(run["first rows"] for run in warm)
    cold = job(small, workers=2, env=os.environ | {"HEDGEROW_CACHE": str(scratch / "cache")})
    print_row("Start to first rows, warm", f"{warm_start:.1f} s", "")
    print_row("Start to first rows, cold", f"{cold['first rows']:.1f} s", "")
