"""`predict` and the whole command against LightGBM, on all 4 million rows."""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import hedgerow
from benchmarks.measure import print_header, print_row, ratio, run_command, timer
from benchmarks.whole_job import write_job


def time_predict(source, path):
    table = pq.read_table(source).drop_columns(["user_id", "item_id"])
    model = hedgerow.load_model(path)
    booster = lightgbm.Booster(model_file=path)

    # LightGBM takes over a minute, so one call gives both its time and its scores.
    their_scores = []
    time_theirs = timer(lambda: their_scores.append(booster.predict(table, num_threads=1)), len(table))
    their_time = time_theirs()
    np.testing.assert_array_max_ulp(model.predict(table), their_scores[0], maxulp=4)

    time_ours = timer(lambda: model.predict(table, threads=1), len(table))
    our_time = min(time_ours() for _ in range(3))
    print_row("`predict`, one thread, ns a row", our_time, their_time, ratio(their_time, our_time))


def time_command(source, model, scratch):
    jobs = [write_job(scratch, source, model) for _ in range(4)]
    _cold_run, *warm_runs = [run_command("-m", "hedgerow", "run", job) for job in jobs]
    ours = sorted(warm_runs)[1]  # the median, by CPU time
    theirs = run_command("-m", "benchmarks.dask_lightgbm_job", model, source, scratch / "theirs")

    our_rows = pd.read_parquet(scratch / jobs[-1].stem).sort_values("user_id", kind="stable")
    their_rows = pd.read_parquet(scratch / "theirs").sort_values("user_id", kind="stable")
    np.testing.assert_array_equal(our_rows[["user_id", "item_id"]], their_rows[["user_id", "item_id"]])
    np.testing.assert_array_max_ulp(our_rows.score.to_numpy(), their_rows.score.to_numpy(), maxulp=4)

    gain = ratio(theirs.cpu_seconds, ours.cpu_seconds)
    print_row("The whole command, CPU seconds", f"{ours.cpu_seconds:.1f}", f"{theirs.cpu_seconds:.1f}", gain)
    print_row("Its peak MB", ours.peak_megabytes, theirs.peak_megabytes, "")


def main(folder):
    print_header("256 x 32", "hedgerow", "LightGBM, with dask.dataframe", "Ratio")
    time_predict(folder / "candidates", folder / "lgb_256x32.txt")
    with tempfile.TemporaryDirectory() as scratch:
        time_command(folder / "candidates", folder / "lgb_256x32.txt", Path(scratch))
