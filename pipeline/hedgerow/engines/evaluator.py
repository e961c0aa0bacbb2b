"""Several forests, each on the engine that suits it: feature vectors in, sums of leaves out."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow.engines.alveo.opening import CardChoice
from hedgerow.engines.calibration import Calibration, fastest, shape_of
from hedgerow.engines.engine import Blocks, Engine
from hedgerow.engines.registry import Costs, make_engine
from hedgerow.forests.forest import Forest
from hedgerow.kernels import cpu
from hedgerow.kernels.vectors import Vectors

ENGINE_SECONDS, BLOCK_SECONDS = 0.2, 0.5
TRIAL_NANOSECONDS, TRIAL_LEAVES = 5e6, 100_000
FEWEST_TRIAL_ROWS, MOST_TRIAL_ROWS = 2048, 16384
NOTHING_YET: Mapping[str, np.ndarray] = {}


@dataclass(frozen=True)
class EngineChoice:
    """What the user has pinned."""

    engine: str = "auto"
    tile_rows: int | None = None
    range_trees: int | None = None
    card: CardChoice | None = None


class _Team(NamedTuple):
    """The models that share an engine."""

    name: str
    models: tuple[str, ...]
    engine: Engine
    candidates: list[Blocks]  # the first is used


class Evaluator:
    """The forests must number their features alike. Any number of threads may score at once."""

    def __init__(self, forests: Mapping[str, Forest], choice: EngineChoice) -> None:
        self._forests, self._choice = forests, choice
        self._costs = {model: Costs.of(forest.trees) for model, forest in forests.items()}
        self._prepared: dict[tuple[str, ...], list[_Team]] = {}
        self._calibrated: list[_Team] = []
        self._flat: Evaluator | None = None
        self._lock = threading.RLock()
        self.calibrations: list[Calibration] = []

    def sums(self, features: Vectors, so_far: Mapping[str, np.ndarray] = NOTHING_YET) -> list[np.ndarray]:
        """Each forest's `(sums, rows)`, from its own start or else from the sums of earlier trees."""
        rows, sums = features.rows, self._starts(features.rows, so_far)
        for team in self._calibrated or self._teams([costs.likely_engine(rows) for costs in self._costs.values()]):
            team.engine.add(features, [sums[model] for model in team.models], team.candidates[0])
        return list(sums.values())

    def _starts(self, rows: int, so_far: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            model: so_far[model].copy()
            if model in so_far
            else np.full((len(forest.start), rows), forest.start[:, None])
            for model, forest in self._forests.items()
        }

    def disagreement(
        self, features: Vectors, so_far: Mapping[str, np.ndarray], sums: Sequence[np.ndarray], rows: slice
    ) -> str | None:
        """The first model whose sums for these rows differ from those of `flat`."""
        self._flat = self._flat or Evaluator(self._forests, EngineChoice("flat"))
        earlier = {model: own[:, rows] for model, own in so_far.items()}
        results = zip(
            self._forests, sums, self._flat.sums(features.between(rows.start, rows.stop), earlier), strict=True
        )
        return next((model for model, ours, flat in results if not np.array_equal(ours[:, rows], flat, True)), None)

    def calibrate(self, features: Vectors) -> None:
        """Settle the engines and block sizes on these rows, unless that is done."""
        with self._lock:
            if self._calibrated or not features.rows:
                return
            is_auto = self._choice.engine == "auto"
            teams = self._teams([self._best_engine(model, features) if is_auto else "" for model in self._forests])
            chosen = [(team, *self._best_blocks(team, features, BLOCK_SECONDS / len(teams))) for team in teams]
            self.calibrations = [
                Calibration(team.models, team.name, blocks, how, cpu.describe()) for team, blocks, how in chosen
            ]
            self._calibrated = [team._replace(candidates=[blocks]) for team, blocks, _ in chosen]

    def _teams(self, engines: Sequence[str]) -> list[_Team]:
        """Prepared for these engines, one for each model, unless the user has named one."""
        key = tuple(engine if self._choice.engine == "auto" else self._choice.engine for engine in engines)
        with self._lock:
            if key not in self._prepared:
                by_model = dict(zip(self._forests, key, strict=True))
                self._prepared[key] = [
                    self._team(name, tuple(model for model, own in by_model.items() if own == name))
                    for name in dict.fromkeys(key)
                ]
            return self._prepared[key]

    def _team(self, name: str, models: tuple[str, ...]) -> _Team:
        engine, pinned = make_engine(name, [self._forests[model].trees for model in models]), self._choice
        candidates = (
            Blocks(pinned.tile_rows or rows, pinned.range_trees or trees) for rows, trees in engine.candidates()
        )
        return _Team(name, models, engine, list(dict.fromkeys(candidates)))

    def _best_engine(self, model: str, features: Vectors) -> str:
        """Of a large model, only the first trees are tried: preparing it all for `bitslice` could take seconds."""
        forest = self._forests[model]
        count = int(np.searchsorted(np.cumsum(forest.trees.leaf_count), TRIAL_LEAVES, side="right"))
        if not count:
            return "walk"
        trees = forest.trees.between(0, count)

        def prepare(name: str) -> Callable[[], None]:
            engine = make_engine(name, [trees])
            return _trial(engine, [forest.start], features.repeated_to(FEWEST_TRIAL_ROWS), engine.candidates()[0])

        return fastest(shape_of(forest.trees), ["bitslice", "walk"], prepare, ENGINE_SECONDS / len(self._forests))[0]

    def _best_blocks(self, team: _Team, features: Vectors, seconds: float) -> tuple[Blocks, str]:
        if len(team.candidates) == 1:
            return team.candidates[0], "pinned" if self._choice.tile_rows else "the only choice"
        forests = [self._forests[model] for model in team.models]
        a_row = sum(getattr(self._costs[model], team.name) for model in team.models)
        tiles = np.clip(TRIAL_NANOSECONDS / a_row, FEWEST_TRIAL_ROWS, MOST_TRIAL_ROWS) // FEWEST_TRIAL_ROWS
        sample = features.repeated_to(int(tiles) * FEWEST_TRIAL_ROWS)
        shape = team.name, team.candidates, [shape_of(forest.trees) for forest in forests]
        prepare = partial(_trial, team.engine, [forest.start for forest in forests], sample)
        return fastest(shape, team.candidates, prepare, seconds)


def _trial(engine: Engine, starts: Sequence[np.ndarray], sample: Vectors, blocks: Blocks) -> Callable[[], None]:
    def run(rows: int) -> None:
        engine.add(sample.between(0, rows), [np.zeros((len(start), rows), start.dtype) for start in starts], blocks)

    run(1)  # compiles, off the clock
    return partial(run, sample.rows)
