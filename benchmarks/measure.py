"""Timing that the benchmarks share."""

import json
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from hedgerow.engines import cpu

# A child's peak memory starts at its parent's, so a small process stands between the benchmark and the command.
LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([used.ru_utime + used.ru_stime, time.perf_counter() - started, peak / 1e6]))
"""


class Usage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


def workload_folder():
    """The folder named on the command line, with the reference workload in it."""
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/workload").absolute()
    if not (folder / "candidates/part-15.parquet").exists():
        print(f"Writing the workload to {folder}, which takes a few minutes.", flush=True)
        subprocess.run([sys.executable, "-m", "benchmarks.workload", folder], check=True)
    return folder


def print_setting(*packages):
    print(cpu.describe())
    print(", ".join(f"{name} {version(name)}" for name in ("numba", "pyarrow", *packages)), end="\n\n", flush=True)


def cpu_seconds(call, repeats=3):
    """The least CPU time of several calls, and the last result."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = call()
        times.append(time.process_time() - started)
    return min(times), result


def run_command(*arguments, env=None):
    """What a Python command used, start-up included."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, env=env)
    if finished.returncode:
        sys.exit(finished.stderr)
    return Usage(*json.loads(finished.stdout))


def verdict(value, at_least=None, at_most=None):
    met = value >= at_least if at_least else value <= at_most
    target = f"at least {at_least:,}" if at_least else f"at most {at_most:,}"
    return f"{value:,.2f} (target {target}{'' if met else ': MISSED'})"
