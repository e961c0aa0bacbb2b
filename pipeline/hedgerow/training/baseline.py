"""Refuses a model that does no better on the held-out rows than a constant would.

The model is the best of many rounds on those very rows, so one that has learnt nothing is often a little ahead by
luck. It must therefore lead by more than luck explains.
"""

import numpy as np

from hedgerow.config.training_file import TrainSpec
from hedgerow.errors import DataError
from hedgerow.training.dataset import Dataset
from hedgerow.training.scores import ScoredRows

LUCK = 2.5  # standard deviations


def check_beats_constant(spec: TrainSpec, data: Dataset, validation: ScoredRows, loss: float) -> None:
    """Raises unless `loss`, the model's on the held-out rows, is clearly less than a constant's."""
    held_out = validation.data
    if validation.lists:
        constant, deviation = validation.lists.ndcg_by_chance()
        needed = constant + LUCK * deviation
        if 1 - loss > needed:
            return
        figures = f"its NDCG@{spec.top_k} is {1 - loss:.5g} and a constant's {constant:.5g}"
    else:
        constant, needed = _losses_to_beat(spec.objective, data, held_out)
        if loss < needed:
            return
        figures = f"its loss is {loss:.5g} and a constant's {constant:.5g}"
    raise DataError(
        f"the model is no better than a constant, so it was not saved: on the {len(held_out.labels):,} held-out rows, "
        f"{figures}, and it would take {needed:.5g} to rule out luck"
    )


def _losses_to_beat(objective: str, data: Dataset, held_out: Dataset) -> tuple[float, float]:
    """Gives the held-out loss of the constant that fits `data` best, and the loss that would clearly beat it.

    A lead of z standard deviations is a log likelihood ratio of z² / 2 over all the rows.
    """
    lead_per_row = LUCK**2 / 2 / _effective_rows(held_out)
    if objective == "regression":
        mean = np.average(data.labels, weights=data.weights)
        constant = float(np.average(np.square(held_out.labels - mean), weights=held_out.weights))
        return constant, constant * np.exp(-2 * lead_per_row)  # for errors that are normal
    trained = np.bincount(data.labels, data.weights)
    held = np.bincount(held_out.labels, held_out.weights, len(trained))
    constant = float(-np.log(trained / trained.sum()) @ held / held.sum())
    return constant, constant - lead_per_row


def _effective_rows(data: Dataset) -> float:
    """How many rows of equal weight would give as sure a mean."""
    if data.weights is None:
        return len(data.labels)
    weights = data.weights.astype(np.float64)
    return weights.sum() ** 2 / (weights @ weights)
