"""Runs tasks on threads of this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.threaded

from hedgerow.cluster.interface import task_graph
from hedgerow.engines.engine import WorkerNeeds


class Threads:
    """A `Cluster` that needs no starting. The kernels and the Parquet reader release the GIL."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __str__(self) -> str:
        return "1 local thread" if self._count == 1 else f"{self._count} local threads"

    def ask_each(self, needs: WorkerNeeds, function: Callable[[], Any]) -> dict[str, Any]:
        return {"this process": function()}

    def run(
        self,
        function: Callable[..., Any],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[Any], None],
        name: str,
        needs: WorkerNeeds | None = None,
    ) -> None:
        graph, keys = task_graph(function, shared, items, name)

        def after_task(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            if isinstance(key, tuple):
                state["cache"][key] = None  # or Dask would hold every result until the end
                done(result)

        # Leaving the pool waits for running tasks, so that none writes to staging after a failure has cleared it.
        with ThreadPoolExecutor(self._count) as pool:
            dask.threaded.get(graph, keys, pool=pool, callbacks=[(None, None, None, after_task, None)])
