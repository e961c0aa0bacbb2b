"""Runs tasks through a Dask Client, having checked that its workers can do them."""

import queue
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker, get_worker, rejoin, secede
from distributed.scheduler import NoValidWorkerError, NoWorkerError

from hedgerow.cluster.interface import task_graph
from hedgerow.cluster.processes import start_processes
from hedgerow.cluster.worker_compiles import WorkerCompiles, report_compile_seconds
from hedgerow.engines.engine import WorkerNeeds
from hedgerow.errors import HedgerowError, PlatformError, some_of
from hedgerow.publishing.staging import Stage
from hedgerow.version import BUILD

PATIENCE_SECONDS = 120  # with a cluster that can do no work
ANSWER_SECONDS = 300  # for one question to the scheduler or the workers
LAST_ANSWER_SECONDS = 2  # once the work is done, so that a frozen worker does not hold up the result
RESOURCE_SHARE = 2**-10  # so little that all of a worker's threads can use its one device
SCHEDULER_VERDICTS = KilledWorker, NoWorkerError, NoValidWorkerError  # they end a task, but no task raises them

Workers = dict[str, dict[str, Any]]  # what the scheduler knows of each worker, by its address


@contextmanager
def connected(target: Any, workers: int, stage: Stage | None, needs: WorkerNeeds | None) -> Iterator["Distributed"]:
    """`target` is a Client, `processes` or a scheduler's address. What is started here is also stopped here."""
    with ExitStack() as stack:
        stack.enter_context(_giving_up_worker_thread())
        if isinstance(target, Client):
            client = target
            label = "the current Dask client"
        else:
            label = f"the scheduler at {target}"
            if target == "processes":
                count = 1 if needs and needs.is_required else workers  # only one process can own a device
                label = "1 local worker process" if count == 1 else f"{count} local worker processes"
                with _cluster_failures(label):
                    target = stack.enter_context(start_processes(count, workers // count, needs))
            with _cluster_failures(label):
                client = Client(target, set_as_default=False)
            stack.callback(client.close)

        # An adaptive cluster starts a worker only for a task, and keeps one for as long as a result is wanted.
        with _cluster_failures(label):
            stack.callback(client.submit(abs, 0, pure=False).release)
        cluster = Distributed(client, label, stage)
        cluster.check()
        yield cluster
        cluster.note_last_compiles()


@contextmanager
def _giving_up_worker_thread() -> Iterator[None]:
    """A job that is itself a Dask task must not hold the thread that its own tasks wait for."""
    try:
        get_worker()
    except ValueError:
        in_a_task = False
    else:
        in_a_task = True
        secede()
    try:
        yield
    finally:
        if in_a_task:
            rejoin()


@contextmanager
def _cluster_failures(label: str) -> Iterator[None]:
    """Only for Dask's own calls. The same exceptions from a task or a callback are bugs."""
    try:
        yield
    except (CancelledError, OSError, RuntimeError) as error:
        reason = "timed out" if isinstance(error, TimeoutError) and not error.args else error  # as asyncio's is bare
        raise PlatformError(f"cannot run on {label}: {reason}") from None


def _on_build(build: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """A worker that joins in mid-run may be given a task before it is checked."""
    if build != BUILD:
        raise PlatformError(f"this run has hedgerow {build}, but a worker has hedgerow {BUILD}")
    return function(*arguments)


def _trouble_with(stage: Stage) -> str | None:
    try:
        return None if stage.read("run_id").decode() == stage.run_id else "it finds another folder there"
    except HedgerowError as error:
        return str(error).rpartition(": ")[2]


def _build_reporter() -> Callable[[], str]:
    """A nested function travels whole, so it runs in a process that lacks hedgerow."""

    def installed() -> str:
        try:
            package = __import__("hedgerow")
            release = package.__version__  # which imports the rest
        except ImportError as error:
            return f"cannot import hedgerow ({error})"
        return f"has hedgerow {getattr(getattr(package, 'version', None), 'BUILD', release)}"

    return installed


def _refuse_other_builds(answers: dict[str, str]) -> None:
    if odd := [f"{who} {answer}" for who, answer in answers.items() if answer != f"has hedgerow {BUILD}"]:
        raise PlatformError(f"this run has hedgerow {BUILD}, but {some_of(odd, 10)}")


def _meeting(needs: WorkerNeeds, workers: Workers) -> Workers:
    return {address: worker for address, worker in workers.items() if worker["resources"].get(needs.resource)}


def _why_stalled(workers: Workers, needs: WorkerNeeds | None) -> str | None:
    """Why waiting tasks may never start, if there is a reason."""
    able = _meeting(needs, workers) if needs else workers
    if not able:
        return f"it has no worker with a {needs.noun}" if needs else "it has no worker"
    if any(worker["metrics"].get("task_counts", {}).get("executing") for worker in able.values()):
        return None
    # A paused worker keeps the tasks that it was given, so one is enough to stall a run while the others idle.
    if paused := [address for address, worker in able.items() if worker["status"] == "paused"]:
        return f"Dask has paused {some_of(paused)} for lack of memory; raise the workers' memory limit"
    if all(worker["status"] != "running" for worker in able.values()):
        return "all of its workers are closing"
    return None


class Distributed:
    """A `Cluster` behind a Dask Client."""

    def __init__(self, client: Client, label: str, stage: Stage | None) -> None:
        self._client = client
        self._label = label
        self._stage = stage
        self._checked: set[str] = set()  # workers' addresses
        self._compiles = WorkerCompiles()

    def __str__(self) -> str:
        return self._label

    def check(self) -> None:
        """Wait for a first worker, and check the scheduler and every worker that it has by then."""
        with _cluster_failures(self._label):
            answer = self._client.run_on_scheduler(_build_reporter(), callback_timeout=ANSWER_SECONDS)
        _refuse_other_builds({"the scheduler": answer})
        for _ in self._while_there_is_hope(needs=None):
            if self._checked:
                return
            time.sleep(0.2)

    def note_last_compiles(self) -> None:
        """Ask the workers themselves, since a short run may end before their next heartbeat."""
        with suppress(PlatformError), _cluster_failures(self._label):  # the work is done, so it need not fail for this
            workers = self._workers()
            self._compiles.note(workers)  # in case one does not answer
            addresses = list(self._checked & workers.keys())
            answers = self._client.run(
                report_compile_seconds, workers=addresses, on_error="ignore", callback_timeout=LAST_ANSWER_SECONDS
            )
            self._compiles.note_readings(dict(answers.values()))

    def ask_each(self, needs: WorkerNeeds, function: Callable[[], Any]) -> dict[str, Any]:
        return self._ask(list(_meeting(needs, self._workers())), function)

    def run(
        self,
        function: Callable[..., Any],
        shared: Any,
        items: Sequence[Any],
        done: Callable[[Any], None],
        name: str,
        needs: WorkerNeeds | None = None,
    ) -> None:
        resources = {needs.resource: RESOURCE_SHARE} if needs else None
        graph, keys = task_graph(partial(_on_build, BUILD, function), shared, items, name)
        # Dask warns that a graph with a model in it is large.
        with _cluster_failures(self._label), warnings.catch_warnings(action="ignore", category=UserWarning):
            futures = self._client.get(graph, keys, sync=False, resources=resources)
        pending = {future.key: future for future in futures}
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        try:
            for future in futures:
                future.add_done_callback(ended.put)
            while pending:
                future = self._next_to_end(ended, needs)
                done(self._result_of(future, needs))
                pending.pop(future.key).release()
        finally:
            with suppress(Exception):
                self._client.cancel(list(pending.values()))

    def _next_to_end(self, ended: "queue.SimpleQueue[Future]", needs: WorkerNeeds | None) -> Future:
        waiting = self._while_there_is_hope(needs)
        while True:
            with suppress(queue.Empty):
                return ended.get(timeout=1)
            next(waiting)

    def _result_of(self, future: Future, needs: WorkerNeeds | None) -> Any:
        """It may take long: a result that is lost with its worker is computed again."""
        waiting = self._while_there_is_hope(needs)
        while True:
            with _cluster_failures(self._label):
                try:
                    return future.result(timeout=5)
                except Exception as error:
                    if future.status == "error":
                        break
                    if not isinstance(error, TimeoutError):
                        raise
            next(waiting)

        failure = future.exception()
        self._check_newcomers(self._workers())  # an unfit worker explains more than its task's error does
        if isinstance(failure, SCHEDULER_VERDICTS):
            raise PlatformError(f"cannot run on {self._label}: {failure}")
        raise failure.with_traceback(future.traceback())

    def _while_there_is_hope(self, needs: WorkerNeeds | None) -> Iterator[None]:
        """Looks at the cluster on each turn. Workers may be replaced or resume, so a stall is borne for a while."""
        working_at = time.monotonic()
        while True:
            workers = self._workers()
            self._check_newcomers(workers)
            self._compiles.note(workers)
            reason = _why_stalled(workers, needs)
            if not reason:
                working_at = time.monotonic()
            elif time.monotonic() - working_at > PATIENCE_SECONDS:
                raise PlatformError(f"{self._label} has done no work for {PATIENCE_SECONDS} s: {reason}")
            yield

    def _workers(self) -> Workers:
        """Not by `scheduler_info`, which waits for ever on a frozen scheduler and gives old news of a dead one."""
        scheduler = self._client.scheduler
        if self._client.status != "running" or scheduler is None:
            raise PlatformError(f"lost the connection to {self._label}")
        with _cluster_failures(self._label):
            return self._client.sync(scheduler.identity, n_workers=-1, callback_timeout=ANSWER_SECONDS)["workers"]

    def _check_newcomers(self, workers: Workers) -> None:
        newcomers = [
            address
            for address, worker in workers.items()
            if address not in self._checked and worker["status"] in ("running", "paused")
        ]
        _refuse_other_builds(self._ask(newcomers, _build_reporter()))
        if self._stage:
            troubles = self._ask(newcomers, _trouble_with, self._stage)
            if blind := [f"{who} ({trouble})" for who, trouble in troubles.items() if trouble]:
                raise PlatformError(f"workers cannot see the staging folder {self._stage.folder}: {some_of(blind, 10)}")
        self._compiles.first_readings.update(self._ask(newcomers, report_compile_seconds).values())
        self._checked.update(newcomers)

    def _ask(self, addresses: list[str], function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call a function on these workers. The answers are by each one's name, and omit any that has just left."""
        if not addresses:
            return {}
        with _cluster_failures(self._label):
            answers = self._client.run(
                function, *arguments, workers=addresses, on_error="return", callback_timeout=ANSWER_SECONDS
            )
        errors = {address: answer for address, answer in answers.items() if isinstance(answer, Exception)}
        if errors:
            time.sleep(1)  # for the scheduler to notice who has left
            for address in errors.keys() & self._workers().keys():
                if isinstance(errors[address], OSError):
                    raise PlatformError(f"cannot reach the worker {address}: {errors[address]}")
                raise errors[address]
        return {f"the worker {address}": answer for address, answer in answers.items() if address not in errors}
