"""Lets the process that runs a job know how long its Dask workers have spent compiling."""

from typing import Any

from hedgerow.kernels.compile_time import COMPILE_CLOCK

METRIC = "hedgerow_compile_seconds"


def report_compile_seconds(dask_worker: Any) -> tuple[str, float]:
    """On a worker: add its compile clock to every heartbeat. Return the worker's address and the clock's reading."""
    dask_worker.metrics[METRIC] = lambda worker: COMPILE_CLOCK.seconds()
    return dask_worker.address, COMPILE_CLOCK.seconds()


class WorkerCompiles:
    """Workers compile side by side, so a run waits about as long as the one that takes longest."""

    def __init__(self) -> None:
        self._our_first_reading = COMPILE_CLOCK.seconds_with_workers()
        self.first_readings: dict[str, float] = {}  # of the workers' clocks, by address

    def note(self, workers: dict[str, dict[str, Any]]) -> None:
        """Take in what the scheduler knows of each worker."""
        self.note_readings({address: worker["metrics"].get(METRIC, 0) for address, worker in workers.items()})

    def note_readings(self, readings: dict[str, float]) -> None:
        """Take in what the workers' clocks show, by address."""
        for address in readings.keys() & self.first_readings.keys():
            seconds = readings[address] - self.first_readings[address]
            COMPILE_CLOCK.catch_up(self._our_first_reading + seconds)
