"""A cascade: scores every candidate on each model's first trees, and drops those that are then far behind."""

from dataclasses import replace

import numpy as np

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.contenders import contending_rows
from hedgerow.ranking.result import ALL, EARLY, Cascade
from hedgerow.ranking.shared_features import SharedFeatures
from hedgerow.ranking.steps.predict import Predict
from hedgerow.ranking.steps.score import Score
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally


class CutEarly(Step):
    """An item that is not among its user's best `keep` in this batch cannot be so by these rows at all.

    The rows that remain carry their sums on, so that no tree is evaluated twice.
    """

    stage = "score"

    def __init__(self, cascade: Cascade, shared: SharedFeatures, score: Score, choice: EngineChoice) -> None:
        self._cascade = cascade
        self._models = shared.early_models
        self._parted = shared.parted
        self._score = score
        self._predict = Predict([replace(model, name=f"{model.name} (early)") for model in self._models], choice)

    def apply(self, batch: Batch, tally: Tally) -> None:
        names = [model.name for model in self._models]
        sums = dict(zip(names, self._predict.sums(batch, tally).values(), strict=True))
        predictions = {model.name: model.predictions(sums[model.name]) for model in self._models}
        batch.scores[EARLY] = self._score.of(predictions, batch)
        batch.running_sums = {name: sums[name] for name in self._parted}

        assert batch.users is not None
        limits = np.where(self._cascade.samples(batch.distinct_users), ALL, self._cascade.keep)
        limits = limits[: batch.users.max(initial=-1) + 1]
        batch.keep(contending_rows(batch.users, batch.items, batch.scores[EARLY], limits))
