"""Says when kernels are being compiled, and keeps that time apart from the time that work takes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class CompileClock:
    """A clock that runs only while kernels are being compiled, or awaited from another process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compilers = 0
        self._past_seconds = 0.0
        self._started = 0.0
        # Each is called with True when the clock starts, and with False when it stops.
        self.listeners: list[Callable[[bool], None]] = []

    def seconds(self) -> float:
        with self._lock:
            return self._past_seconds + (time.perf_counter() - self._started if self._compilers else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run during the block. Where blocks overlap, the time counts once."""
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            now = time.perf_counter()
            was_running = self._compilers > 0
            if was_running:
                self._past_seconds += now - self._started
            self._started = now
            self._compilers += change
            is_running = self._compilers > 0
        if is_running != was_running:
            for listener in list(self.listeners):
                listener(is_running)


COMPILE_CLOCK = CompileClock()  # of this process
