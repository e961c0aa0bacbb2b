"""Timing that the benchmarks share."""

import json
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
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    output: str


def timer(call, rows=1e9):
    """A function that makes the call and gives its CPU nanoseconds a row or, without rows, its CPU seconds."""

    def measure():
        started = time.process_time()
        call()
        return (time.process_time() - started) / rows * 1e9

    return measure


def race(timers, rounds=7):
    """Each one's least time. They take turns, so that a busy spell on the machine falls on all alike."""
    times = [{name: measure() for name, measure in timers.items()} for _ in range(rounds)]
    return {name: min(own[name] for own in times) for name in timers}


def run_command(*arguments, env=None):
    """What a Python command used, start-up included."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, env=env)
    if finished.returncode:
        sys.exit(finished.stderr)
    return Usage(*json.loads(finished.stdout))


def verdict(value, at_least=None, at_most=None):
    """Two cells of a table: the value, and its target."""
    met = value >= at_least if at_least else value <= at_most
    target = f"at least {at_least:,}" if at_least else f"at most {at_most:,}"
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}", target + ("" if met else ": MISSED")


def print_header(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def print_row(*cells):
    print(
        "| " + " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def save_chart(figure, name):
    from matplotlib import rc_context

    figure.axes[0].spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hedgerow"}):
        figure.savefig(f"docs/{name}.svg", metadata={"Date": None, "Creator": None})
