"""Many rows on small workers, many tiny files, and the plan for very many partitions."""

import os
import pickle
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

import hedgerow
from benchmarks.measure import print_header, print_row
from benchmarks.whole_job import write_job
from hedgerow.cluster.interface import task_graph
from hedgerow.cluster.processes import LOOPBACK
from hedgerow.tables.footers import Footer, KeyRange, RowGroup
from hedgerow.tables.listing import InputFile
from hedgerow.tables.partitions import cut

ROWS = 100_000_000
FILES = 100
CANDIDATES = 1000
NAMES = ["a", "b", "c", "d"]


def rows_for(items):
    """Returns these items' candidates. The features follow from the item, so every layout has the same rows."""
    mixed = items.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    features = {}
    for position, name in enumerate(NAMES):
        twelve_bits = (mixed >> np.uint64(52 - 12 * position)) & np.uint64(4095)
        features[name] = twelve_bits.astype(np.float32)
    return pa.table({"user_id": items // CANDIDATES, "item_id": items, **features})


def write_inputs(folder):
    """Writes the three layouts and their model, unless they are there."""
    if (folder / "narrow.txt").exists():
        return
    rng = np.random.default_rng(0)
    size = ROWS // FILES
    layouts = {
        "grouped": (np.arange(size) + part * size for part in range(FILES)),
        "shuffled": (rng.permutation(size) * FILES + part for part in range(FILES)),
        "tiny": (np.arange(100) + part * 100 for part in range(10_000)),
    }
    for name, parts in layouts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, items in enumerate(parts):
            pq.write_table(rows_for(items), folder / name / f"part-{number}.parquet", use_dictionary=NAMES)
    rows = rows_for(np.arange(100_000)).select(NAMES).to_pandas()
    labels = np.sin(rows.a / 300) * rows.b + rows.c * (rows.d > 2000) + rng.normal(0, 500, len(rows))
    booster = lightgbm.train({"num_leaves": 32, "verbose": -1}, lightgbm.Dataset(rows, labels), 256)
    booster.save_model(folder / "narrow.txt")


def peak_megabytes():
    """Returns the most memory that this process has held."""
    status = Path("/proc/self/status").read_text()
    kilobytes = status.partition("VmHWM:")[2].split()[0]
    return int(kilobytes) / 1e3


def time_jobs(folder, scratch):
    print_header(
        "256 x 32 on 4 features, top 50, two workers of 1 GB", "Rows", "Seconds", "Worker seconds", "Peak MB a worker"
    )
    results = {}
    for name, label in ("grouped", "Grouped"), ("shuffled", "Shuffled"), ("tiny", "10,000 files"):
        with Client(n_workers=2, threads_per_worker=1, memory_limit="1GB", **LOOPBACK) as client:
            processes = client.run(os.getpid)
            report = hedgerow.Job.load(write_job(scratch, folder / name, folder / "narrow.txt")).run()
            assert client.run(os.getpid) == processes, "a worker was restarted"
            peak = max(client.run(peak_megabytes).values())
        results[name] = pq.read_table(report.output).sort_by([("user_id", "ascending"), ("rank", "ascending")])
        worker_seconds = sum(report.stage_seconds.values())
        print_row(label, f"{report.rows_in:,}", f"{report.seconds:.1f}", f"{worker_seconds:.1f}", peak)
    assert results["grouped"].equals(results["shuffled"])
    assert results["tiny"].equals(results["grouped"][: len(results["tiny"])])


def time_planning(count=100_000):
    """Times the plan from footers that are already read. The 10,000 files give the cost of reading them."""
    footers = []
    for part in range(count):
        file = InputFile(Path(f"candidates/part-{part}.parquet"), 0, "")
        users = KeyRange(part * 1000, part * 1000 + 999)
        footers.append(Footer(file, None, [RowGroup(0, 10**6, users)]))
    started = time.perf_counter()
    graph, _ = task_graph(len, None, cut(footers), "scoring")
    seconds = time.perf_counter() - started
    print_header("Planning", "Seconds", "Tasks", "Graph MB, without the models")
    print_row(f"{count:,} partitions", f"{seconds:.1f}", f"{len(graph):,}", len(pickle.dumps(graph)) / 1e6)


def main(folder):
    write_inputs(folder / "scale")
    with TemporaryDirectory(dir=folder) as scratch:
        time_jobs(folder / "scale", Path(scratch))
        started = time.perf_counter()
        hedgerow.Job.load(write_job(Path(scratch), folder / "scale/tiny", folder / "scale/narrow.txt")).check()
    print(f"\nListing and checking the 10,000 files takes {time.perf_counter() - started:.1f} s of that.")
    time_planning()
