"""Starts or joins the cluster that a job or a training names."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dask.system import CPU_COUNT

from hedgerow.cluster.interface import Cluster
from hedgerow.cluster.threads import Threads
from hedgerow.engines.engine import WorkerNeeds
from hedgerow.publishing.staging import Stage


@contextmanager
def open_cluster(
    name: str | None, workers: int | None, stage: Stage | None = None, needs: WorkerNeeds | None = None
) -> Iterator[Cluster]:
    """`name` is `threads`, `processes` or a scheduler's address; or None, for the current Client or else threads.

    Workers are checked to see the `stage`. Those that are started here are set up to meet the engine's `needs`.
    """
    target = name or _current_client() or "threads"
    if target == "threads":
        yield Threads(workers or CPU_COUNT)
    else:
        from hedgerow.cluster.remote import connected  # importing distributed takes a third of a second

        with connected(target, workers or CPU_COUNT, stage, needs) as cluster:
            yield cluster


def _current_client() -> Any:
    """There can be none unless someone has imported distributed."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None
