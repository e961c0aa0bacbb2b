"""Several models' predictions for one batch of columns. `Model.predict` and jobs both come through here."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.engines.calibration import Calibration
from hedgerow.engines.links import apply_link
from hedgerow.engines.registry import refusal
from hedgerow.engines.scorer import EngineChoice, Scorer
from hedgerow.errors import ConfigError
from hedgerow.features.columns import Counts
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
    """Travels to a worker as plain data, and prepares its engine there, for that CPU, on first use."""

    def __init__(self, members: Sequence[Member], choice: EngineChoice) -> None:
        self.members, self._choice = members, choice
        for member in members:
            if reason := refusal(choice.engine, member.forest.trees):
                raise ConfigError(f"model {member.name}: the engine '{choice.engine}' cannot take it, since {reason}")
        self.features = Features([member.forest for member in members])
        self._scorer: Scorer | None = None
        self._preparing = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.members, self._choice)

    @property
    def calibrations(self) -> list[Calibration]:
        return self._scorer.calibrations if self._scorer else []

    def predict(self, data: pa.RecordBatch | np.ndarray, counts: Counts, calibrate: bool) -> list[np.ndarray]:
        with self._preparing:
            forests = {member.name: own for member, own in zip(self.members, self.features.forests, strict=True)}
            scorer = self._scorer = self._scorer or Scorer(forests, self._choice)
        vectors = self.features.vectors(data, counts)
        if calibrate:
            scorer.calibrate(vectors)
        return [member.result(raw) for member, raw in zip(self.members, scorer.raw_scores(vectors), strict=True)]
