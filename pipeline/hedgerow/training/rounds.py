"""Fits a model to binned rows: round after round of boosting, or a single tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.cluster.progress import Progress
from hedgerow.config.training_file import TrainSpec
from hedgerow.engines.alveo.ownership import CardChoice
from hedgerow.errors import DataError
from hedgerow.training import objectives
from hedgerow.training.baseline import check_beats_constant
from hedgerow.training.card_counter import CardCounter
from hedgerow.training.cpu_counter import CpuCounter
from hedgerow.training.dataset import Dataset
from hedgerow.training.feature_bins import FeatureBins, without_pages
from hedgerow.training.grower import Grower
from hedgerow.training.grown_tree import GrownTree
from hedgerow.training.histograms import Counter, Scales
from hedgerow.training.scores import ScoredRows
from hedgerow.training.threads import training_threads


class Fitted(NamedTuple):
    """A model's trees, and the losses on the way to it."""

    rounds: list[list[GrownTree]]  # each has a tree for each output
    loss: list[float]  # after each round
    validation_loss: list[float]


def fit(
    spec: TrainSpec,
    features: Sequence[FeatureBins],
    data: Dataset,
    held_out: Dataset | None,
    progress: Progress,
    card: CardChoice | None,
) -> Fitted:
    """Grows the trees that `spec` asks for on `data`.

    Any `held_out` rows say when boosting should stop, and whether the model is worth keeping.
    """
    classes = _count_classes(spec, data, held_out)
    outputs = classes if spec.objective == "multiclass" else 1
    with training_threads(spec.run.workers) as threads:
        training = ScoredRows(spec, data, "the input", outputs, threads)
        validation = ScoredRows(spec, held_out, "the validation", outputs, threads) if held_out else None
        means = training.label_means(classes)
        if classes and not means.all():
            with_weight = " with any weight" if spec.input.weight else ""
            raise DataError(
                f"the label '{spec.input.label}' has no row of class {means.argmin()}{with_weight}; "
                "it needs at least two classes, numbered from 0 without gaps"
            )
        gini_classes = classes if spec.grow == "tree" else 0
        counter = _make_counter(data, features, gini_classes, threads, card)
        grower = Grower(data, features, spec, gini_classes, threads, counter)
        grow = _single_tree if spec.grow == "tree" else _boost
        fitted = grow(spec, grower, means, training, validation, progress)
    if validation:
        check_beats_constant(spec, data, validation, fitted.validation_loss[len(fitted.rounds) - 1])
    return fitted


def _make_counter(
    data: Dataset, features: Sequence[FeatureBins], gini_classes: int, threads: int, card: CardChoice | None
) -> Counter:
    on_cpu = CpuCounter(data.bins, threads, data.homes)
    if not card:
        return on_cpu
    return CardCounter(data.bins[:, : len(without_pages(features))], gini_classes, card, for_pages=on_cpu)


def _count_classes(spec: TrainSpec, data: Dataset, held_out: Dataset | None) -> int:
    """Gives the number of classes, which for regression and ranking is 0."""
    if spec.objective in ("regression", "ranking"):
        return 0
    classes = max(2, int(data.labels.max()) + 1)
    if held_out and held_out.labels.max() >= classes:
        raise DataError(
            f"the validation has class {held_out.labels.max()} of '{spec.input.label}', which the input lacks"
        )
    return classes


def _boost(
    spec: TrainSpec,
    grower: Grower,
    means: np.ndarray,
    training: ScoredRows,
    validation: ScoredRows | None,
    progress: Progress,
) -> Fitted:
    """Adds rounds until there are enough or the validation loss stops falling, and keeps those up to the best."""
    starts = objectives.starting_scores(spec.objective, means)
    training.scores[:] = starts[:, None]
    if validation:
        validation.scores[:] = starts[:, None]
    gradients = np.empty((*training.scores.shape, 2), np.float32)
    measured = training.measure(gradients)
    fitted = Fitted([], [], [])
    best_round = 0  # counted from 1
    progress("training", 0, spec.trees)
    for done in range(1, spec.trees + 1):
        trees = []
        for output, sizes in enumerate(measured.sizes):
            scales = Scales.of(sizes, gradients.shape[1]).coarsened(sizes, gradients[output])
            tree = grower.grow(gradients[output], scales)
            tree = tree._replace(value=tree.value * spec.learning_rate)
            grower.add_leaves(tree, training.scores[output])
            trees.append(tree)
        fitted.rounds.append(trees)

        measured = training.measure(gradients)
        fitted.loss.append(measured.mean_loss)
        if validation:
            validation.add(trees)
            fitted.validation_loss.append(validation.measure().mean_loss)
        progress(_describe(fitted), done, spec.trees)

        if not validation or done == 1 or fitted.validation_loss[-1] < fitted.validation_loss[best_round - 1]:
            best_round = done
        elif spec.validation and done - best_round >= spec.validation.patience:
            break
    # LightGBM's format has no starting score, so the first trees carry it.
    first = [tree._replace(value=tree.value + start) for tree, start in zip(fitted.rounds[0], starts, strict=True)]
    return fitted._replace(rounds=[first, *fitted.rounds[1:best_round]])


def _single_tree(
    spec: TrainSpec,
    grower: Grower,
    means: np.ndarray,
    training: ScoredRows,
    validation: ScoredRows | None,
    progress: Progress,
) -> Fitted:
    """Fits one tree, whose leaves are the predictions themselves."""
    progress("training", 0, 1)
    if spec.objective == "regression":
        trees = [_regression_tree(grower, means, training)]
    else:
        trees = _gini_trees(grower, training)
    training.add(trees)
    fitted = Fitted([trees], [training.measure().mean_loss], [])
    if validation:
        validation.add(trees)
        fitted.validation_loss.append(validation.measure().mean_loss)
    progress(_describe(fitted), 1, 1)
    return fitted


def _regression_tree(grower: Grower, mean: np.ndarray, training: ScoredRows) -> GrownTree:
    """Grows a tree on how far each label is from the mean, and then adds the mean back."""
    rows = len(training.data.labels)
    gradients = np.empty((1, rows, 2), np.float32)
    training.scores[:] = mean
    sizes = training.measure(gradients).sizes
    training.scores[:] = 0
    tree = grower.grow(gradients[0], Scales.of(sizes[0], rows))
    return tree._replace(value=tree.value + mean)


def _gini_trees(grower: Grower, training: ScoredRows) -> list[GrownTree]:
    """Grows one Gini tree, and gives a copy for each output, with that class's fractions as its leaves."""
    labels = training.data.labels
    weights = training.data.weights
    classes_and_weights = np.empty((len(labels), 2), np.float32)  # in place of gradients and curvatures
    classes_and_weights[:, 0] = labels
    classes_and_weights[:, 1] = 1 if weights is None else weights
    scales = Scales.of((1, training.weight), len(labels))
    tree = grower.grow(classes_and_weights, scales._replace(gradient=scales.curvature))
    outputs = len(training.scores)  # a binary model has one, for class 1
    return [tree._replace(value=fractions[:, None]) for fractions in tree.value.T[-outputs:]]


def _describe(fitted: Fitted) -> str:
    """Names the step for a progress bar, with the latest losses."""
    text = f"training, loss {fitted.loss[-1]:.5g}"
    if fitted.validation_loss:
        text += f", validation {fitted.validation_loss[-1]:.5g}"
    return text
