"""Where tasks run: on local threads, or on a Dask scheduler's workers."""

import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from hedgerow.publishing.staging import Stage

CARD_RESOURCE = "alveo"


class Cluster(Protocol):
    def run(
        self,
        function: Callable[..., Any],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[Any], None],
        name: str,
        on_card: bool,
    ) -> None:
        """Call `function(shared, item)` for every item, and `done` here with each result as it comes."""

    def on_each_card(self, function: Callable[[Any], Any], argument: Any) -> dict[str, Any]:
        """Call it once in each process that is meant to have a card. The results are by that process's name."""


@contextmanager
def open_cluster(
    name: str | None, workers: int | None, stage: Stage | None = None, needs_card: bool = False
) -> Iterator[Cluster]:
    """`name` is `threads`, `processes` or a scheduler's address; or None, for the current Client or else threads."""
    current = None
    # There can be no Client unless someone has imported distributed, and importing it takes a third of a second.
    if name is None and "distributed" in sys.modules:
        with suppress(ValueError):
            current = sys.modules["distributed"].default_client()
    if current is None and name in (None, "threads"):
        yield Threads(workers or CPU_COUNT)
    else:
        from hedgerow.cluster.remote import connected

        with connected(current or name, workers or CPU_COUNT, stage, needs_card) as cluster:
            yield cluster


def task_graph(
    function: Callable[..., Any], shared: Any, items: Sequence[Any], name: str
) -> tuple[dict[Any, Any], list[Any]]:
    """What all tasks share is one node, so it goes to each worker once. Keys are fresh, so nothing is stale."""
    name = f"{name.replace(' ', '_')}-{uuid.uuid4().hex}"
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

    def on_each_card(self, function: Callable[[Any], Any], argument: Any) -> dict[str, Any]:
        return {"this process": function(argument)}

    def run(
        self,
        function: Callable[..., Any],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[Any], None],
        name: str,
        on_card: bool,
    ) -> None:
        def after_task(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            if isinstance(key, tuple):
                state["cache"][key] = None  # or Dask would hold every result until the end
                done(result)

        # Leaving the pool waits for running tasks, so that none writes to staging after a failure has cleared it.
        with ThreadPoolExecutor(self._count) as pool:
            callbacks = [(None, None, None, after_task, None)]
            dask.threaded.get(*task_graph(function, shared, items, name), pool=pool, callbacks=callbacks)
