"""Measures the loss of scores against their labels, and its gradients, for every objective but ranking.

Rows go in *pieces* that stay in the nearest cache, through loops that are simple enough to become vector instructions.
Floats are summed by pieces and chunks of fixed sizes, so that the number of threads cannot change the sums.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.config.training_file import TrainSpec
from hedgerow.kernels.elementary import LN2_HIGH, LN2_LOW
from hedgerow.kernels.float_lanes import total
from hedgerow.kernels.jit import inline
from hedgerow.kernels.lanes import load, pointer
from hedgerow.training.dataset import Dataset
from hedgerow.training.threads import threaded

PIECE_ROWS = 256
CHUNK_VALUES = 1 << 13  # scores in one thread's task
LEAST_CHANCE = 1e-15
HALVINGS = 4  # of a piece, by multiplying its chances; the product of 2**4 least chances is still a normal float
EXP_BOUND = 700.0  # within which exp gives a normal float
ROUNDER = 1.5 * 2.0**52  # adding it rounds a float to a whole number, which lands in the lowest bits

# How scores become predictions.
AS_THEY_ARE, SIGMOID, SOFTMAX = range(3)
LINKS = {"regression": AS_THEY_ARE, "binary": SIGMOID, "multiclass": SOFTMAX}


class _Rows(NamedTuple):
    scores: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # empty if there are none
    gradients: np.ndarray  # empty if none are wanted
    link: int
    is_regression: int
    chunk_rows: int


def loss_and_gradients(
    spec: TrainSpec, data: Dataset, scores: np.ndarray, gradients: np.ndarray | None, threads: int
) -> tuple[float, np.ndarray]:
    """Gives the weighted sum of the rows' squared errors or log losses, and the gradients' sizes.

    `scores` is `(outputs, rows)`. Any `gradients`, which is `(outputs, rows, 2)`, is filled with how far each
    prediction falls short, and the curvature there. The sizes are the sums of their absolute values, `(outputs, 2)`.
    """
    outputs, row_count = scores.shape
    rows = _Rows(
        scores=scores,
        labels=data.labels,
        weights=np.zeros(0, np.float32) if data.weights is None else data.weights,
        gradients=np.zeros((0, 0, 2), np.float32) if gradients is None else gradients,
        link=AS_THEY_ARE if spec.grow == "tree" else LINKS[spec.objective],
        is_regression=int(spec.objective == "regression"),
        chunk_rows=PIECE_ROWS * max(4, CHUNK_VALUES // PIECE_ROWS // outputs),
    )
    chunks = -(-row_count // rows.chunk_rows)
    losses = np.zeros(chunks)
    sizes = np.zeros((chunks, outputs, 2))
    _measure(chunks, rows, np.empty((threads, outputs + 4, PIECE_ROWS)), losses, sizes)
    return float(losses.sum()), sizes.sum(axis=0)


@inline
def quick_exp(x: float) -> float:
    """Gives `exp(x)` to 14 digits. Scoring's is closer, but looks in a table, which vector instructions cannot do."""
    x = x if x < EXP_BOUND else EXP_BOUND
    x = x if x > -EXP_BOUND else -EXP_BOUND
    rounded = np.float64(x * (1 / LN2_HIGH) + ROUNDER)
    twos = rounded - ROUNDER
    r = x - twos * LN2_HIGH - twos * LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    # The series up to r**11, in parts that do not wait for each other.
    low = 1 + r + r2 * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800))
    power_of_two = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
    return (low + r4 * (middle + r4 * high)) * power_of_two


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(source)):
        target[row] = source[row]


@inline
def _sum(values: np.ndarray, count: int) -> float:
    """Adds up the first values of a piece, and sets the rest to 0."""
    values[count:] = 0
    sums = load(values, 0, 16)
    for first in range(16, PIECE_ROWS, 16):
        sums = sums + load(values, first, 16)
    return total(sums)


@inline
def _predict(rows: _Rows, first: int, count: int, predicted: np.ndarray, greatest: Any, sums: Any) -> None:
    """Fills `predicted`, which is `(outputs, rows of a piece)`. The last two arguments are working memory."""
    outputs = len(rows.scores)
    for output in range(outputs):
        _copy(rows.scores[output][first : first + count], predicted[output])
    if rows.link == SIGMOID:
        chances = predicted[0]
        for row in range(count):
            chances[row] = 1 / (1 + quick_exp(-chances[row]))
    elif rows.link == SOFTMAX:
        greatest[:] = -np.inf
        sums[:] = 0
        for output in range(outputs):
            for row in range(count):
                score = predicted[output, row]
                greatest[row] = score if score > greatest[row] else greatest[row]
        for output in range(outputs):
            powers = predicted[output]
            for row in range(count):
                powers[row] = quick_exp(powers[row] - greatest[row])
            for row in range(count):
                sums[row] += powers[row]
        for output in range(outputs):
            for row in range(count):
                predicted[output, row] /= sums[row]


@inline
def _loss(rows: _Rows, count: int, predicted: np.ndarray, labels: Any, weights: Any, losses: np.ndarray) -> float:
    """Gives a piece's loss. `losses` is working memory."""
    if rows.is_regression:
        for row in range(count):
            error = predicted[0, row] - labels[row]
            losses[row] = error * error * weights[row]
        return _sum(losses, count)

    chances = losses  # that were predicted for the true classes
    if len(rows.scores) == 1:
        for row in range(count):
            chances[row] = predicted[0, row] if labels[row] else 1 - predicted[0, row]
    else:
        for row in range(count):
            chances[row] = predicted[np.uint64(np.int32(labels[row])), row]
    for row in range(count):
        chances[row] = LEAST_CHANCE if chances[row] < LEAST_CHANCE else chances[row]
    if len(rows.weights) == 0:
        # Logarithms are slow, and the sum of several is that of the product.
        chances[count:] = 1
        remaining = PIECE_ROWS
        for _ in range(HALVINGS):
            remaining //= 2
            upper_half = chances[remaining:]
            for row in range(remaining):
                chances[row] *= upper_half[row]
        count = min(count, remaining)
    for row in range(count):
        losses[row] = -math.log(chances[row]) * weights[row]
    return _sum(losses, count)


@threaded
def _measure(task: int, thread: int, rows: _Rows, scratch: np.ndarray, losses: np.ndarray, sizes: np.ndarray) -> None:
    """Measures one chunk."""
    outputs, row_count = rows.scores.shape
    labels = scratch[thread, 0]
    weights = scratch[thread, 1]
    shortfalls = scratch[thread, 2]
    curvatures = scratch[thread, 3]
    predicted = scratch[thread][4:]
    # With many classes, each one's tree moves alone, but all move at once, so their steps are damped as LightGBM's are.
    damping = outputs / (outputs - 1) if outputs > 1 else 1.0
    weights[:] = 1
    for first in range(task * rows.chunk_rows, min(row_count, (task + 1) * rows.chunk_rows), PIECE_ROWS):
        count = min(PIECE_ROWS, row_count - first)
        _copy(rows.labels[first : first + count], labels)
        _copy(rows.weights[first : first + count], weights)
        _predict(rows, first, count, predicted, shortfalls, curvatures)
        losses[task] += _loss(rows, count, predicted, labels, weights, shortfalls)
        for output in range(len(rows.gradients)):
            pairs = pointer(rows.gradients[output, first].ctypes.data, np.float32)
            for row in range(count):
                prediction = predicted[output, row]
                target = np.float64(labels[row] == output) if outputs > 1 else labels[row]
                curvature = 1.0 if rows.is_regression else (damping - damping * prediction) * prediction
                shortfalls[row] = (target - prediction) * weights[row]
                curvatures[row] = curvature * weights[row]
            for row in range(count):
                pairs[2 * row] = shortfalls[row]
                pairs[2 * row + 1] = curvatures[row]
            for row in range(count):
                shortfalls[row] = abs(shortfalls[row])
            sizes[task, output, 0] += _sum(shortfalls, count)
            sizes[task, output, 1] += _sum(curvatures, count)
