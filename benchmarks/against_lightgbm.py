"""`predict` and the whole command against LightGBM: python -m benchmarks.against_lightgbm [WORKLOAD]"""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import yaml

import hedgerow
from benchmarks.measure import cpu_seconds, print_setting, run_command, verdict, workload_folder


def time_predict(folder):
    table = pq.read_table(folder / "candidates").drop_columns(["user_id", "item_id"])
    model, booster = (
        hedgerow.load_model(folder / "lgb_256x32.txt"),
        lightgbm.Booster(model_file=folder / "lgb_256x32.txt"),
    )
    sample = table.slice(0, 100_000)
    np.testing.assert_array_equal(model.predict(sample, raw=True), booster.predict(sample, raw_score=True))
    ours, our_scores = cpu_seconds(lambda: model.predict(table, threads=1))
    theirs, their_scores = cpu_seconds(lambda: booster.predict(table, num_threads=1), repeats=1)
    np.testing.assert_array_max_ulp(our_scores, their_scores, maxulp=4)
    print(f"predict on {len(table):,} rows of Arrow columns, one thread")
    print(f"  hedgerow {ours / len(table) * 1e9:,.0f} ns a row, LightGBM {theirs / len(table) * 1e9:,.0f}")
    print(f"  times as fast: {verdict(theirs / ours, at_least=120)}", flush=True)


def write_job(folder, source, model, output, **keys):
    job = {"input": {"path": str(source), "group": "user_id", "item": "item_id"}, "models": {"click": str(model)}}
    path = folder / f"{output}.yaml"
    path.write_text(yaml.safe_dump({**job, "top_k": 50, "output": {"path": output}, **keys}))
    return path


def time_job(folder, scratch):
    model, source = folder / "lgb_256x32.txt", folder / "candidates"
    runs = [run_command("-m", "hedgerow", "run", write_job(scratch, source, model, f"ours{n}")) for n in range(4)]
    ours = sorted(runs[1:])[1]  # the median of the warm runs
    theirs = run_command("-m", "benchmarks.dask_lightgbm_job", model, source, scratch / "theirs")

    a, b = (pd.read_parquet(scratch / name).sort_values("user_id", kind="stable") for name in ("ours3", "theirs"))
    np.testing.assert_array_equal(a[["user_id", "item_id"]], b[["user_id", "item_id"]])
    np.testing.assert_array_max_ulp(a.score.to_numpy(), b.score.to_numpy(), maxulp=4)
    print("the whole command, top 50")
    for name, used in ("hedgerow", ours), ("dask.dataframe and LightGBM", theirs):
        print(
            f"  {name}: {used.cpu_seconds:.1f} s of CPU, {used.wall_seconds:.1f} s wall, {used.peak_megabytes:,.0f} MB"
        )
    print(f"  times less CPU: {verdict(theirs.cpu_seconds / ours.cpu_seconds, at_least=20)}")
    print(f"  peak MB: {verdict(max(run.peak_megabytes for run in runs[1:]), at_most=1000)}")


if __name__ == "__main__":
    workload = workload_folder()
    print_setting("lightgbm", "dask")
    time_predict(workload)
    with tempfile.TemporaryDirectory() as temporary:
        time_job(workload, Path(temporary))
