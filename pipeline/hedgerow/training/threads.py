"""The trainer's threads.

Each starts on its own share of the tasks, whose data is likely to be in its cache from the last time. Then it helps
with the others' shares, so no result may depend on who took which.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from typing import Any

import numba
import numpy as np
from dask.system import CPU_COUNT
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow.kernels.dispatch import Kernel
from hedgerow.kernels.jit import CACHE_LINE, OPTIONS, subkernel

MOST_MAPPING_THREADS = 4  # since each has working memory of its own
_one_at_a_time = threading.Lock()  # numba's plainest layer aborts the process if two threads start work at once


class _Team:
    """For each thread, how many tasks of its share are taken. Each count has a cache line to itself."""

    taken = np.zeros((1, CACHE_LINE // 8), np.int64)


@contextmanager
def training_threads(wanted: int | None) -> Iterator[int]:
    """Sets how many threads train, and gives that number."""
    with _one_at_a_time:
        _load_tbb()
        usual = numba.get_num_threads()
        available = min(usual, CPU_COUNT)  # Dask's count heeds a container's CPU quota, and numba's does not
        count = min(wanted or available, numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(count)
        alone = _Team.taken
        _Team.taken = alone.repeat(count, axis=0)
        try:
            yield count
        finally:
            _Team.taken = alone
            numba.set_num_threads(usual)


def map_on_threads(function: Callable[[Any], Any], items: Iterable[Any], wanted: int | None) -> Iterator[Any]:
    """Is `map`, for work that NumPy and Arrow do without the GIL."""
    with ThreadPoolExecutor(min(wanted or CPU_COUNT, MOST_MAPPING_THREADS)) as pool:
        yield from pool.map(function, items)


@cache
def _load_tbb() -> None:
    """Loads TBB if it is installed. numba prefers it, but does not look where pip puts it."""
    with suppress(metadata.PackageNotFoundError, OSError):
        for file in metadata.files("tbb") or ():
            if file.name == "libtbb.so.12":
                ctypes.CDLL(str(file.locate()))


def threaded(work: Callable[..., None]) -> Callable[..., None]:
    """Compiles `work(task, thread, *arguments)`, to be called as `(tasks, *arguments)` for every task below `tasks`."""
    compiled = subkernel(work)

    @subkernel
    def take_tasks(thread: int, threads: int, tasks: int, taken: np.ndarray, shared: Any) -> None:
        for turn in range(threads):
            owner = (thread + turn) % threads
            first = owner * tasks // threads
            last = (owner + 1) * tasks // threads
            task = first + claim(taken[owner], 0, 1)
            while task < last:
                compiled(task, thread, *shared[0])
                task = first + claim(taken[owner], 0, 1)

    def on_all(tasks: int, taken: np.ndarray, arguments: tuple) -> None:
        shared = _pointer_to(arguments)  # nested tuples cannot enter a parallel loop
        threads = min(len(taken), tasks)
        for owner in range(threads):
            taken[owner, 0] = 0
        for thread in numba.prange(threads):
            take_tasks(np.int64(thread), threads, tasks, taken, shared)

    parallel = Kernel(on_all, OPTIONS | {"parallel": True}, named_after=work)
    return lambda tasks, *arguments: parallel(tasks, _Team.taken, arguments)


@intrinsic
def _pointer_to(_: Any, value: Any) -> Any:
    """Gives a pointer to a copy that lasts as long as the calling function. Python keeps its arrays alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, context.get_value_as_data(builder, value, args[0]))

    return types.CPointer(value)(value), emit


@intrinsic
def claim(_: Any, counters: Any, position: Any, amount: Any) -> Any:
    """Raises `counters[position]` by `amount` atomically, and gives what it was.

    Whatever other threads wrote before their own claims can then be read.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(counters)(context, builder, args[0])
        counter = cgutils.get_item_pointer(context, builder, counters, array, [args[1]])
        return builder.atomic_rmw("add", counter, args[2], "acq_rel")

    return types.int64(counters, types.intp, types.int64), emit
