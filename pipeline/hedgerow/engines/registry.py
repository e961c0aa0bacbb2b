"""The engines by name, and which of them suits a model before anything has been measured."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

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


def unit_of_rows(name: str) -> str:
    """What an engine calls the rows that it takes at a time."""
    return "batch" if name == "alveo" else "tile"


def refusal(name: str, trees: Trees) -> str | None:
    """Why the CPU engine cannot take these trees, if it cannot."""
    return why_not_compiled(trees) if name == "compiled" else None


def make_engine(name: str, models: Sequence[Trees]) -> Engine:
    """The CPU engine of this name, prepared for some models' trees."""
    return WithLinearLeaves(ENGINES[name], models) if any(trees.linear for trees in models) else ENGINES[name](models)


class Costs(NamedTuple):
    """Rough nanoseconds a row, fitted on one AVX-512 machine."""

    bitslice: float
    walk: float
    is_symmetric: bool

    @classmethod
    def of(cls, trees: Trees) -> "Costs":
        nodes = trees.node_count
        features = len(trees.used_features())
        values_a_leaf = trees.leaves.shape[1]
        if trees.is_symmetric:  # which need no routing, but whose leaves may lie in a distant cache
            tree_cost = (0.06 * np.maximum(1, np.sqrt(trees.leaf_count / 128))).sum() * values_a_leaf
        else:
            node_cost = 0.005 if nodes < 200_000 else 0.015  # beyond that, its masks outgrow the caches
            tree_cost = node_cost * nodes + 0.06 * (len(trees) + nodes / 254) * values_a_leaf
        bitslice = tree_cost + 0.4 * features
        levels_walked = 1.4 * np.log2(trees.leaf_count).sum()
        walk = 1.2 * levels_walked + len(trees) * values_a_leaf + features
        return cls(bitslice if cpu.AVX512 else 3 * bitslice, walk, trees.is_symmetric)

    def on(self, engine: str) -> float:
        """The cost on one of the two engines whose blocks are calibrated."""
        return {"bitslice": self.bitslice, "walk": self.walk}[engine]

    def likely_engine(self, rows: int) -> str:
        """A few rows cost `bitslice` as much as a whole block."""
        if self.is_symmetric:  # a block then costs so little that preparing every node for `walk` would not pay
            return "bitslice"
        return "bitslice" if self.bitslice * max(rows, BLOCK_ROWS) < self.walk * rows else "walk"
