"""Sums each node's gradients by feature and bin.

The sums are fixed-point integers, so their order cannot change them, and a parent's minus one child's is exactly the
other's. A bin's last *channel* holds the curvature, above `count_bits` that count the rows. The channels before it hold
the gradient or, for a Gini tree, each class's weight.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.kernels.jit import inline, record
from hedgerow.kernels.lanes import add_integers, load, pair, pointer, prefetch, store
from hedgerow.training.threads import threaded

BINS = 256
MOST_ROWS = 200_000_000  # beyond these, the count would leave too few bits for the curvature
LEAST_SUM = 1e-30  # near where float32 gradients end
TASK_FEATURES = 32  # whose histograms stay in the nearer caches
TASKS_A_THREAD, AHEAD = 2, 24

# Count rows `first` to `last` of the order into a slot, for some features; then subtract from any `sibling` slot.
TASK = record("first", "last", "slot", "sibling", "first_feature", "last_feature")


class Scales(NamedTuple):
    """Powers of two, by which gradients and curvatures become integers."""

    gradient: float
    curvature: float
    count_bits: int

    @classmethod
    def of(cls, sizes: Sequence[float], rows: int) -> "Scales":
        """From the sums of their sizes."""
        (gradients, curvatures), bits = np.maximum(sizes, LEAST_SUM), rows.bit_length()
        return cls(2.0 ** (61 - math.frexp(gradients)[1]), 2.0 ** (62 - bits - math.frexp(curvatures)[1]), bits)


def plan_tasks(nodes: np.ndarray, features: int, threads: int) -> np.ndarray:
    """Cuts each node's task by features, as far as needed for every thread to have some, and puts the largest first."""
    rows, fours = nodes["last"] - nodes["first"], -(-features // 4)
    shares = np.ceil(rows * (TASKS_A_THREAD * threads if threads > 1 else 1) / max(1, rows.sum()) - 0.5).astype(int)
    pieces = shares.clip(-(-features // TASK_FEATURES), fours)
    tasks, count = np.repeat(nodes, pieces), np.repeat(pieces, pieces)
    piece = np.arange(len(tasks)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    edges = np.array([piece, piece + 1]) * fours // count * 4
    tasks["first_feature"], tasks["last_feature"] = np.minimum(edges, features)
    return tasks[np.argsort((tasks["first"] - tasks["last"]) / count, kind="stable")]


@inline
def _fixed_point(gradients: np.ndarray, row: int, scales: Scales) -> tuple[Any, Any]:
    """Any curvature counts for something, or a leaf could have a gradient and nothing to divide it by."""
    curvature = gradients[row, 1]
    rounded = max(np.int64(curvature * scales.curvature + 0.5), np.int64(curvature > 0))
    return np.int64(gradients[row, 0] * scales.gradient), rounded << scales.count_bits | 1


@inline
def _add(sums: Any, feature: int, own_bin: int, both: Any) -> None:
    cell = 2 * (feature * BINS + own_bin)
    store(sums, cell, add_integers(load(sums, cell, 2), both))


@inline
def _add_rows(task: Any, bins: np.ndarray, order: np.ndarray, gradients: np.ndarray, scales: Scales, sums: Any) -> None:
    start, width = bins.ctypes.data + task.first_feature, bins.strides[0]
    features, last = task.last_feature - task.first_feature, task.last
    for at in range(task.first, last):
        row, later = order[np.uint64(at)], order[np.uint64(min(at + AHEAD, last - 1))]
        prefetch(start + later * width)
        prefetch(gradients.ctypes.data + later * 8)
        gradient, curvature = _fixed_point(gradients, row, scales)
        both, own = pair(gradient, curvature), start + row * width
        for first in range(0, features - 3, 4):
            four = pointer(own + first, np.uint32)[0]
            for byte in range(4):
                _add(sums, first + byte, four >> 8 * byte & 255, both)
        for feature in range(features & -4, features):
            _add(sums, feature, pointer(own, np.uint8)[feature], both)


@inline
def _add_classes(
    task: Any, bins: np.ndarray, order: np.ndarray, gradients: np.ndarray, scales: Scales, sums: np.ndarray
) -> None:
    """A Gini tree's rows have their class in place of a gradient."""
    for row in order[task.first : task.last]:
        label, curvature = np.int64(gradients[row, 0]), _fixed_point(gradients, row, scales)[1]
        for feature in range(task.first_feature, task.last_feature):
            sums[feature, bins[row, feature], label] += curvature >> scales.count_bits
            sums[feature, bins[row, feature], -1] += curvature


@threaded
def count(
    number: int,
    thread: int,
    tasks: np.ndarray,
    bins: np.ndarray,
    first_feature: int,
    order: np.ndarray,
    gradients: np.ndarray,
    scales: Scales,
    pool: np.ndarray,
) -> None:
    """`pool` is `(slots, features, bins, channels)`, for the features from `first_feature` on."""
    task, columns = tasks[number], bins[:, first_feature:]
    size = (task.last_feature - task.first_feature) * BINS * pool.shape[3]
    own = pointer(pool[task.slot, task.first_feature].ctypes.data, np.int64)
    for at in range(size):
        own[at] = 0
    if pool.shape[3] == 2:
        _add_rows(task, columns, order, gradients, scales, own)
    else:
        _add_classes(task, columns, order, gradients, scales, pool[task.slot])
    if task.sibling >= 0:
        parent = pointer(pool[task.sibling, task.first_feature].ctypes.data, np.int64)
        for at in range(size):
            parent[at] -= own[at]
