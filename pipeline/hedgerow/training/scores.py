"""Keeps each row's score as trees are added, and measures the loss and its gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.config.training_file import TrainSpec
from hedgerow.errors import DataError
from hedgerow.training import objectives
from hedgerow.training.dataset import Dataset
from hedgerow.training.gradients import loss_and_gradients
from hedgerow.training.grown_tree import GrownTree, child_for
from hedgerow.training.lists import Lists
from hedgerow.training.pages import has_pages
from hedgerow.training.threads import threaded

CHUNK_ROWS = 1 << 14  # in one thread's task
WALKS = 512  # rows that go down a tree together


class Measurement(NamedTuple):
    """How far the scores are from the labels."""

    mean_loss: float
    sizes: np.ndarray  # (outputs, 2): the sums of the absolute gradients and of the curvatures, if any were asked for


class ScoredRows:
    """A dataset, and the model's `scores` for it so far, which are `(outputs, rows)`. `role` names it in errors."""

    def __init__(self, spec: TrainSpec, data: Dataset, role: str, outputs: int, threads: int) -> None:
        self.data = data
        self.scores = np.zeros((outputs, len(data.labels)))
        self.weight = len(data.labels) if data.weights is None else data.weights.sum(dtype=np.float64)
        if not self.weight:
            raise DataError(f"the weight '{spec.input.weight}' is 0 in every row of {role}")
        self.lists = Lists(spec, data, role) if spec.objective == "ranking" else None
        self._spec = spec
        self._threads = threads
        self._chunks = -(-len(data.labels) // CHUNK_ROWS)

    def label_means(self, classes: int) -> np.ndarray:
        """Gives each class's share of the weight or, without classes, the weighted mean label."""
        sums = []
        for first in range(0, len(self.data.labels), CHUNK_ROWS):  # so as to need little memory
            rows = slice(first, first + CHUNK_ROWS)
            weights = None if self.data.weights is None else self.data.weights[rows]
            sums.append(objectives.label_sums(classes, self.data.labels[rows], weights))
        return np.sum(sums, axis=0) / self.weight

    def add(self, trees: Sequence[GrownTree]) -> None:
        """Adds one tree to each output's scores."""
        depth = self._spec.depth
        scratch = np.empty((self._threads, WALKS), np.uint32)
        homes = self.data.homes if has_pages(self.data.homes) else None  # the walk is quicker without them
        for tree, scores in zip(trees, self.scores, strict=True):
            values = np.ascontiguousarray(tree.value[:, 0])
            _add_tree(self._chunks, self.data.bins, homes, tree.splits, values, depth, scratch, scores)

    def measure(self, gradients: np.ndarray | None = None) -> Measurement:
        """Measures the loss. If `gradients` is given, which is `(outputs, rows, 2)`, it also fills that in."""
        if self.lists:
            out = None if gradients is None else gradients[0]
            loss, sums = self.lists.measure(self.scores[0], out, self._threads)
            return Measurement(loss, sums[None])
        loss, sizes = loss_and_gradients(self._spec, self.data, self.scores, gradients, self._threads)
        return Measurement(float(loss / self.weight), sizes)


@threaded
def _add_tree(
    task: int,
    thread: int,
    bins: np.ndarray,
    homes: np.ndarray | None,
    splits: np.ndarray,
    values: np.ndarray,
    depth: int,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Adds to the scores of one chunk of rows the leaves that they reach.

    Many rows take each step together, so that none waits for its last.
    """
    for first in range(task * CHUNK_ROWS, min(len(bins), (task + 1) * CHUNK_ROWS), WALKS):
        reached = scratch[thread, : len(bins) - first]
        reached[:] = 0
        for _ in range(depth):
            for row in range(len(reached)):
                reached[row] = child_for(bins, homes, first + row, splits[reached[row]])
        for row in range(len(reached)):
            scores[first + row] += values[reached[row]]
