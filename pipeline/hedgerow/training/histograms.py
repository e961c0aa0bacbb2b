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
TASKS_A_THREAD = 2
PREFETCH_ROWS = 24  # how far ahead

# Count rows `first` to `last` of the order into a slot, for some features; then subtract from any `sibling` slot.
TASK = record("first", "last", "slot", "sibling", "first_feature", "last_feature")
NO_SIBLING = -1


class Scales(NamedTuple):
    """Powers of two, by which gradients and curvatures become integers."""

    gradient: float
    curvature: float
    count_bits: int

    @classmethod
    def of(cls, sizes: Sequence[float], rows: int) -> "Scales":
        """Chooses scales at which no sum overflows. `sizes` has the sums of the absolute gradients and curvatures."""
        gradient_sum, curvature_sum = np.maximum(sizes, LEAST_SUM)
        count_bits = rows.bit_length()
        return cls(
            gradient=2.0 ** (61 - math.frexp(gradient_sum)[1]),
            curvature=2.0 ** (62 - count_bits - math.frexp(curvature_sum)[1]),
            count_bits=count_bits,
        )

    def rows_in(self, sums: np.ndarray) -> np.ndarray:
        """Unpacks the counts of rows from `(nodes, channels)` sums."""
        return sums[:, -1] & ((1 << self.count_bits) - 1)

    def weight_in(self, sums: np.ndarray) -> np.ndarray:
        """Unpacks the curvatures, still scaled, from `(nodes, channels)` sums."""
        return sums[:, -1] >> self.count_bits


def plan_tasks(nodes: np.ndarray, features: int, threads: int) -> np.ndarray:
    """Cuts each node's task by features, as far as needed for every thread to have some, and puts the largest first."""
    rows = nodes["last"] - nodes["first"]
    tasks_wanted = TASKS_A_THREAD * threads if threads > 1 else 1
    shares = np.ceil(rows * tasks_wanted / max(1, rows.sum()) - 0.5).astype(int)
    fours = -(-features // 4)  # the kernel reads four features at once, so cuts fall between fours
    fewest_pieces = -(-features // TASK_FEATURES)
    pieces = shares.clip(fewest_pieces, fours)

    # Each task is piece number `piece` out of its node's `piece_count`.
    tasks = np.repeat(nodes, pieces)
    piece_count = np.repeat(pieces, pieces)
    piece = np.arange(len(tasks)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    tasks["first_feature"] = piece * fours // piece_count * 4
    tasks["last_feature"] = np.minimum((piece + 1) * fours // piece_count * 4, features)
    work = (tasks["last"] - tasks["first"]) / piece_count
    return tasks[np.argsort(-work, kind="stable")]


@inline
def _fixed_point(gradients: np.ndarray, row: int, scales: Scales) -> tuple[Any, Any]:
    """Gives a row's two channels: its gradient, and its curvature above a count of one."""
    curvature = gradients[row, 1]
    # Any curvature counts for something, or a leaf could have a gradient and nothing to divide it by.
    rounded = max(np.int64(curvature * scales.curvature + 0.5), np.int64(curvature > 0))
    return np.int64(gradients[row, 0] * scales.gradient), rounded << scales.count_bits | 1


@inline
def _add_to_bin(sums: Any, feature: int, bin_number: int, channels: Any) -> None:
    offset = 2 * (feature * BINS + bin_number)
    store(sums, offset, add_integers(load(sums, offset, 2), channels))


@inline
def _add_rows(task: Any, bins: np.ndarray, order: np.ndarray, gradients: np.ndarray, scales: Scales, sums: Any) -> None:
    """Adds a task's rows to histograms of two channels. `sums` points to that of the task's first feature."""
    start = bins.ctypes.data + task.first_feature
    row_bytes = bins.strides[0]
    features = task.last_feature - task.first_feature
    last = task.last
    for position in range(task.first, last):
        row = order[np.uint64(position)]
        later_row = order[np.uint64(min(position + PREFETCH_ROWS, last - 1))]
        prefetch(start + later_row * row_bytes)
        prefetch(gradients.ctypes.data + later_row * 8)
        gradient, curvature = _fixed_point(gradients, row, scales)
        channels = pair(gradient, curvature)
        row_address = start + row * row_bytes
        for first in range(0, features - 3, 4):
            four_bins = pointer(row_address + first, np.uint32)[0]
            for byte in range(4):
                _add_to_bin(sums, first + byte, four_bins >> 8 * byte & 255, channels)
        for feature in range(features & -4, features):  # those left over after the last four
            _add_to_bin(sums, feature, pointer(row_address, np.uint8)[feature], channels)


@inline
def _add_classes(
    task: Any, bins: np.ndarray, order: np.ndarray, gradients: np.ndarray, scales: Scales, sums: np.ndarray
) -> None:
    """Adds a task's rows to a Gini tree's `(features, bins, channels)`. Rows have a class in place of a gradient."""
    for row in order[task.first : task.last]:
        label = np.int64(gradients[row, 0])
        curvature = _fixed_point(gradients, row, scales)[1]
        for feature in range(task.first_feature, task.last_feature):
            sums[feature, bins[row, feature], label] += curvature >> scales.count_bits
            sums[feature, bins[row, feature], -1] += curvature


@threaded
def count(
    task_number: int,
    thread: int,
    tasks: np.ndarray,
    bins: np.ndarray,
    first_feature: int,
    order: np.ndarray,
    gradients: np.ndarray,
    scales: Scales,
    pool: np.ndarray,
) -> None:
    """Does one `TASK`. `pool` is `(slots, features, bins, channels)`, for the features from `first_feature` on."""
    task = tasks[task_number]
    columns = bins[:, first_feature:]
    size = (task.last_feature - task.first_feature) * BINS * pool.shape[3]
    sums = pointer(pool[task.slot, task.first_feature].ctypes.data, np.int64)
    for offset in range(size):
        sums[offset] = 0
    if pool.shape[3] == 2:
        _add_rows(task, columns, order, gradients, scales, sums)
    else:
        _add_classes(task, columns, order, gradients, scales, pool[task.slot])
    if task.sibling >= 0:
        parent_sums = pointer(pool[task.sibling, task.first_feature].ctypes.data, np.int64)
        for offset in range(size):
            parent_sums[offset] -= sums[offset]
