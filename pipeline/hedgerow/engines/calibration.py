"""Picks engines and block sizes by timing the job's own models on its own rows, and remembers the answers."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from hedgerow.engines.engine import Blocks
from hedgerow.engines.registry import unit_of_rows
from hedgerow.forests.trees import Trees
from hedgerow.kernels import cpu
from hedgerow.kernels.cache import recall, remember

REPEATS = 3

Option = TypeVar("Option")

_one_at_a_time = threading.Lock()  # also keeps the process's other scoring threads from disturbing the timing
_chosen: dict[str, str] = {}


class Calibration(NamedTuple):
    """The engine and block sizes that some models ran with on one kind of hardware, as the report gives them."""

    models: tuple[str, ...]
    engine: str
    blocks: Blocks
    how: str  # the choice was made: measured, remembered, pinned...
    hardware: str
    card: str = ""  # why a device that the job names is not the one scoring

    def __str__(self) -> str:
        rows = f"{self.blocks.tile_rows} rows a {unit_of_rows(self.engine)}"
        sizes = f"{rows}, {self.blocks.range_trees} trees a range"
        remark = f"; {self.card}" if self.card else ""
        return f"{self.engine} for {', '.join(self.models)}: {sizes} ({self.how}) on {self.hardware}{remark}"


def shape_of(trees: Trees) -> list[float]:
    """The trees' sizes, rounded so that last night's calibration serves tonight's retrained model."""
    member_count = len(trees.splits.members)
    sizes = len(trees), trees.node_count, len(trees.used_features()), trees.leaves.shape[1], member_count
    return np.round(2 * np.log2(np.add(sizes, 1))).tolist()


def fastest(
    shape: object,
    options: Sequence[Option],
    prepare: Callable[[Option], Callable[[], object]],
    seconds: float,
    clock: Callable[[], float] | None = None,
) -> tuple[Option, str]:
    """The option whose prepared call is fastest, and how that is known. Work of one `shape` shares the answer.

    The clock is this thread's CPU time, unless another is given.
    """
    key = repr((cpu.describe(), shape))
    by_text = {str(option): option for option in options}
    with _one_at_a_time:
        known = _chosen.get(key) or (recall(key) or b"").decode()
        if known in by_text:
            return by_text[known], "remembered"
        calls = {text: prepare(option) for text, option in by_text.items()}
        started = time.perf_counter()
        _chosen[key] = _race(calls, started + seconds, clock or time.thread_time)
        remember(key, _chosen[key].encode())
        return by_text[_chosen[key]], f"measured in {time.perf_counter() - started:.2f} s"


def _race(calls: dict[str, Callable[[], object]], deadline: float, clock: Callable[[], float]) -> str:
    """Takes the calls in turn, so that a passing disturbance does not fall on one alone."""
    times: dict[str, float] = {}
    longest = 0.0
    for text in list(calls) * REPEATS:
        if len(times) > 1 and time.perf_counter() + longest > deadline:
            break
        started = clock()
        calls[text]()
        taken = clock() - started
        times[text] = min(taken, times.get(text, taken))
        longest = max(taken, longest)
    return min(times, key=times.__getitem__)
