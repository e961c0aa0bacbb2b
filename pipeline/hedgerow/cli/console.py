"""How a run looks: a progress bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import TypeVar

import pyarrow as pa

from hedgerow.cluster.progress import Progress, log
from hedgerow.display import Shown, printable, printable_lines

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


def say(text: str) -> None:
    print(printable_lines(text), flush=True)


def print_table(rows: pa.Table) -> None:
    columns = [
        [printable(text) for text in (name, *_cells(column))]
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    ]
    widths = [max(map(len, column)) for column in columns]
    for line in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cells(column: pa.ChunkedArray) -> list[str]:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_duration(column.type):
        counts = column.cast(pa.int64()).to_pylist()
        return ["" if count is None else f"{count} {column.type.unit}" for count in counts]
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        column = column.cast(pa.string())  # Python's own times have no nanoseconds
    return [_cell(value) for value in column.to_pylist()]


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    from rich import progress  # not at the top: cron should not pay for it
    from rich.console import Console

    description = progress.TextColumn("{task.description}", markup=False)
    columns = progress.SpinnerColumn(), description, progress.BarColumn(), progress.TaskProgressColumn()
    with progress.Progress(*columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("checking", total=None)
        yield lambda step, done, total: bar.update(
            task, description=printable(step), completed=done, total=total, refresh=not done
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
