"""Several models' predictions for one batch. `Model.predict`, `Ranker` and jobs all come through here."""

import random
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow.engines.alveo.evaluator import CardEvaluator
from hedgerow.engines.calibration import Calibration
from hedgerow.engines.evaluator import NOTHING_YET, EngineChoice, Evaluator
from hedgerow.engines.registry import refusal
from hedgerow.errors import ConfigError, DataError
from hedgerow.features.extractor import FeatureExtractor
from hedgerow.forests.forest import Forest
from hedgerow.kernels.vectors import Vectors
from hedgerow.predict.links import apply_finish, apply_link


@dataclass(frozen=True)
class LoadedModel:
    """A forest, and which of its results is wanted."""

    name: str
    forest: Forest
    raw: bool = False
    output: int | None = None

    def __post_init__(self) -> None:
        if self.forest.link_doubt and not self.raw:
            raise ConfigError(
                f"model {self.name}: its link is not known, since {self.forest.link_doubt}; "
                "set `raw: true`, and apply any link to the raw score yourself"
            )

    def result(self, sums: np.ndarray) -> np.ndarray:
        """`(rows,)` for one output, and otherwise `(rows, outputs)`."""
        raw_scores = apply_finish(self.forest.finish, sums)
        scores = raw_scores if self.raw else apply_link(self.forest.link, raw_scores)
        if self.forest.outputs == 1:
            return scores[self.forest.positive_class or 0]
        return scores.T if self.output is None else scores[self.output]


class Predictor:
    """Travels to a worker as plain data, and prepares its engines there, for that CPU, on first use.

    With `early_rounds`, for a cascade, `predict_early` takes each model that far and `predict` carries on from there.
    """

    def __init__(self, members: Sequence[LoadedModel], choice: EngineChoice, early_rounds: int | None = None) -> None:
        self.members, self._choice, self._early_rounds = members, choice, early_rounds
        for member in members:
            if reason := refusal(choice.engine, member.forest.trees):
                raise ConfigError(f"model {member.name}: the engine '{choice.engine}' cannot take it, since {reason}")
        forests, self._early, self._carried = [member.forest for member in members], [], set()
        for at, member in enumerate(members) if early_rounds else ():
            rounds = min(early_rounds or 0, len(member.forest.round_ends))
            self._early.append(
                replace(member, name=f"{member.name} (early)", forest=member.forest.first_rounds(rounds))
            )
            if rounds < len(member.forest.round_ends):  # otherwise no trees are left, and it is simply scored again
                forests[at] = member.forest.later_rounds(rounds)
                self._carried.add(member.name)
        self.features = FeatureExtractor([*forests, *(member.forest for member in self._early)])
        self._scorers: dict[bool, Evaluator] = {}
        self._preparing = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.members, self._choice, self._early_rounds)

    @property
    def calibrations(self) -> list[Calibration]:
        return [own for scorer in list(self._scorers.values()) for own in scorer.calibrations]

    def calibrate(self, vectors: Vectors) -> None:
        """Settle the engines and block sizes on these rows, unless that is done."""
        for early in [False, True] if self._early else [False]:
            self._scorer(early).calibrate(vectors)

    def predict(
        self, vectors: Vectors, verify: int = 0, so_far: Mapping[str, np.ndarray] = NOTHING_YET
    ) -> list[np.ndarray]:
        """Each model's result. `verify` rows, from anywhere in the batch, are scored again on `flat`."""
        return list(map(LoadedModel.result, self.members, self._sums(False, vectors, verify, so_far)))

    def predict_early(self, vectors: Vectors, verify: int) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
        """Each model's early result, and the sums so far."""
        sums = self._sums(True, vectors, verify, NOTHING_YET)
        so_far = {
            member.name: own for member, own in zip(self.members, sums, strict=True) if member.name in self._carried
        }
        return list(map(LoadedModel.result, self._early, sums)), so_far

    def _sums(self, early: bool, vectors: Vectors, verify: int, so_far: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        scorer = self._scorer(early)
        sums = scorer.sums(vectors, so_far)
        first = random.randint(0, max(0, vectors.rows - verify)) if verify else 0
        if verify and (name := scorer.disagreement(vectors, so_far, sums, slice(first, first + verify))):
            raise DataError(
                f"model {name}: its scores differ from those of `flat`; the fault is hedgerow's or the CPU's"
            )
        return sums

    def _scorer(self, early: bool) -> Evaluator:
        with self._preparing:
            if early not in self._scorers:
                names = [member.name for member in (self._early if early else self.members)]
                forests = self.features.forests[len(names) :] if early else self.features.forests[: len(names)]
                named, choice = dict(zip(names, forests, strict=True)), self._choice
                self._scorers[early] = (
                    CardEvaluator(named, choice, choice.card) if choice.card else Evaluator(named, choice)
                )
            return self._scorers[early]
