"""Timing that the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between the benchmark and the command.
LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
output = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([used.ru_utime + used.ru_stime, time.perf_counter() - started, peak / 1e6, output]))
"""


class Usage(NamedTuple):
    """What a command used, and what it printed."""

    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    output: str


def timer(call, rows):
    """Returns a function that makes the call, and gives its CPU nanoseconds a row."""

    def measure():
        started = time.process_time()
        call()
        return (time.process_time() - started) / rows * 1e9

    return measure


def race(timers, rounds=7):
    """Returns each timer's least time. They take turns, so that a busy spell on the machine falls on all alike."""
    times = {name: [] for name in timers}
    for _ in range(rounds):
        for name, measure in timers.items():
            times[name].append(measure())
    return {name: min(turns) for name, turns in times.items()}


def run_command(*arguments, env=None):
    """Runs Python with these arguments, and returns its `Usage`, start-up included."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, env=env)
    if finished.returncode:
        sys.exit(finished.stderr)
    return Usage(*json.loads(finished.stdout))


def results_on_one_polars_thread(module, *arguments):
    """Runs a module that prints a line of JSON for each case, and returns their values.

    Polars fixes its number of threads when it is imported, so the module needs a process of its own.
    """
    printed = run_command("-m", module, *arguments, env=os.environ | {"POLARS_MAX_THREADS": "1"}).output
    return [json.loads(line) for line in printed.splitlines()]


def ratio(numerator, denominator):
    """Returns the quotient as a table's cell, to about three digits."""
    value = numerator / denominator
    if value < 10:
        return f"{value:.2f}"
    if value < 100:
        return f"{value:.1f}"
    return f"{value:,.0f}"


def print_header(*names):
    """Starts a Markdown table."""
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells):
    """Prints a row of a Markdown table, with floats rounded to whole numbers."""
    texts = [f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(texts) + " |", flush=True)


def save_chart(figure, name):
    """Writes docs/NAME.svg, with the same bytes for the same figures."""
    from matplotlib import rc_context

    figure.axes[0].spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hedgerow"}):
        figure.savefig(f"docs/{name}.svg", metadata={"Date": None, "Creator": None})
