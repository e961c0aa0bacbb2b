"""Scores on the card where the user demands it or where it measures faster, and otherwise on the CPU."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from hedgerow.engines.alveo.card import CardError
from hedgerow.engines.alveo.engine import Alveo
from hedgerow.engines.alveo.layout import why_not_on_card
from hedgerow.engines.alveo.ownership import CardChoice, open_card
from hedgerow.engines.alveo.protocol import Build
from hedgerow.engines.calibration import Calibration, Option, fastest, shape_of
from hedgerow.engines.engine import Blocks
from hedgerow.engines.evaluator import NOTHING_YET, EngineChoice, Evaluator
from hedgerow.errors import ConfigError
from hedgerow.forests.forest import Forest
from hedgerow.kernels.grid import Grid
from hedgerow.kernels.vectors import Vectors

TRIAL_SECONDS = 1.0


def check_fit(forests: Mapping[str, Forest], build: Build) -> None:
    for name, forest in forests.items():
        if reason := why_not_on_card(forest.trees, build):
            raise ConfigError(f"model {name}: the engine 'alveo' cannot take it, since {reason}")


class CardEvaluator(Evaluator):
    """All the models go to the card, or none."""

    def __init__(self, forests: Mapping[str, Forest], choice: EngineChoice, card: CardChoice) -> None:
        super().__init__(forests, replace(choice, engine="auto"))
        self._card = card
        self._demanded = choice.engine == "alveo"
        self._in_use: tuple[Alveo, Blocks] | None = None
        self._standing_by: list[Calibration] = []  # the CPU's
        self._settled = False

    def sums(self, features: Vectors | Grid, so_far: Mapping[str, np.ndarray] = NOTHING_YET) -> list[np.ndarray]:
        if not features.rows:  # a Dask client scores no rows to learn the result's types, and may have no card
            return list(self._starting_sums(0, so_far).values())
        if in_use := self._opened() if self._demanded else self._in_use:
            try:
                return self._sums_on(*in_use, features, so_far)
            except CardError as error:
                if self._demanded:
                    raise
                self._leave_card(f"fell back from the card: {error}")
        return super().sums(features, so_far)

    def calibrate(self, features: Vectors | Grid) -> None:
        with self._lock:
            if self._settled or not features.rows:
                return
            if self._demanded:
                self.calibrations = [self._settle_batches(features)]
            else:
                super().calibrate(features)
                if threads := self._card.threads_here():
                    self._try_card(features, threads)
            self._settled = True

    def _sums_on(
        self, engine: Alveo, blocks: Blocks, features: Vectors | Grid, so_far: Mapping[str, np.ndarray] = NOTHING_YET
    ) -> list[np.ndarray]:
        sums = list(self._starting_sums(features.rows, so_far).values())
        engine.add(features.vectors() if isinstance(features, Grid) else features, sums, blocks)
        return sums

    def _opened(self) -> tuple[Alveo, Blocks]:
        with self._lock:
            if not self._in_use:
                if not self._card.threads_here():
                    raise CardError("a task for the card came to a worker that does not declare the resource `alveo`")
                card = open_card(self._card)
                check_fit(self._forests, card.build)
                engine = Alveo([forest.trees for forest in self._forests.values()], card, self._card.timeout)
                blocks = engine.candidates()[0]
                self._in_use = engine, blocks._replace(tile_rows=self._card.batch_rows or blocks.tile_rows)
            return self._in_use

    def _settle_batches(self, features: Vectors | Grid) -> Calibration:
        """Choose how many rows to send to the card at a time."""
        engine, blocks = self._opened()
        how = "pinned" if self._card.batch_rows else "the only choice"
        # Batches that would each hold all of these rows cannot be told apart.
        largest_first = sorted(engine.candidates(), reverse=True)
        options = {min(option.tile_rows, features.rows): option for option in largest_first}.values()
        if len(options) > 1 and not self._card.batch_rows:
            ways = {option: partial(self._sums_on, engine, option) for option in options}
            blocks, how = self._race(engine, ways, features, threads=1)
        self._in_use = engine, blocks
        return Calibration(tuple(self._forests), "alveo", blocks, how, str(engine.card))

    def _try_card(self, features: Vectors | Grid, threads: int) -> None:
        """Race the card against this process's threads, and keep it only if it wins."""
        self._standing_by = self.calibrations
        try:
            on_card = self._settle_batches(features)
            engine, blocks = self._opened()
            ways = {"cpu": partial(Evaluator.sums, self), "card": partial(self._sums_on, engine, blocks)}
            winner, how = self._race(engine, ways, features, threads)
        except (CardError, ConfigError) as error:
            self._leave_card(f"fell back from the card: {error}")
        else:
            if winner == "card":
                self.calibrations = [on_card]
            else:
                self._leave_card(f"the card is slower ({how})")

    def _race(
        self,
        engine: Alveo,
        ways: Mapping[Option, Callable[[Vectors | Grid], object]],
        features: Vectors | Grid,
        threads: int,
    ) -> tuple[Option, str]:
        """On all the threads at once, since each has a core of its own but they share the card."""

        def prepare(option: Option) -> Callable[[], object]:
            ways[option](features.between(0, 1))  # compiles, off the clock
            return lambda: list(pool.map(ways[option], [features] * threads))

        forests = [shape_of(forest.trees) for forest in self._forests.values()]
        shape = engine.card.uuid, list(ways), threads, features.rows.bit_length(), forests
        with ThreadPoolExecutor(threads) as pool:
            return fastest(shape, list(ways), prepare, TRIAL_SECONDS, time.perf_counter)

    def _leave_card(self, why: str) -> None:
        with self._lock:
            if self._standing_by:  # the first thread to meet a failure reports it
                on_card = [calibration for calibration in self.calibrations if calibration.engine == "alveo"]
                self.calibrations = [*on_card, *(calibration._replace(card=why) for calibration in self._standing_by)]
            self._in_use = None
            self._standing_by = []
