"""Starts worker processes on this machine, for `run.cluster: processes`."""

import logging
from typing import Any

import cloudpickle
import fsspec
from distributed import LocalCluster, WorkerPlugin

from hedgerow.engines.engine import WorkerNeeds
from hedgerow.errors import ConfigError

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


def start_processes(count: int, threads: int, needs: WorkerNeeds | None) -> LocalCluster:
    return LocalCluster(
        n_workers=count,
        threads_per_worker=threads,
        resources={needs.resource: 1} if needs else None,
        plugins=[_StorageSettings()],
        silence_logs=logging.ERROR,
        **LOOPBACK,
    )


class _StorageSettings(WorkerPlugin):
    """Gives a worker this process's fsspec settings, which may hold credentials.

    As an argument of the worker, they go down the pipe that starts its process, also when it is restarted. They never
    pass through the scheduler or the environment.
    """

    def __init__(self) -> None:
        try:
            self._settings = cloudpickle.dumps(fsspec.config.conf)
        except Exception:  # pickling fails in many ways
            raise ConfigError(
                "fsspec.config.conf holds an object that cannot be sent to another process; use `run.cluster: threads`"
            ) from None

    def setup(self, worker: Any) -> None:
        fsspec.config.conf.clear()
        fsspec.config.conf.update(cloudpickle.loads(self._settings))
