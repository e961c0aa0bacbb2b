"""What every place that runs tasks can do: local threads, or a Dask scheduler's workers."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from dask.task_spec import DataNode, Task, TaskRef

from hedgerow.engines.engine import WorkerNeeds


class Cluster(Protocol):
    def run(
        self,
        function: Callable[..., Any],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[Any], None],
        name: str,
        needs: WorkerNeeds | None = None,
    ) -> None:
        """Call `function(shared, item)` for every item, and `done` in this process with each result as it comes.

        With `needs`, only the workers that meet them are given tasks.
        """

    def ask_each(self, needs: WorkerNeeds, function: Callable[[], Any]) -> dict[str, Any]:
        """Call a function once in each process that claims to meet the needs. The results are by process name."""


def task_graph(
    function: Callable[..., Any], shared: Any, items: Sequence[Any], name: str
) -> tuple[dict[Any, Any], list[Any]]:
    """A Dask graph with a task for each item, and those tasks' keys.

    What all tasks share is one node, so it goes to each worker once. Keys are fresh, so no result is stale.
    """
    name = f"{name.replace(' ', '_')}-{uuid.uuid4().hex}"
    shared_key = f"shared-{name}"
    graph: dict[Any, Any] = {shared_key: DataNode(shared_key, shared)}
    keys = [(name, number) for number in range(len(items))]
    for key, item in zip(keys, items, strict=True):
        graph[key] = Task(key, function, TaskRef(shared_key), DataNode(None, item))
    return graph, keys
