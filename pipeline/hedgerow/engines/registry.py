"""The engines by name, and which of them suits a model before anything has been measured."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.engines.alveo.layout import why_not_on_card
from hedgerow.engines.alveo.protocol import LARGEST_BUILD
from hedgerow.engines.bitslice.engine import Bitslice
from hedgerow.engines.bitslice.masks import BLOCK_ROWS
from hedgerow.engines.compiled.engine import Compiled, why_not_compiled
from hedgerow.engines.engine import Engine
from hedgerow.engines.flat import Flat
from hedgerow.engines.linear import WithLinearLeaves
from hedgerow.engines.walk import Walk
from hedgerow.forests.trees import Trees
from hedgerow.kernels import cpu

ENGINES: dict[str, Callable[[Sequence[Trees]], Engine]] = {
    "bitslice": Bitslice,
    "walk": Walk,
    "compiled": Compiled,
    "flat": Flat,
}


def refusal(name: str, trees: Trees) -> str | None:
    """Why the engine cannot take these trees, if it cannot."""
    if name == "alveo":
        return why_not_on_card(trees, LARGEST_BUILD)
    return why_not_compiled(trees) if name == "compiled" else None


def make_engine(name: str, models: Sequence[Trees]) -> Engine:
    return WithLinearLeaves(ENGINES[name], models) if any(trees.linear for trees in models) else ENGINES[name](models)


class Costs(NamedTuple):
    """Rough nanoseconds a row, fitted on one AVX-512 machine."""

    bitslice: float
    walk: float

    @classmethod
    def of(cls, trees: Trees) -> "Costs":
        nodes, features = len(trees.feature), len(trees.used_features())
        a_node = 0.005 if nodes < 200_000 else 0.015  # beyond that, its masks outgrow the caches
        lookups = (len(trees) + nodes / 254) * trees.leaves.shape[1]
        bitslice = (a_node * nodes + 0.06 * lookups + 0.4 * features) * (1 if cpu.AVX512 else 3)
        levels = 1.4 * np.log2(trees.leaf_count).sum()
        return cls(bitslice, walk=1.2 * levels + len(trees) * trees.leaves.shape[1] + features)

    def likely_engine(self, rows: int) -> str:
        """A few rows cost `bitslice` as much as a whole block."""
        return "bitslice" if self.bitslice * max(rows, BLOCK_ROWS) < self.walk * rows else "walk"
