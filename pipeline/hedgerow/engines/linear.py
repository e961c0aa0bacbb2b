"""Linear trees on any engine: the engine finds each row's leaves, and their formulas are added here."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hedgerow.engines.engine import Blocks, Engine
from hedgerow.forests.trees import Linear, Trees
from hedgerow.kernels.jit import kernel
from hedgerow.kernels.vectors import Vectors, value_at


class WithLinearLeaves:
    """An `Engine` for models of which some have linear leaves. It wraps the one that `make_engine` gives."""

    def __init__(self, make_engine: Callable[[Sequence[Trees]], Engine], models: Sequence[Trees]) -> None:
        self._models = models
        self._engine = make_engine([leaf_finder(trees) if trees.linear else trees for trees in models])
        self._formulas = [_formulas_of(trees.linear) if trees.linear else None for trees in models]

    def candidates(self) -> list[Blocks]:
        return self._engine.candidates()

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        """Add each model's trees, in order, to its `(outputs, rows)` sums."""
        for first in range(0, sums[0].shape[1], blocks.tile_rows):
            rows = slice(first, first + blocks.tile_rows)
            tile = features.between(rows.start, rows.stop)
            parts = [total[:, rows].copy() for total in sums]
            # The engine adds a plain model's leaves to its sums, and a linear model's leaf numbers to zeros.
            results = [
                np.zeros((len(trees), part.shape[1])) if trees.linear else part
                for trees, part in zip(self._models, parts, strict=True)
            ]
            self._engine.add(tile, results, blocks)
            for model, trees in enumerate(self._models):
                formulas = self._formulas[model]
                if formulas is not None:
                    _add_formulas(results[model], trees.output, trees.leaves, formulas, tile.table, parts[model])
                sums[model][:, rows] = parts[model]


def _formulas_of(linear: Linear) -> tuple[np.ndarray, ...]:
    first_term = np.cumsum(np.append(0, linear.term_count))
    return linear.constant, first_term, linear.feature, linear.coefficient


def leaf_finder(trees: Trees) -> Trees:
    """Return trees with the same conditions, each of which gives its leaf's number as a separate output."""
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
    """Add the formula of each leaf in `found`, which is `(trees, rows)`, or its `plain` value if a term is missing."""
    constant, first_term, feature, coefficient = formulas
    for tree in range(len(found)):
        for row in range(found.shape[1]):
            leaf = int(found[tree, row])
            value = constant[leaf]
            missing = False
            for term in range(first_term[leaf], first_term[leaf + 1]):
                x = value_at(vectors[feature[term]], row)
                value += coefficient[term] * x
                missing |= np.isnan(x)
            sums[output[tree], row] += plain[leaf, 0] if missing else value
