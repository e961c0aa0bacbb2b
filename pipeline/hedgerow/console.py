"""How a run looks: a progress bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

from hedgerow.display import Shown
from hedgerow.job.progress import Progress, log

Result = TypeVar("Result", bound=Shown)


def run_visibly(run: Callable[[Progress], Result]) -> Result:
    if sys.stderr.isatty():
        with _progress_bar() as progress:
            report = run(progress)
        print(report)
    else:
        with _log_lines():
            report = run(_log_progress)
            for label, text in report.facts():
                if label != "engine":  # logged when it was chosen
                    log.info("%s %s", label, text)
    return report


def print_table(rows: pa.Table) -> None:
    """A user's own text is shown as text, even where it holds a terminal's control codes."""

    def cell(value: object) -> str:
        text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
        return text if text.isprintable() else repr(text)

    columns = [list(map(cell, [name, *rows[name].to_pylist()])) for name in rows.column_names]
    widths = [max(map(len, column)) for column in columns]
    for line in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, line, widths)).rstrip())


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    from rich import progress  # not at the top: cron should not pay for it
    from rich.console import Console

    columns = progress.SpinnerColumn(), "{task.description}", progress.BarColumn(), progress.TaskProgressColumn()
    with progress.Progress(*columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("checking", total=None)
        yield lambda step, done, total: bar.update(
            task, description=step, completed=done, total=total, refresh=not done
        )


@contextmanager
def _log_lines() -> Iterator[None]:
    handler, level = logging.StreamHandler(), log.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _log_progress(step: str, done: int, total: int) -> None:
    """At most ten lines a step."""
    if done and 10 * done // total > 10 * (done - 1) // total:
        log.info("%s: %d of %d done", step, done, total)
