"""How a run looks: a progress bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hedgerow.job.job import Job, Progress, log


def run_visibly(job: Job) -> None:
    if sys.stderr.isatty():
        with _progress_bar() as progress:
            report = job.run(progress)
        print(report)
    else:
        with _log_lines():
            report = job.run(_log_progress)
            for line in str(report).splitlines():
                if not line.startswith("engine"):  # logged when it was chosen
                    log.info(" ".join(line.split(maxsplit=1)))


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
        log.info("%s: %d of %d tasks done", step, done, total)
