"""The card as a `Device`: what it needs of a worker, and how a job checks that before any work starts."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from hedgerow.engines.alveo.evaluator import CardEvaluator, check_fit
from hedgerow.engines.alveo.layout import why_not_on_card
from hedgerow.engines.alveo.ownership import CardChoice, open_card
from hedgerow.engines.alveo.protocol import LARGEST_BUILD, Build
from hedgerow.engines.engine import WorkerNeeds
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.forests.forest import Forest
from hedgerow.forests.trees import Trees

RESOURCE = "alveo"


@dataclass(frozen=True)
class CardDevice:
    card: CardChoice
    is_required: bool  # otherwise the card is used only where it measures faster
    local_threads: int  # that would share the card, where there is no Dask worker

    @property
    def needs(self) -> WorkerNeeds:
        return WorkerNeeds(RESOURCE, "card", self.is_required)

    def evaluator(self, forests: Mapping[str, Forest], choice: EngineChoice) -> Evaluator:
        return CardEvaluator(forests, choice, replace(self.card, threads_here=self._threads_here))

    def refusal(self, trees: Trees) -> str | None:
        return why_not_on_card(trees, LARGEST_BUILD)

    def probe(self) -> Build:
        return open_card(self.card).build

    def check_fit(self, forests: Mapping[str, Forest], probed: Build) -> None:
        check_fit(forests, probed)

    def _threads_here(self) -> int:
        """How many threads of this process would share a card. A Dask worker has one only if it declares so."""
        with suppress(KeyError, ValueError):
            state = sys.modules["distributed"].get_worker().state
            return state.nthreads if state.total_resources.get(RESOURCE) else 0
        return self.local_threads
