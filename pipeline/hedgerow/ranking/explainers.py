"""Keeps the `Explainer` of each of a pipeline's models."""

from collections.abc import Sequence
from typing import Any

from hedgerow.predict.contributions import Explainer
from hedgerow.predict.models import LoadedModel


class Explainers:
    """Makes each model's explainer when it is first wanted. It travels to a worker as the models alone."""

    def __init__(self, models: Sequence[LoadedModel]) -> None:
        self.models = {model.name: model for model in models}  # whole, and with their features numbered together
        self._made: dict[str, Explainer] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Explainers, (list(self.models.values()),)

    def of(self, name: str) -> Explainer:
        """The explainer of the model with this name. It raises `ConfigError` if that model cannot be explained."""
        if name not in self._made:
            self._made[name] = Explainer(self.models[name])
        return self._made[name]
