"""Runs tasks on Dask: the current Client if there is one, and otherwise local threads."""

import sys
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, Protocol

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from hedgerow.errors import PlatformError


class Cluster(Protocol):
    def run(self, function: Callable[..., Any], shared: Any, items: Sequence[Any], done: Callable[[Any], None]) -> None:
        """Call `function(shared, item)` for every item, and `done` here with each result as it comes."""


def find_cluster(name: str | None, workers: int | None) -> Cluster:
    # There can be no Client unless someone has imported distributed, and importing it takes a third of a second.
    if name is None and "distributed" in sys.modules:
        try:
            return Distributed(sys.modules["distributed"].default_client())
        except ValueError:
            pass
    return Threads(workers or CPU_COUNT)


def _graph(function: Callable[..., Any], shared: Any, items: Sequence[Any]) -> tuple[dict[Any, Any], list[Any]]:
    """What all tasks share is one node, so it goes to each worker once. Keys are fresh, so nothing is stale."""
    name = f"{function.__name__}-{uuid.uuid4().hex}"
    graph: dict[Any, Any] = {f"shared-{name}": DataNode(f"shared-{name}", shared)}
    keys = [(name, number) for number in range(len(items))]
    for key, item in zip(keys, items, strict=True):
        graph[key] = Task(key, function, TaskRef(f"shared-{name}"), DataNode(None, item))
    return graph, keys


class Threads:
    def __init__(self, count: int) -> None:
        self._count = count

    def __str__(self) -> str:
        return f"{self._count} local thread{'s' * (self._count != 1)}"

    def run(self, function: Callable[..., Any], shared: Any, items: Sequence[Any], done: Callable[[Any], None]) -> None:
        def after_task(key: Any, result: Any, *_: Any) -> None:
            if isinstance(key, tuple):
                done(result)

        # Leaving the pool waits for running tasks, so that none writes to staging after a failure has cleared it.
        with ThreadPoolExecutor(self._count) as pool:
            callbacks = [(None, None, None, after_task, None)]
            dask.threaded.get(*_graph(function, shared, items), pool=pool, callbacks=callbacks)


class Distributed:
    def __init__(self, client: Any) -> None:
        self._client = client

    def __str__(self) -> str:
        return "the current Dask client"

    def run(self, function: Callable[..., Any], shared: Any, items: Sequence[Any], done: Callable[[Any], None]) -> None:
        from distributed import KilledWorker, as_completed

        futures = self._client.get(*_graph(function, shared, items), sync=False)
        try:
            for future in as_completed(futures):
                done(future.result())
        except (KilledWorker, CancelledError, OSError) as error:
            raise PlatformError(f"the cluster failed: {error}") from None
        finally:
            self._client.cancel(futures)
