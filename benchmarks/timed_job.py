"""Runs a job twice in one process, and prints its times: python -m benchmarks.timed_job JOB

The first run stops at its first scored rows, and gives the start-up. The second gives the job without it.
"""

import gc
import json
import sys
import time

import psutil

import hedgerow
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.steps.predict import Predict


class FirstRows(Exception):
    pass


def start_up(job):
    score = Pipeline.scored_rows

    def score_and_stop(*arguments, **options):
        score(*arguments, **options)
        raise FirstRows(time.time() - psutil.Process().create_time())

    Pipeline.scored_rows = score_and_stop
    try:
        job.run()
    except FirstRows as reached:
        return reached.args[0]
    finally:
        Pipeline.scored_rows = score


def time_the_trees():
    """Returns a list, to which the CPU seconds that each later batch spends in the trees are added."""
    seconds = []
    sums = Predict.sums

    def timed_sums(*arguments):
        started = time.thread_time()
        result = sums(*arguments)
        seconds.append(time.thread_time() - started)
        return result

    Predict.sums = timed_sums
    return seconds


if __name__ == "__main__":
    job = hedgerow.Job.load(sys.argv[1])
    first_rows = start_up(job)
    gc.collect()  # the stopped run's traceback holds its batches
    tree_seconds = time_the_trees()
    cpu_at_start = time.process_time()
    wall_at_start = time.perf_counter()
    job.run()
    cpu = time.process_time() - cpu_at_start
    wall = time.perf_counter() - wall_at_start
    print(json.dumps({"first rows": first_rows, "cpu": cpu, "wall": wall, "trees": sum(tree_seconds)}))
