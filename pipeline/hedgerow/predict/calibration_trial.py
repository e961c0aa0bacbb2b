"""Tries a calibration apart from its models, which are tried on their own, by giving it made-up scores."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from hedgerow.forests.forest import Calibrated, Forest
from hedgerow.predict.links import apply_link

ROWS = 64


class _StandIn(ClassifierMixin, BaseEstimator):
    """Answers as a member's model would, if its raw scores were the rows that it is given."""

    def __init__(self, model: Any, member: Calibrated) -> None:
        self.model = model
        self.member = member
        self.classes_ = model.classes_

    @available_if(lambda stand_in: hasattr(stand_in.model, "decision_function"))
    def decision_function(self, raw: np.ndarray) -> np.ndarray:
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def predict_proba(self, raw: np.ndarray) -> np.ndarray:
        shares = apply_link(self.member.link, raw.T).T
        return np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares


def calibrated_both_ways(estimator: Any, forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Our probabilities and the estimator's, for the same raw scores."""
    members = forest.link.members
    raw = np.random.default_rng(0).random((ROWS, forest.outputs)).astype(forest.start.dtype)  # as any link can take
    estimator = copy.copy(estimator)
    estimator.calibrated_classifiers_ = list(map(copy.copy, estimator.calibrated_classifiers_))
    for theirs, ours in zip(estimator.calibrated_classifiers_, members, strict=True):
        theirs.estimator = _StandIn(theirs.estimator, ours)
    return apply_link(forest.link, np.tile(raw.T, (len(members), 1))).T, estimator.predict_proba(raw)
