"""A cascade: scores every candidate on each model's first trees, and drops those that are then far behind."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.predict.models import LoadedModel
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.contenders import contending_rows
from hedgerow.ranking.result import ALL, EARLY, Cascade
from hedgerow.ranking.steps.predict import Predict
from hedgerow.ranking.steps.score import Score
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.tables.keys import group_numbers


def split_rounds(models: Sequence[LoadedModel], rounds: int) -> tuple[list[LoadedModel], list[LoadedModel]]:
    """Each model's first so many rounds, and the rest of it. A model that has no rest is whole in both lists."""
    first_parts, last_parts = [], []
    for model in models:
        forest = model.forest
        has_rest = rounds < len(forest.round_ends)
        first_parts.append(replace(model, forest=forest.first_rounds(rounds) if has_rest else forest))
        last_parts.append(replace(model, forest=forest.later_rounds(rounds) if has_rest else forest))
    return first_parts, last_parts


class CutEarly(Step):
    """An item that is not among its user's best `keep` in this batch cannot be so by these rows at all.

    The rows that remain carry their sums on, so that no tree is evaluated twice.
    """

    stage = "score"

    def __init__(
        self,
        cascade: Cascade,
        first_parts: Sequence[LoadedModel],
        unfinished: Sequence[str],
        score: Score,
        choice: EngineChoice,
    ) -> None:
        """`unfinished` names the models that have rounds beyond their first part."""
        self._cascade = cascade
        self._models = first_parts
        self._unfinished = unfinished
        self._score = score
        self._predict = Predict([replace(model, name=f"{model.name} (early)") for model in first_parts], choice)

    def apply(self, batch: Batch, tally: Tally) -> None:
        names = [model.name for model in self._models]
        sums = dict(zip(names, self._predict.sums(batch, tally).values(), strict=True))
        predictions = {model.name: model.predictions(sums[model.name]) for model in self._models}
        batch.scores[EARLY] = self._score.of(predictions, batch)
        batch.running_sums = {name: sums[name] for name in self._unfinished}

        users, items = batch.keys.values()
        user_numbers, distinct_users = group_numbers(users)
        limits = np.where(self._cascade.samples(distinct_users), ALL, self._cascade.keep)
        batch.keep(contending_rows(user_numbers, items, batch.scores[EARLY], limits))
