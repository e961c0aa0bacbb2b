"""Several models' predictions for one batch. `Model.predict`, `Ranker` and jobs all come through here."""

import random
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow.engines.calibration import Calibration
from hedgerow.engines.links import apply_link
from hedgerow.engines.registry import refusal
from hedgerow.engines.scorer import EngineChoice, Scorer
from hedgerow.engines.vectors import Vectors
from hedgerow.errors import ConfigError, DataError
from hedgerow.features.vectors import Features
from hedgerow.forests.forest import Forest


@dataclass(frozen=True)
class Member:
    """A forest, and which of its results is wanted."""

    name: str
    forest: Forest
    raw: bool = False
    output: int | None = None

    def result(self, raw_scores: np.ndarray) -> np.ndarray:
        """`(rows,)` for one output, and otherwise `(rows, outputs)`."""
        scores = raw_scores if self.raw else apply_link(self.forest.link, raw_scores)
        if self.forest.outputs == 1:
            return scores[self.forest.positive_class or 0]
        return scores.T if self.output is None else scores[self.output]


class Predictor:
    """Travels to a worker as plain data, and prepares its engines there, for that CPU, on first use."""

    def __init__(self, members: Sequence[Member], choice: EngineChoice, early_rounds: int | None = None) -> None:
        self.members, self._choice, self._early_rounds = members, choice, early_rounds
        for member in members:
            if reason := refusal(choice.engine, member.forest.trees):
                raise ConfigError(f"model {member.name}: the engine '{choice.engine}' cannot take it, since {reason}")
        whole = [member.forest for member in members]
        self._early = (
            [own.first_rounds(min(early_rounds, len(own.round_ends))) for own in whole] if early_rounds else []
        )
        self.features = Features([*whole, *self._early])
        self._scorers: dict[bool, Scorer] = {}
        self._preparing = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.members, self._choice, self._early_rounds)

    @property
    def calibrations(self) -> list[Calibration]:
        return [own for scorer in list(self._scorers.values()) for own in scorer.calibrations]

    def _scorer(self, early: bool) -> Scorer:
        with self._preparing:
            if early not in self._scorers:
                names = [member.name + " (early)" * early for member in self.members]
                forests = self.features.forests[len(names) :] if early else self.features.forests[: len(names)]
                self._scorers[early] = Scorer(dict(zip(names, forests, strict=True)), self._choice)
            return self._scorers[early]

    def calibrate(self, vectors: Vectors) -> None:
        """Settle the engines and block sizes on these rows, unless that is done."""
        for early in [False, True] if self._early else [False]:
            self._scorer(early).calibrate(vectors)

    def predict(self, vectors: Vectors, early: bool = False, verify: int = 0) -> list[np.ndarray]:
        """Each model's result from `features.vectors`; if `early`, from just its first rounds.

        `verify` rows, from anywhere in the batch, are scored again on `flat`.
        """
        scorer = self._scorer(early)
        members, raw_scores = self.members, scorer.raw_scores(vectors)
        first = random.randint(0, max(0, vectors.rows - verify)) if verify else 0
        if verify and (name := scorer.disagreement(vectors, raw_scores, first, first + verify)):
            raise DataError(
                f"model {name}: its scores differ from those of `flat`; the fault is hedgerow's or the CPU's"
            )
        if early:  # an average is over fewer rounds
            members = [replace(member, forest=forest) for member, forest in zip(members, self._early, strict=True)]
        return [member.result(raw) for member, raw in zip(members, raw_scores, strict=True)]
