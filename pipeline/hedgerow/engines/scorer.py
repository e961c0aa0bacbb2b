"""Several forests, prepared on an engine: feature vectors in, raw scores out."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.engines import cpu
from hedgerow.engines.bitslice.engine import Bitslice
from hedgerow.engines.calibration import Calibration, calibrate
from hedgerow.engines.engine import Blocks, Engine
from hedgerow.engines.flat import Flat
from hedgerow.forests.forest import Forest
from hedgerow.forests.trees import Trees

ENGINES: dict[str, Callable[[Sequence[Trees]], Engine]] = {"bitslice": Bitslice, "flat": Flat}
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS = 16384, 2048
SAMPLE_NODE_VISITS = 2e9  # about 10 ms of work


@dataclass(frozen=True)
class EngineChoice:
    """What the user has pinned."""

    engine: str = "auto"
    tile_rows: int | None = None
    range_trees: int | None = None


class Scorer:
    """The forests must number their features alike. Any number of threads may score at once."""

    def __init__(self, forests: Sequence[Forest], choice: EngineChoice) -> None:
        self._forests = forests
        self._name = "bitslice" if choice.engine == "auto" else choice.engine
        self._engine = ENGINES[self._name]([forest.trees for forest in forests])
        candidates = (
            Blocks(choice.tile_rows or blocks.tile_rows, choice.range_trees or blocks.range_trees)
            for blocks in self._engine.candidates()
        )
        self._candidates = list(dict.fromkeys(candidates))
        self._pinned = bool(choice.tile_rows and choice.range_trees)
        self._calibrating = threading.Lock()
        self.calibration: Calibration | None = None

    def raw_scores(self, features: Sequence[np.ndarray], rows: int) -> list[np.ndarray]:
        """Each forest's `(outputs, rows)`."""
        return self._sums(features, rows, self.calibration.blocks if self.calibration else self._candidates[0])

    def calibrate(self, features: Sequence[np.ndarray], rows: int) -> None:
        """Settle the block sizes on these rows, unless that is done."""
        with self._calibrating:
            if self.calibration is None and rows:
                self.calibration = Calibration(self._name, *self._choose(features), cpu.describe())

    def _choose(self, features: Sequence[np.ndarray]) -> tuple[Blocks, str]:
        if len(self._candidates) == 1:
            return self._candidates[0], "pinned" if self._pinned else "the only choice"
        nodes = [len(forest.trees.feature) for forest in self._forests]
        rows = FEWEST_SAMPLE_ROWS
        while rows < SAMPLE_ROWS and rows * (sum(nodes) + 1000 * len(features)) < SAMPLE_NODE_VISITS:
            rows *= 2
        # A short first batch is repeated, since the choice is kept for later runs.
        sample = [np.resize(feature[:rows], rows) for feature in features]
        self._sums([feature[:1] for feature in sample], 1, self._candidates[0])  # compiles, off the clock
        # Rounded, so that last night's calibration serves tonight's retrained model.
        sizes = [
            (len(forest.trees), count, len(forest.features)) for forest, count in zip(self._forests, nodes, strict=True)
        ]
        shape = self._name, self._candidates, np.round(2 * np.log2(np.add(sizes, 1))).tolist()
        return calibrate(shape, self._candidates, lambda blocks: self._sums(sample, rows, blocks))

    def _sums(self, features: Sequence[np.ndarray], rows: int, blocks: Blocks) -> list[np.ndarray]:
        sums = [np.repeat(forest.start[:, None], rows, axis=1) for forest in self._forests]
        self._engine.add(features, sums, blocks)
        return sums
