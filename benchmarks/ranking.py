"""What lookups, a cascade and the notebook's way in gain or cost, on the reference job."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import hedgerow
from benchmarks import workload
from benchmarks.measure import print_header, print_row, race, ratio, save_chart
from benchmarks.whole_job import write_job


class Cascade(NamedTuple):
    trees: int
    keep: int


EARLY_TREES = 32, 64, 112
KEEPS = 32, 56, 100, 160
CASCADES = [Cascade(trees, keep) for trees in EARLY_TREES for keep in KEEPS]
HEADLINE = Cascade(trees=64, keep=100)


def run(scratch, source, model, **keys):
    """Runs the reference job with these keys, and returns its report and its rows."""
    report = hedgerow.Job.load(write_job(scratch, source, model, **keys)).run()
    return report, pd.read_parquet(report.output).sort_values(["user_id", "rank"], ignore_index=True)


def with_user_table(folder):
    """Returns a folder of the same candidates, with each user's 40 features stored once."""
    split = folder / "split"
    per_user = workload.NAMES[: workload.PER_USER]
    if not (split / "users/part-15.parquet").exists():
        for path in sorted((folder / "candidates").iterdir()):
            table = pq.read_table(path)
            users = table.select(["user_id", *per_user]).take(np.arange(0, len(table), workload.CANDIDATES))
            for name, rows in ("candidates", table.drop_columns(per_user)), ("users", users):
                (split / name).mkdir(parents=True, exist_ok=True)
                pq.write_table(rows, split / name / path.name)
    return split


def lookups_and_notebook(folder, scratch):
    """Times the job with a lookup, and a `Ranker` on Dask, each against the plain job."""
    model = folder / "lgb_256x32.txt"
    split = with_user_table(folder)
    lookups = [{"path": str(split / "users"), "key": "user_id"}]
    results = {}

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
    print_header("256 x 32, top 50, two threads", "Seconds", "The plain job", "Times as long")
    for name, label in {"lookup": "User features in a lookup", "notebook": "`Ranker.top_k` on Dask"}.items():
        times = races[name]
        print_row(label, f"{times[name]:.2f}", f"{times['job']:.2f}", ratio(times[name], times["job"]))


def cascades(folder, scratch):
    """Measures each cascade's speed and recall against the exact job, whose cascade is None."""
    found = {}
    reported_recall = {}

    def scoring_seconds(cascade):
        keys = {"top_k": 10, "run": {"workers": 1}}
        if cascade is not None:
            keys["cascade"] = cascade._asdict()
        report, rows = run(scratch, folder / "candidates", folder / "lgb_512x64.txt", **keys)
        found[cascade] = rows
        reported_recall[cascade] = report.recall
        return report.stage_seconds["score"]

    times = race({cascade: partial(scoring_seconds, cascade) for cascade in [None, *CASCADES]}, rounds=2)
    exact = found[None]
    recall = {cascade: len(found[cascade].merge(exact, on=["item_id", "score"])) / len(exact) for cascade in CASCADES}
    pair = race({cascade: partial(scoring_seconds, cascade) for cascade in (None, HEADLINE)}, rounds=9)
    print_header(f"512 x 64, top 10, `trees: {HEADLINE.trees}, keep: {HEADLINE.keep}`", "Measured")
    print_row("The scoring stage, times as fast", ratio(pair[None], pair[HEADLINE]))
    print_row("Recall over all users", f"{recall[HEADLINE]:.4f}")
    print_row("Recall in the job's report", f"{reported_recall[HEADLINE]:.4f}")
    draw(times, recall)


def draw(times, recall):
    """Charts recall against speed, with a line for each number of early trees."""
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for trees in EARLY_TREES:
        gains = [times[None] / times[Cascade(trees, keep)] for keep in KEEPS]
        recalls = [recall[Cascade(trees, keep)] for keep in KEEPS]
        axes.plot(gains, recalls, marker="o", label=f"trees: {trees}")
        for keep, gain, share in zip(KEEPS, gains, recalls, strict=True):
            axes.annotate(keep, (gain, share), xytext=(4, 4), textcoords="offset points", fontsize=8)
    axes.set(xlabel="scoring stage, times as fast as without a cascade", ylabel="recall of the true top 10")
    axes.set_title("512 trees of 64 leaves, 1,000 candidates a user; each point is marked with its keep", fontsize=10)
    axes.legend(frameon=False)
    save_chart(figure, "cascade")


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        lookups_and_notebook(folder, Path(scratch))
        cascades(folder, Path(scratch))
