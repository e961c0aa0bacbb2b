"""Runs tasks through a Dask Client, having checked that its workers can do them."""

import logging
import queue
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, LocalCluster

from hedgerow.errors import HedgerowError, PlatformError, some_of
from hedgerow.graph.cluster import CARD_RESOURCE, task_graph
from hedgerow.storage.writing import Stage
from hedgerow.version import VERSION

PATIENCE_SECONDS = 120  # with no worker at all
CARD_SHARE = {CARD_RESOURCE: 2**-10}  # so little that all of a worker's threads feed its card
LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


@contextmanager
def connected(target: Any, workers: int, stage: Stage | None, needs_card: bool) -> Iterator["Distributed"]:
    """`target` is a Client, `processes` or a scheduler's address. What is started here is also stopped here."""
    with ExitStack() as stack:
        label = "the current Dask client" if isinstance(target, Client) else f"the scheduler at {target}"
        with _failures(label):
            if target == "processes":
                count, threads = (1, workers) if needs_card else (workers, 1)  # only one process can own the card
                label = f"{count} local worker process{'es' * (count != 1)}"
                options = {"silence_logs": logging.ERROR, "resources": {CARD_RESOURCE: 1}, **LOOPBACK}
                target = stack.enter_context(LocalCluster(n_workers=count, threads_per_worker=threads, **options))
            client = target if isinstance(target, Client) else Client(target, set_as_default=False)
            if client is not target:
                stack.callback(client.close)
            cluster = Distributed(client, label)
            cluster.check(stage)
        yield cluster


@contextmanager
def _failures(label: str) -> Iterator[None]:
    try:
        yield
    except (KilledWorker, CancelledError, OSError, RuntimeError) as error:
        raise PlatformError(f"cannot run on {label}: {error}") from None


def _trouble_with(stage: Stage) -> str | None:
    try:
        return None if stage.read("run_id").decode() == stage.run_id else "it finds another folder there"
    except HedgerowError as error:
        return str(error).rpartition(": ")[2]


class Distributed:
    def __init__(self, client: Client, label: str) -> None:
        self._client, self._label = client, label

    def __str__(self) -> str:
        return self._label

    def check(self, stage: Stage | None) -> None:
        def installed() -> str:  # defined here, so that it travels whole to a process that lacks hedgerow
            try:
                return "has hedgerow " + __import__("hedgerow").__version__
            except ImportError as error:
                return f"cannot import hedgerow ({error})"

        self._patiently(lambda: self._client.wait_for_workers(1, timeout=1))
        found = {f"the worker {address}": own for address, own in self._client.run(installed).items()}
        found["the scheduler"] = self._client.run_on_scheduler(installed)
        if odd := [f"{who} {own}" for who, own in found.items() if own != f"has hedgerow {VERSION}"]:
            raise PlatformError(f"this run has hedgerow {VERSION}, but {some_of(odd, 10)}")
        if not stage:
            return
        troubles = self._client.run(_trouble_with, stage)
        if blind := [f"{address} ({trouble})" for address, trouble in troubles.items() if trouble]:
            raise PlatformError(f"these workers cannot see the staging folder {stage.folder}: {some_of(blind, 10)}")

    def on_each_card(self, function: Callable[[Any], Any], argument: Any) -> dict[str, Any]:
        with _failures(self._label):
            found = self._client.run(function, argument, workers=workers) if (workers := self._workers(True)) else {}
        return {f"the worker {address}": own for address, own in found.items()}

    def _workers(self, with_card: bool) -> list[str]:
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        return [address for address, own in workers.items() if not with_card or own["resources"].get(CARD_RESOURCE)]

    def run(
        self,
        function: Callable[..., Any],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[Any], None],
        name: str,
        on_card: bool,
    ) -> None:
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with _failures(self._label):
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a graph with a model is large
                graph, keys = task_graph(function, shared, items, name)
                futures = self._client.get(graph, keys, sync=False, resources=CARD_SHARE if on_card else None)
                pending = {own.key: own for own in futures}
            try:
                for future in pending.values():
                    future.add_done_callback(ended.put)
                while pending:
                    future = pending.pop(self._patiently(lambda: ended.get(timeout=1), on_card).key)
                    done(self._patiently(lambda own=future: own.result(timeout=5), on_card))  # type: ignore[misc]
                    future.release()
            finally:
                with suppress(Exception):
                    self._client.cancel(list(pending.values()))

    def _patiently(self, wait: Callable[[], Any], on_card: bool = False) -> Any:
        """Workers may die and be replaced, so wait for as long as there are any, and for a while with none."""
        alive_at = time.monotonic()
        while True:
            with suppress(queue.Empty, TimeoutError):
                return wait()
            if self._client.status == "closed":
                raise PlatformError(f"lost the connection to {self._label}")
            if self._client.status == "running" and self._workers(on_card):
                alive_at = time.monotonic()
            elif time.monotonic() - alive_at > PATIENCE_SECONDS:
                raise PlatformError(
                    f"{self._label} has had no worker {'with a card ' * on_card}for {PATIENCE_SECONDS} s"
                )
