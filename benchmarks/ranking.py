"""What a cascade and the notebook's way in gain or cost, on the reference job."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dask.dataframe as dd
import matplotlib.pyplot as plt
import pandas as pd

import hedgerow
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


def notebook_against_job(folder, scratch):
    """Times a `Ranker` on Dask against the plain job."""
    model = folder / "lgb_256x32.txt"
    results = {}

    def job():
        report, results["job"] = run(scratch, folder / "candidates", model)
        return report.seconds

    def notebook():
        started = time.perf_counter()
        best = hedgerow.Ranker({"click": model}).top_k(dd.read_parquet(folder / "candidates"), 50, "user_id", "item_id")
        results["notebook"] = best.compute()
        return time.perf_counter() - started

    # A job that follows the notebook must fault its memory in afresh, so an uncounted one takes that turn.
    times = race({"notebook": notebook, "uncounted": job, "job": job}, rounds=9)
    in_order = results["notebook"].sort_values(["user_id", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(in_order, results["job"], check_exact=True)
    print_header("256 x 32, top 50, two threads", "Seconds", "The plain job", "Times as long")
    cells = f"{times['notebook']:.2f}", f"{times['job']:.2f}", ratio(times["notebook"], times["job"])
    print_row("`Ranker.top_k` on Dask", *cells)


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
        notebook_against_job(folder, Path(scratch))
        cascades(folder, Path(scratch))
