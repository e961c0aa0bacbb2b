"""Fits a model to binned rows: round after round of boosting, or a single tree."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from hedgerow.cluster.progress import Progress
from hedgerow.config.training_file import TrainSpec
from hedgerow.errors import DataError
from hedgerow.training import objectives, row_order
from hedgerow.training.dataset import Dataset
from hedgerow.training.feature_bins import Quantised
from hedgerow.training.grower import Grower, Grown
from hedgerow.training.histograms import Scales
from hedgerow.training.threads import training_threads

CHUNK_VALUES = 1 << 15  # sums of floats go by chunks of a fixed size, so that the number of threads cannot change them

Result = TypeVar("Result")


class Fitted(NamedTuple):
    rounds: list[list[Grown]]  # a tree for each output
    loss: list[float]  # after each round
    validation_loss: list[float]


class _Scored:
    """A dataset, and the model's scores for it so far."""

    def __init__(self, data: Dataset, threads: int, pool: ThreadPoolExecutor, outputs: int) -> None:
        self.data, self._threads, self._pool = data, threads, pool
        self.scores = np.zeros((outputs, len(data.labels)))
        self._step = max(1024, CHUNK_VALUES // outputs)
        self.weight = len(data.labels) if data.weights is None else data.weights.sum(dtype=np.float64)

    def by_chunk(self, function: Callable[[slice, np.ndarray, np.ndarray | None], Result]) -> list[Result]:
        def call(first: int) -> Result:
            rows, (_, labels, weights) = slice(first, first + self._step), self.data
            return function(rows, labels[rows], None if weights is None else weights[rows])

        return list(self._pool.map(call, range(0, len(self.data.labels), self._step)))

    def add(self, trees: Sequence[Grown], depth: int) -> None:
        reached = np.empty((self._threads, row_order.WALKS), np.uint32)
        for tree, scores in zip(trees, self.scores, strict=True):
            walk = tree.feature, tree.goes_right, tree.left, np.ascontiguousarray(tree.value[:, 0])
            row_order.add_tree(-(-len(scores) // row_order.CHUNK_ROWS), self.data.bins, walk, depth, reached, scores)

    def measure(self, spec: TrainSpec, gradients: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """The mean loss. It also fills in any gradients, and gives the sums of their sizes."""

        def chunk(rows: slice, labels: np.ndarray, weights: np.ndarray | None) -> tuple[float, np.ndarray]:
            scores, sizes = self.scores[:, rows], np.zeros(0)
            predicted = scores if spec.grow == "tree" else objectives.predictions(spec.objective, scores)
            if gradients is not None:
                sizes = objectives.fill_gradients(spec.objective, predicted, labels, weights, gradients[:, rows])
            return objectives.total_loss(spec.objective, predicted, labels, weights), sizes

        losses, sizes = zip(*self.by_chunk(chunk), strict=True)
        return float(sum(losses) / self.weight), np.sum(sizes, axis=0)


def fit(
    spec: TrainSpec, features: Sequence[Quantised], data: Dataset, held_out: Dataset | None, progress: Progress
) -> Fitted:
    classes = _count_classes(spec, data, held_out)
    with training_threads(spec.run.workers) as threads, ThreadPoolExecutor(threads) as pool:
        outputs = classes if spec.objective == "multiclass" else 1
        sets = [_Scored(own, threads, pool, outputs) for own in (data, held_out) if own]
        if not all(own.weight for own in sets):
            raise DataError(f"the weight '{spec.input.weight}' is 0 in every row of the input or of the validation")
        grower = Grower(data.bins, features, spec, classes if spec.grow == "tree" else 0, threads)
        means = np.sum(sets[0].by_chunk(lambda _, *own: objectives.label_sums(classes, *own)), axis=0) / sets[0].weight
        if classes and not means.all():
            raise DataError(
                f"the label '{spec.input.label}' has no row of class {means.argmin()}"
                f"{' with any weight' * bool(spec.input.weight)}; "
                "it needs at least two classes, numbered from 0 without gaps"
            )
        return (_single_tree if spec.grow == "tree" else _boost)(spec, grower, means, sets, progress)


def _count_classes(spec: TrainSpec, data: Dataset, held_out: Dataset | None) -> int:
    if spec.objective == "regression":
        return 0
    classes = max(2, int(data.labels.max()) + 1)
    if held_out and held_out.labels.max() >= classes:
        raise DataError(
            f"the validation has class {held_out.labels.max()} of '{spec.input.label}', which the input lacks"
        )
    return classes


def _boost(spec: TrainSpec, grower: Grower, means: np.ndarray, sets: list[_Scored], progress: Progress) -> Fitted:
    (training, *held_out), start, fitted = sets, objectives.starting_scores(spec.objective, means), Fitted([], [], [])
    for own in sets:
        own.scores[:] = start[:, None]
    gradients = np.empty((*training.scores.shape, 2), np.float32)
    sizes, best = training.measure(spec, gradients)[1], 0
    progress("training", 0, spec.trees)
    for done in range(1, spec.trees + 1):
        trees = [grower.grow(own, Scales.of(size, len(own))) for own, size in zip(gradients, sizes, strict=True)]
        fitted.rounds.append([tree._replace(value=tree.value * spec.learning_rate) for tree in trees])
        for own in sets:
            own.add(fitted.rounds[-1], spec.depth)
        loss, sizes = training.measure(spec, gradients)
        fitted.loss.append(loss)
        fitted.validation_loss.extend(own.measure(spec)[0] for own in held_out)
        progress(_describe(fitted), done, spec.trees)
        if not held_out or not best or fitted.validation_loss[-1] < fitted.validation_loss[best - 1]:
            best = done
        elif spec.validation and done - best >= spec.validation.patience:
            break
    # LightGBM's format has no starting score, so the first trees carry it.
    first = [tree._replace(value=tree.value + own) for tree, own in zip(fitted.rounds[0], start, strict=True)]
    return fitted._replace(rounds=[first, *fitted.rounds[1:best]])


def _single_tree(spec: TrainSpec, grower: Grower, means: np.ndarray, sets: list[_Scored], progress: Progress) -> Fitted:
    """A Gini tree is stored once for each output, with that class's fractions as its leaves."""
    progress("training", 0, 1)
    (_, labels, weights), gradients = sets[0].data, np.empty((1, len(sets[0].data.labels), 2), np.float32)
    if spec.objective == "regression":
        sets[0].scores[:] = means
        tree = grower.grow(gradients[0], Scales.of(sets[0].measure(spec, gradients)[1][0], len(labels)))
        trees, sets[0].scores[:] = [tree._replace(value=tree.value + means)], 0
    else:
        gradients[0, :, 0], gradients[0, :, 1] = labels, 1 if weights is None else weights
        scales = Scales.of((1, sets[0].weight), len(labels))
        tree = grower.grow(gradients[0], scales._replace(gradient=scales.curvature))
        trees = [tree._replace(value=own[:, None]) for own in tree.value.T[-len(sets[0].scores) :]]
    for own in sets:
        own.add(trees, spec.depth)
    losses = [own.measure(spec)[0] for own in sets]
    progress(_describe(fitted := Fitted([trees], losses[:1], losses[1:])), 1, 1)
    return fitted


def _describe(fitted: Fitted) -> str:
    return f"training, loss {fitted.loss[-1]:.5g}" + "".join(
        f", validation {own:.5g}" for own in fitted.validation_loss[-1:]
    )
