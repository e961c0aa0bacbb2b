"""Evaluates several forests, each on the engine that suits it: feature vectors in, sums of leaves out."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from hedgerow.engines.bitslice.engine import Bitslice
from hedgerow.engines.bitslice.grid_layout import layout_of
from hedgerow.engines.calibration import Calibration, fastest, shape_of
from hedgerow.engines.engine import Blocks, Engine, WorkerNeeds
from hedgerow.engines.registry import Costs, make_engine, refusal
from hedgerow.forests.forest import Forest
from hedgerow.forests.trees import Trees
from hedgerow.kernels import cpu
from hedgerow.kernels.grid import USER, Grid
from hedgerow.kernels.vectors import Vectors

# How long calibration may spend on choosing engines, and then on block sizes.
ENGINE_SECONDS = 0.2
BLOCK_SECONDS = 0.5
# Where `bitslice` is this many times as fast by estimate, `walk` is not timed, and so need not be compiled.
SURE_LEAD = 10
# Preparing a model for `bitslice` takes about as long as scoring this many rows on `flat`.
MOST_UNPREPARED_ROWS = 256
# The size of one timed trial.
TRIAL_NANOSECONDS = 5e6
TRIAL_LEAVES = 100_000
FEWEST_TRIAL_ROWS = 2048
MOST_TRIAL_ROWS = 16384
TRIAL_OWNERS = 8
TRIAL_GRID_ROWS = 4096

# Each model's sums over its earlier trees, `(outputs, rows)`. A model that is left out starts afresh.
RunningSums = Mapping[str, np.ndarray]
NOTHING_YET: RunningSums = {}


class Device(Protocol):
    """Hardware other than the CPU, which only some workers may have."""

    @property
    def needs(self) -> WorkerNeeds: ...

    def evaluator(self, forests: Mapping[str, Forest], choice: "EngineChoice") -> "Evaluator":
        """An evaluator that uses the device. Making one does not yet open it."""

    def refusal(self, trees: Trees) -> str | None:
        """Why no device of this kind could take the trees, if none could."""

    def probe(self) -> Any:
        """Open the device in this process, and describe it. It raises `PlatformError` if that cannot be done."""

    def check_fit(self, forests: Mapping[str, Forest], probed: Any) -> None:
        """Raise `ConfigError` unless a device that `probe` described so can take the forests."""


@dataclass(frozen=True)
class EngineChoice:
    """What the user has pinned. The rest is left to calibration."""

    engine: str = "auto"
    tile_rows: int | None = None
    range_trees: int | None = None
    device: Device | None = None

    def refusal(self, trees: Trees) -> str | None:
        """Why the pinned engine cannot take these trees, if it cannot."""
        if self.device and self.device.needs.is_required:
            return self.device.refusal(trees)
        return refusal(self.engine, trees)

    def evaluator(self, forests: Mapping[str, Forest]) -> "Evaluator":
        return self.device.evaluator(forests, self) if self.device else Evaluator(forests, self)


class _PreparedEngine(NamedTuple):
    """An engine, prepared for all the models that run on it."""

    name: str
    models: tuple[str, ...]
    engine: Engine
    block_options: list[Blocks]  # the first is used


class Evaluator:
    """Sums the leaves of some forests, which are given by name and must number their features alike.

    Engines are prepared on first use, for this process's CPU. Any number of threads may evaluate at once.
    """

    def __init__(self, forests: Mapping[str, Forest], choice: EngineChoice) -> None:
        self._forests = forests
        self._choice = choice
        self._costs = {model: Costs.of(forest.trees) for model, forest in forests.items()}
        self._prepared: dict[tuple[str, ...], list[_PreparedEngine]] = {}
        self._calibrated: list[_PreparedEngine] = []
        self._reference: Evaluator | None = None
        self._lock = threading.RLock()
        self.calibrations: list[Calibration] = []

    def sums(self, features: Vectors | Grid, so_far: RunningSums = NOTHING_YET) -> list[np.ndarray]:
        """Each forest's sums, `(outputs, rows)`. Before `calibrate`, engines are chosen by estimate."""
        sums = self._starting_sums(features.rows, so_far)
        engines = self._calibrated or self._prepare(self._likely_engines(features))
        for prepared in engines:
            _add(prepared.engine, features, [sums[model] for model in prepared.models], prepared.block_options[0])
        return list(sums.values())

    def disagreement(
        self, features: Vectors | Grid, so_far: RunningSums, sums: Sequence[np.ndarray], rows: slice
    ) -> str | None:
        """The first model whose `sums` for these rows differ from those of `flat`, the reference engine."""
        self._reference = self._reference or Evaluator(self._forests, EngineChoice("flat"))
        earlier = {model: running[:, rows] for model, running in so_far.items()}
        expected = self._reference.sums(features.between(rows.start, rows.stop), earlier)
        for model, ours, flat in zip(self._forests, sums, expected, strict=True):
            if not np.array_equal(ours[:, rows], flat, equal_nan=True):
                return model
        return None

    def calibrate(self, features: Vectors | Grid) -> None:
        """Settle the engines and block sizes by timing them on these rows, unless that is done."""
        with self._lock:
            if self._calibrated or not features.rows:
                return
            features = _sample_of(features)
            engines = self._prepare([self._best_engine(model, features) for model in self._forests])
            calibrated, calibrations = [], []
            for prepared in engines:
                blocks, how = self._best_blocks(prepared, features, BLOCK_SECONDS / len(engines))
                calibrated.append(prepared._replace(block_options=[blocks]))
                calibrations.append(Calibration(prepared.models, prepared.name, blocks, how, cpu.describe()))
            self.calibrations = calibrations
            self._calibrated = calibrated

    def _likely_engines(self, features: Vectors | Grid) -> list[str]:
        """`flat` needs no preparing, so it takes any empty call, and a small first one, which may be the only one."""
        most_rows = 0 if self._prepared else MOST_UNPREPARED_ROWS
        if isinstance(features, Vectors) and features.rows <= most_rows:
            return ["flat"] * len(self._forests)
        return [cost.likely_engine(features.rows) for cost in self._costs.values()]

    def _starting_sums(self, rows: int, so_far: RunningSums) -> dict[str, np.ndarray]:
        sums = {}
        for model, forest in self._forests.items():
            if model in so_far:
                sums[model] = so_far[model].copy()
            else:
                sums[model] = np.empty((len(forest.start), rows), forest.start.dtype)
                sums[model].T[:] = forest.start
        return sums

    def _prepare(self, engine_names: Sequence[str]) -> list[_PreparedEngine]:
        """Prepare these engines, one for each model, unless the user has named one for all."""
        pinned = self._choice.engine
        names = tuple(engine_names) if pinned == "auto" else (pinned,) * len(engine_names)
        with self._lock:
            if names not in self._prepared:
                models_on: dict[str, list[str]] = {}
                for model, name in zip(self._forests, names, strict=True):
                    models_on.setdefault(name, []).append(model)
                self._prepared[names] = [self._prepare_one(name, tuple(models)) for name, models in models_on.items()]
            return self._prepared[names]

    def _prepare_one(self, name: str, models: tuple[str, ...]) -> _PreparedEngine:
        engine = make_engine(name, [self._forests[model].trees for model in models])
        pinned = self._choice
        options = [Blocks(pinned.tile_rows or rows, pinned.range_trees or trees) for rows, trees in engine.candidates()]
        return _PreparedEngine(name, models, engine, list(dict.fromkeys(options)))

    def _best_engine(self, model: str, features: Vectors | Grid) -> str:
        """Of a large model, only the first trees are tried: preparing it all for `bitslice` could take seconds."""
        if self._choice.engine != "auto":
            return self._choice.engine
        if self._costs[model].bitslice < self._costs[model].walk / SURE_LEAD:
            return "bitslice"
        is_grid = isinstance(features, Grid)
        if is_grid and self._costs[model].bitslice < self._costs[model].walk / 2:
            return "bitslice"  # folding only widens its lead, and `walk` would take long over a grid
        forest = self._forests[model]
        tree_count = int(np.searchsorted(np.cumsum(forest.trees.leaf_count), TRIAL_LEAVES, side="right"))
        if not tree_count:
            return "walk"
        trees = forest.trees.between(0, tree_count)

        sample = features if isinstance(features, Grid) else features.repeated_to(FEWEST_TRIAL_ROWS)

        def prepare(name: str) -> Callable[[], None]:
            engine = make_engine(name, [trees])
            return _trial(engine, [forest.start], sample, engine.candidates()[0])

        shape = shape_of(forest.trees), is_grid
        name, _ = fastest(shape, ["bitslice", "walk"], prepare, ENGINE_SECONDS / len(self._forests))
        return name

    def _best_blocks(self, prepared: _PreparedEngine, features: Vectors | Grid, seconds: float) -> tuple[Blocks, str]:
        """The quickest block sizes, and how that is known."""
        options = prepared.block_options
        if len(options) == 1:
            return options[0], "pinned" if self._choice.tile_rows else "the only choice"
        forests = [self._forests[model] for model in prepared.models]
        row_nanoseconds = sum(self._costs[model].on(prepared.name) for model in prepared.models)
        rows = int(np.clip(TRIAL_NANOSECONDS / row_nanoseconds, FEWEST_TRIAL_ROWS, MOST_TRIAL_ROWS))
        if isinstance(features, Grid) and not isinstance(prepared.engine, Bitslice):
            features = features.vectors()
        sample = features if isinstance(features, Grid) else features.repeated_to(rows - rows % FEWEST_TRIAL_ROWS)
        shape = prepared.name, options, [shape_of(forest.trees) for forest in forests], isinstance(sample, Grid)
        prepare = partial(_trial, prepared.engine, [forest.start for forest in forests], sample)
        return fastest(shape, options, prepare, seconds)


def _add(engine: Engine, features: Vectors | Grid, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
    """Only `bitslice` has a way of its own with a grid. The other engines take its cells as ordinary rows."""
    if not isinstance(features, Grid):
        engine.add(features, sums, blocks)
    elif isinstance(engine, Bitslice):
        engine.add_grid(features, sums, blocks)
    else:
        engine.add(features.vectors(), sums, blocks)


def _sample_of(features: Vectors | Grid) -> Vectors | Grid:
    """What to calibrate on: a small grid if `bitslice` would fold its trees for these features, and otherwise rows."""
    layout = layout_of(features) if isinstance(features, Grid) else None
    if not isinstance(features, Grid) or layout is None:
        return features.between(0, MOST_TRIAL_ROWS)
    if layout.owner_axis == USER:
        return features.corner(users=TRIAL_OWNERS, items=TRIAL_GRID_ROWS)
    return features.corner(users=TRIAL_GRID_ROWS, items=TRIAL_OWNERS)


def _trial(engine: Engine, starts: Sequence[np.ndarray], sample: Vectors | Grid, blocks: Blocks) -> Callable[[], None]:
    """A call that evaluates the sample, ready to be timed."""

    def run(features: Vectors | Grid) -> None:
        sums = [np.zeros((len(start), features.rows), start.dtype) for start in starts]
        _add(engine, features, sums, blocks)

    # This compiles, off the clock. One cell of a grid would go the way of ordinary rows.
    run(sample if isinstance(sample, Grid) else sample.between(0, 1))
    return partial(run, sample)
