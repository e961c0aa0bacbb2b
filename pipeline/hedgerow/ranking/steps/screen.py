"""Drops the rows that a rough, quicker sum shows cannot be among their user's best. It never changes a result."""

import threading
from functools import cached_property

import numpy as np

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.engines.registry import Costs
from hedgerow.kernels import cpu
from hedgerow.kernels.selection import rows_reaching
from hedgerow.kernels.vectors import Vectors
from hedgerow.predict.models import LoadedModel
from hedgerow.predict.rough import RoughModel, rough_models
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.contenders import contending_rows
from hedgerow.ranking.steps.predict import Predict
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.surplus import LEAST_SURPLUS
from hedgerow.ranking.tally import Tally

FEWEST_ROWS = 500_000  # a smaller input would not repay preparing a second engine
SAVED_NANOSECONDS = 0.05 if cpu.AVX512 else 0.15  # for each row and tree, by looking up whole leaves
GATHER_NANOSECONDS = 8  # to read one feature of a row that remains from memory again
MOST_CLOSE_ROWS = 0.2  # of a batch: where more than these remain beside the best, the rough model is given up


class Screen(Step):
    """For a job whose score is its one model's prediction. The rows that remain are then scored as any others."""

    stage = "score"

    def __init__(self, model: LoadedModel, k: int, choice: EngineChoice, input_row_count: int) -> None:
        self._model = model
        self._k = k
        self._choice = choice
        self._input_row_count = input_row_count
        self._rows_met = 0
        is_on_bitslice = choice.device is None and choice.engine in ("auto", "bitslice")
        self._untried = rough_models(model) if is_on_bitslice else iter(())
        self._rough: tuple[RoughModel, Predict] | None = None
        self._choosing = threading.Lock()

    def apply(self, batch: Batch, tally: Tally) -> None:
        self._rows_met += len(batch)
        is_large = batch.is_from_large_input and max(self._input_row_count, self._rows_met) >= FEWEST_ROWS
        if not is_large or batch.users is None or not self._would_pay(batch):
            return
        in_use = self._in_use()
        if in_use is None:
            return
        assert batch.distinct_users is not None
        rough, predict = in_use
        sums = predict.sums(batch, tally)[rough.model.name][0].astype(np.float64)

        best_rows = contending_rows(batch.users, batch.items, sums, self._k)
        least_of_best = np.full(len(batch.distinct_users), np.inf)
        np.minimum.at(least_of_best, batch.users[best_rows], sums[best_rows])
        floors = rough.surely_lose_below(least_of_best)
        batch.keep(rows_reaching(batch.users, sums, floors))

        close_count = len(batch) - self._k * len(batch.distinct_users)
        if close_count > MOST_CLOSE_ROWS * len(sums):
            self._give_up(in_use)
        surplus_count = len(batch) - len(best_rows)
        if surplus_count < LEAST_SURPLUS * len(batch):
            batch.users = None  # too few rows are left to drop for a second selection in this batch to pay

    def _in_use(self) -> tuple[RoughModel, Predict] | None:
        """The quickest rough model that has not been given up."""
        with self._choosing:
            if self._rough is None and (rough := next(self._untried, None)):
                self._rough = rough, Predict([rough.model], self._choice)
            return self._rough

    def _give_up(self, tried: tuple[RoughModel, Predict]) -> None:
        with self._choosing:
            if self._rough is tried:  # another thread may have moved on already
                self._rough = None

    @cached_property
    def _costs(self) -> Costs:
        return Costs.of(self._model.forest.trees)

    def _would_pay(self, batch: Batch) -> bool:
        """Whether the saving on every row outweighs scoring each user's best a second time."""
        if self._costs.likely_engine(len(batch)) != "bitslice":
            return False
        second_cost = self._costs.bitslice
        if isinstance(batch.vectors, Vectors):
            in_lookups = sum(len(lookup.features) for lookup, _ in batch.vectors.lookups)
            second_cost += GATHER_NANOSECONDS * (len(batch.vectors.table) - in_lookups)
        assert batch.distinct_users is not None
        best_count = self._k * len(batch.distinct_users)
        return best_count * second_cost < len(batch) * len(self._model.forest.trees) * SAVED_NANOSECONDS
