"""`predict` and the whole command against LightGBM, on all 4 million rows."""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import hedgerow
from benchmarks.measure import print_header, print_row, race, run_command, timer, verdict
from benchmarks.whole_job import write_job


def time_predict(source, path):
    table = pq.read_table(source).drop_columns(["user_id", "item_id"])
    model, booster, theirs = hedgerow.load_model(path), lightgbm.Booster(model_file=path), []
    their_time = timer(lambda: theirs.append(booster.predict(table, num_threads=1)), len(table))()
    np.testing.assert_array_max_ulp(model.predict(table), theirs[0], maxulp=4)
    (our_time,) = race({"ours": timer(lambda: model.predict(table, threads=1), len(table))}, rounds=3).values()
    print_row("`predict`, one thread, ns a row", our_time, their_time, *verdict(their_time / our_time, at_least=120))


def time_command(source, model, scratch):
    jobs = [write_job(scratch, source, model) for _ in range(4)]
    ours = sorted([run_command("-m", "hedgerow", "run", job) for job in jobs][1:])[1]  # the median of the warm runs
    theirs = run_command("-m", "benchmarks.dask_lightgbm_job", model, source, scratch / "theirs")
    a, b = (pd.read_parquet(scratch / name).sort_values("user_id", kind="stable") for name in (jobs[-1].stem, "theirs"))
    np.testing.assert_array_equal(a[["user_id", "item_id"]], b[["user_id", "item_id"]])
    np.testing.assert_array_max_ulp(a.score.to_numpy(), b.score.to_numpy(), maxulp=4)
    seconds = (f"{used.cpu_seconds:.1f}" for used in (ours, theirs))
    print_row("The whole command, CPU seconds", *seconds, *verdict(theirs.cpu_seconds / ours.cpu_seconds, at_least=20))
    print_row(
        "Its peak MB", ours.peak_megabytes, theirs.peak_megabytes, "", verdict(ours.peak_megabytes, at_most=1000)[1]
    )


def main(folder):
    print_header("256 x 32", "hedgerow", "LightGBM, with dask.dataframe", "Ratio", "Target")
    time_predict(folder / "candidates", folder / "lgb_256x32.txt")
    with tempfile.TemporaryDirectory() as scratch:
        time_command(folder / "candidates", folder / "lgb_256x32.txt", Path(scratch))
