"""Linear trees on any engine: the engine finds each row's leaves, and their formulas are added here."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hedgerow.engines.engine import Blocks, Engine
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import kernel
from hedgerow.kernels.vectors import Vectors, value_at


class WithLinearLeaves:
    def __init__(self, make_engine: Callable[[Sequence[Trees]], Engine], models: Sequence[Trees]) -> None:
        self._models = models
        self._engine = make_engine([leaf_finder(trees) if trees.linear else trees for trees in models])
        self._first_term = [trees.linear and np.cumsum(np.append(0, trees.linear.term_count)) for trees in models]

    def candidates(self) -> list[Blocks]:
        return self._engine.candidates()

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        for first in range(0, sums[0].shape[1], blocks.tile_rows):
            rows = slice(first, first + blocks.tile_rows)
            own_features, parts = features.between(rows.start, rows.stop), [total[:, rows].copy() for total in sums]
            found = [
                np.zeros((len(trees), part.shape[1])) if trees.linear else part
                for trees, part in zip(self._models, parts, strict=True)
            ]
            self._engine.add(own_features, found, blocks)
            for at, trees in enumerate(self._models):
                if linear := trees.linear:
                    formulas = linear.constant, self._first_term[at], linear.feature, linear.coefficient
                    _add_formulas(found[at], trees.output, trees.leaves, formulas, own_features.table, parts[at])
                sums[at][:, rows] = parts[at]


def leaf_finder(trees: Trees) -> Trees:
    """The same splits, with each tree giving its leaf's number as an output of its own."""
    numbers = np.arange(len(trees.leaves), dtype=np.float64)[:, None]
    return replace(trees, output=np.arange(len(trees), dtype=np.int32), leaves=numbers, linear=None)


@kernel
def _add_formulas(
    found: np.ndarray,
    output: np.ndarray,
    plain: np.ndarray,
    formulas: tuple[np.ndarray, ...],
    vectors: np.ndarray,
    sums: np.ndarray,
) -> None:
    constant, first_term, feature, coefficient = formulas
    for tree in range(len(found)):
        for row in range(found.shape[1]):
            leaf = int(found[tree, row])
            value, missing = constant[leaf], False
            for term in range(first_term[leaf], first_term[leaf + 1]):
                x = value_at(vectors[feature[term]], row)
                value, missing = value + coefficient[term] * x, missing | np.isnan(x)
            sums[output[tree], row] += plain[leaf, 0] if missing else value
