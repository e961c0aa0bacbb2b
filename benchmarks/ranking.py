"""What lookups, a cascade and the notebook's way in gain or cost, on the reference job."""

import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import hedgerow
from benchmarks import workload
from benchmarks.measure import print_header, print_row, race, save_chart, verdict
from benchmarks.whole_job import write_job

CASCADES = [(trees, keep) for trees in (32, 64, 112) for keep in (32, 56, 100, 160)]
HEADLINE = 64, 100


def run(scratch, source, model, **keys):
    report = hedgerow.Job.load(write_job(scratch, source, model, **keys)).run()
    return report, pd.read_parquet(report.output).sort_values(["user_id", "rank"], ignore_index=True)


def with_user_table(folder):
    """The same candidates, with each user's 40 features stored once."""
    split, per_user = folder / "split", workload.NAMES[: workload.PER_USER]
    if not (split / "users/part-15.parquet").exists():
        for path in sorted((folder / "candidates").iterdir()):
            table = pq.read_table(path)
            users = table.select(["user_id", *per_user]).take(np.arange(0, len(table), workload.CANDIDATES))
            for name, rows in ("candidates", table.drop_columns(per_user)), ("users", users):
                (split / name).mkdir(parents=True, exist_ok=True)
                pq.write_table(rows, split / name / path.name)
    return split


def lookups_and_notebook(folder, scratch):
    model, split = folder / "lgb_256x32.txt", with_user_table(folder)
    lookups, results = [{"path": str(split / "users"), "key": "user_id"}], {}

    def job(name, source, **keys):
        report, results[name] = run(scratch, source, model, **keys)
        return report.seconds

    def notebook():
        started = time.perf_counter()
        best = hedgerow.Ranker({"click": model}).top_k(dd.read_parquet(folder / "candidates"), 50, "user_id", "item_id")
        results["notebook"] = best.compute()
        return time.perf_counter() - started

    plain = partial(job, "job", folder / "candidates")
    joined = partial(job, "lookup", split / "candidates", lookups=lookups)
    races = {
        # A job that follows the notebook must fault its memory in afresh, so an uncounted one takes that turn.
        "notebook": race({"notebook": notebook, "uncounted": plain, "job": plain}, rounds=9),
        "lookup": race({"job": plain, "lookup": joined}, rounds=25),  # the gap is small beside a shared machine's noise
    }
    for other in results["lookup"], results["notebook"].sort_values(["user_id", "rank"], ignore_index=True):
        pd.testing.assert_frame_equal(other, results["job"], check_exact=True)
    print_header("256 x 32, top 50, two threads", "Seconds", "The plain job", "Times as long", "Target")
    for label, name, most in ("User features in a lookup", "lookup", 1), ("`Ranker.top_k` on Dask", "notebook", 2):
        times = races[name]
        print_row(
            label, f"{times[name]:.2f}", f"{times['job']:.2f}", *verdict(times[name] / times["job"], at_most=most)
        )


def cascades(folder, scratch):
    found, reported = {}, {}

    def scoring_seconds(setting):
        cascade = setting and {"trees": setting[0], "keep": setting[1]}
        keys = {"top_k": 10, "cascade": cascade, "run": {"workers": 1}}
        report, rows = run(scratch, folder / "candidates", folder / "lgb_512x64.txt", **keys)
        found[setting], reported[setting] = rows, report.recall
        return report.stage_seconds["score"]

    times = race({setting: lambda own=setting: scoring_seconds(own) for setting in [None, *CASCADES]}, rounds=2)
    recall = {
        setting: len(found[setting].merge(found[None], on=["item_id", "score"])) / len(found[None])
        for setting in CASCADES
    }
    pair = race({setting: lambda own=setting: scoring_seconds(own) for setting in (None, HEADLINE)}, rounds=9)
    print_header(f"512 x 64, top 10, `trees: {HEADLINE[0]}, keep: {HEADLINE[1]}`", "Measured", "Target")
    print_row("The scoring stage, times as fast", *verdict(pair[None] / pair[HEADLINE], at_least=1.75))
    print_row("Recall over all users", f"{recall[HEADLINE]:.4f}", verdict(recall[HEADLINE], at_least=0.99)[1])
    print_row("Recall in the job's report", f"{reported[HEADLINE]:.4f}", "")

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for trees in sorted({trees for trees, _ in CASCADES}):
        points = {
            keep: (times[None] / times[trees, keep], recall[trees, keep]) for own, keep in CASCADES if own == trees
        }
        axes.plot(*zip(*points.values(), strict=True), marker="o", label=f"trees: {trees}")
        for keep, point in points.items():
            axes.annotate(keep, point, xytext=(4, 4), textcoords="offset points", fontsize=8)
    axes.set(xlabel="scoring stage, times as fast as without a cascade", ylabel="recall of the true top 10")
    axes.set_title("512 trees of 64 leaves, 1,000 candidates a user; each point is marked with its keep", fontsize=10)
    axes.legend(frameon=False)
    save_chart(figure, "cascade")


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        lookups_and_notebook(folder, Path(scratch))
        cascades(folder, Path(scratch))
