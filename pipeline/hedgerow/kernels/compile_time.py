"""Says that kernels are being compiled, and keeps that time apart from the time that work takes."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

NOTICE = "compiling kernels, which takes some seconds; they are kept, and `hedgerow warm` makes them ahead of time"

compile_log = logging.getLogger("hedgerow.compile")


class CompileClock:
    """A clock that runs only while kernels are being compiled, or awaited from another process.

    It logs a notice when it first runs. Any thread may read it, and numba lets only one compile at a time.
    """

    def __init__(self) -> None:
        # The seconds so far, and when the clock was started if it is running. As a pair, they are read in one step.
        self._state: tuple[float, float | None] = (0, None)
        self._waited_for_workers = 0.0
        self._has_run = False

    def seconds(self) -> float:
        """How long this process has spent compiling."""
        past, started = self._state
        return past if started is None else past + time.perf_counter() - started

    def seconds_with_workers(self) -> float:
        """How long this process has spent compiling, or waiting for its cluster's workers to."""
        return self.seconds() + self._waited_for_workers

    def catch_up(self, reading: float) -> None:
        """Move `seconds_with_workers` on to this reading, if it is behind, since workers have been compiling."""
        behind = reading - self.seconds_with_workers()
        if behind > 0.001:  # and not by rounding
            self._give_notice()
            self._waited_for_workers += behind

    @contextmanager
    def running(self) -> Iterator[None]:
        past, started = self._state
        if started is not None:  # one kernel calls another
            yield
            return
        self._give_notice()
        self._state = past, time.perf_counter()
        try:
            yield
        finally:
            self._state = self.seconds(), None

    def _give_notice(self) -> None:
        if not self._has_run:
            self._has_run = True
            compile_log.info(NOTICE)


COMPILE_CLOCK = CompileClock()
