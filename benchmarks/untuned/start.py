"""The first second: the command's start, and the demo with an empty cache."""

import os
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.measure import race, run_command
from benchmarks.untuned.comparison import Comparison

ROUNDS = 2


def comparisons(folder):
    yield from start_of_the_command()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        yield demo_when_cold(Path(scratch))
        yield processes_when_cold(Path(scratch))


def cpu_seconds(*arguments, cache=None):
    """Runs a `hedgerow` command, perhaps with another cache."""
    environment = os.environ | ({"HEDGEROW_CACHE": str(cache)} if cache else {})
    return run_command("-m", "hedgerow", *arguments, env=environment).cpu_seconds


def start_of_the_command():
    timers = {
        "--help": lambda: cpu_seconds("--help"),
        "--version": lambda: cpu_seconds("--version"),
        "typer": lambda: run_command("-c", "import typer").cpu_seconds,
    }
    times = race(timers)
    for option in "--help", "--version":
        yield Comparison(f"`hedgerow {option}`", "Importing typer", times[option], times["typer"], "s")


def demo_when_cold(scratch):
    cold = []
    warm = []
    for turn in range(ROUNDS):
        cache = scratch / f"cache-{turn}"
        cold.append(cpu_seconds("demo", scratch / f"cold-{turn}", cache=cache))
        warm.append(cpu_seconds("demo", scratch / f"warm-{turn}", cache=cache))
    assert best_rows(scratch / "cold-0").equals(best_rows(scratch / "warm-0"))
    return Comparison("The demo, with an empty cache", "A warm cache", min(cold), min(warm), "s")


def processes_when_cold(scratch):
    """Worker processes share the compiling, so an empty cache should add far less than four times as much to four."""
    job = scratch / "cold-0/job.yaml"
    added = {}
    for workers in 1, 4:
        command = "run", job, "--force", "--set", "run.cluster=processes", "--set", f"run.workers={workers}"
        cache = scratch / f"cache-of-{workers}"
        cold = cpu_seconds(*command, cache=cache)
        added[workers] = cold - cpu_seconds(*command, cache=cache)
        assert best_rows(job.parent).equals(best_rows(scratch / "warm-0"))
    return Comparison("What an empty cache adds to four worker processes", "To one", added[4], added[1], "s")


def best_rows(demo):
    return pq.read_table(demo / "recs").sort_by([("user_id", "ascending"), ("rank", "ascending")])
