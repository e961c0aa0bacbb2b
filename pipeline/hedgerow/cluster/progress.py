"""Starts a run's cluster, and tells the caller and the log how the run is going."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from hedgerow.cluster.interface import open_cluster
from hedgerow.cluster.outcome import Outcome
from hedgerow.cluster.steps import Steps
from hedgerow.config.job_file import Run
from hedgerow.display import printable
from hedgerow.engines.calibration import Calibration
from hedgerow.publishing.staging import Stage
from hedgerow.tables.partitions import Partition

Progress = Callable[[str, int, int], None]


def _make_printable(record: logging.LogRecord) -> bool:
    record.msg = printable(record.getMessage())
    record.args = ()
    return True


log = logging.getLogger("hedgerow")
log.addFilter(_make_printable)


@contextmanager
def running(settings: Run, stage: Stage, partitions: Sequence[Partition], progress: Progress | None) -> Iterator[Steps]:
    logged: set[Calibration] = set()

    def watch(step: str, done: int, total: int, so_far: Outcome) -> None:
        for calibration in sorted(so_far.calibrations - logged):
            log.info("engine: %s", calibration)
            logged.add(calibration)
        if progress:
            progress(step, done, total)

    with open_cluster(settings.cluster, settings.workers, stage, settings.engine == "alveo") as cluster:
        rows = sum(partition.rows for partition in partitions)
        log.info("run %s: %s rows in %d partitions, on %s", stage.run_id, f"{rows:,}", len(partitions), cluster)
        yield Steps(cluster, stage, watch)
