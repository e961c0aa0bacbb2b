"""Tells the caller and the log how a run is going."""

import logging
from collections.abc import Callable

from hedgerow.engines.calibration import Calibration
from hedgerow.graph.cluster import Cluster
from hedgerow.graph.outcome import Outcome, Steps

log = logging.getLogger("hedgerow")

Progress = Callable[[str, int, int], None]


def watched_steps(cluster: Cluster, progress: Progress | None) -> Steps:
    logged: set[Calibration] = set()

    def watch(step: str, done: int, total: int, so_far: Outcome) -> None:
        for calibration in sorted(so_far.calibrations - logged):
            log.info("engine: %s", calibration)
            logged.add(calibration)
        if progress:
            progress(step, done, total)

    return Steps(cluster, watch)
