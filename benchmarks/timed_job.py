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


if __name__ == "__main__":
    job = hedgerow.Job.load(sys.argv[1])
    first_rows = start_up(job)
    gc.collect()  # the stopped run's traceback holds its batches
    cpu, wall = time.process_time(), time.perf_counter()
    job.run()
    print(json.dumps({"first rows": first_rows, "cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}))
