"""Picks block sizes by timing the job's own models on its own rows, and remembers the answer."""

import hashlib
import json
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hedgerow.engines import cpu
from hedgerow.engines.engine import Blocks
from hedgerow.engines.jit import cache_folder

SECONDS = 0.6
REPEATS = 3

_one_at_a_time = threading.Lock()  # also keeps the process's other scoring threads from disturbing the timing
_chosen: dict[Path, Blocks] = {}


class Calibration(NamedTuple):
    engine: str
    blocks: Blocks
    how: str
    cpu: str

    def __str__(self) -> str:
        sizes = f"{self.blocks.tile_rows} rows a tile, {self.blocks.range_trees} trees a range"
        return f"{self.engine}, {sizes} ({self.how}) on {self.cpu}"


def calibrate(shape: object, candidates: Sequence[Blocks], run: Callable[[Blocks], object]) -> tuple[Blocks, str]:
    """The candidate on which `run` is fastest, and how that is known. Models of one `shape` share the answer."""
    name = hashlib.sha256(repr((cpu.describe(), shape)).encode()).hexdigest()[:24]
    path = cache_folder() / f"blocks-{name}.json"
    with _one_at_a_time:
        known = _chosen.get(path) or _recall(path)
        if known and known in candidates:
            return known, "remembered"
        started = time.perf_counter()
        _chosen[path] = _fastest(candidates, run)
        _remember(path, _chosen[path])
        return _chosen[path], f"measured in {time.perf_counter() - started:.2f} s"


def _fastest(candidates: Sequence[Blocks], run: Callable[[Blocks], object]) -> Blocks:
    """Takes the candidates in turn, so that a passing disturbance does not fall on one alone."""
    times: dict[Blocks, float] = {}
    deadline, longest = time.perf_counter() + SECONDS, 0.0
    for blocks in list(candidates) * REPEATS:
        if times and time.perf_counter() + longest > deadline:
            break
        started = time.thread_time()
        run(blocks)
        taken = time.thread_time() - started
        times[blocks], longest = min(taken, times.get(blocks, taken)), max(taken, longest)
    return min(times, key=times.__getitem__)


def _recall(path: Path) -> Blocks | None:
    with suppress(OSError, ValueError, TypeError):
        return Blocks(*map(int, json.loads(path.read_bytes())))
    return None


def _remember(path: Path, blocks: Blocks) -> None:
    with suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_text(json.dumps(blocks))
        draft.replace(path)
