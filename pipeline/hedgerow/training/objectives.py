"""What each objective takes as labels, where it starts, and its gradients and loss."""

import numpy as np

from hedgerow.forests.forest import Link
from hedgerow.kernels.elementary import log
from hedgerow.predict.links import apply_link

MOST_CLASSES = 256
LARGEST = 1e18  # for labels and weights, so that their products fit a float32
LEAST_CHANCE = 1e-15
LINKS = {"binary": Link("sigmoid"), "multiclass": Link("softmax"), "regression": Link()}


def check_labels(labels: np.ndarray, objective: str) -> str | None:
    """What is wrong with them, if anything."""
    if objective == "regression":
        return _fault(labels, np.abs(labels) <= LARGEST, f"it must be a number within ±{LARGEST:g}")
    if objective == "binary":
        return _fault(labels, (labels == 0) | (labels == 1), "for `objective: binary` it must be 0 or 1, or a boolean")
    is_class = (labels >= 0) & (labels < MOST_CLASSES) & (labels == np.floor(labels))
    return _fault(
        labels, is_class, f"for `objective: multiclass` it must be a whole number from 0 to {MOST_CLASSES - 1}"
    )


def check_weights(weights: np.ndarray) -> str | None:
    return _fault(weights, (weights >= 0) & (weights <= LARGEST), f"it must be a number from 0 to {LARGEST:g}")


def _fault(values: np.ndarray, is_good: np.ndarray, rule: str) -> str | None:
    if is_good.all():
        return None
    value = values[is_good.argmin()]
    return f"holds {'a null or NaN' if np.isnan(value) else f'{value:g}'}; {rule}"


def label_sums(classes: int, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Each class's weight or, without classes, the weighted sum of the labels."""
    if classes:
        return np.bincount(labels, weights, classes)
    return np.sum(labels if weights is None else labels * weights, keepdims=True)


def starting_scores(objective: str, means: np.ndarray) -> np.ndarray:
    """From the mean label, or each class's share."""
    if objective == "regression":
        return means
    return log(means) if objective == "multiclass" else log(means[1:] / means[:1])


def fill_gradients(
    objective: str, predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, out: np.ndarray
) -> np.ndarray:
    """`out` is `(outputs, rows, 2)`: how far each prediction falls short, and the loss's curvature there.

    Returns the sums of their sizes, `(outputs, 2)`.
    """
    outputs = len(predicted)
    short = (labels == np.arange(outputs)[:, None] if objective == "multiclass" else labels) - predicted
    # Each class's tree moves alone, but all move at once, so their steps are damped as LightGBM's are.
    damping = outputs / (outputs - 1) if objective == "multiclass" else 1
    curvature = np.ones_like(predicted) if objective == "regression" else (damping - damping * predicted) * predicted
    if weights is not None:
        short, curvature = short * weights, curvature * weights
    out[..., 0], out[..., 1] = short, curvature
    return np.column_stack([np.abs(short).sum(axis=1), curvature.sum(axis=1)])


def predictions(objective: str, scores: np.ndarray) -> np.ndarray:
    return apply_link(LINKS[objective], scores)


def total_loss(objective: str, predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float:
    """Squared error, or log loss."""
    if objective == "regression":
        losses = np.square(predicted[0] - labels)
    else:
        right = (
            predicted[labels, np.arange(len(labels))] if len(predicted) > 1 else np.abs(predicted[0] - (labels == 0))
        )
        losses = -np.log(np.maximum(right, LEAST_CHANCE))
    return float((losses if weights is None else losses * weights).sum())
