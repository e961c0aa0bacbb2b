"""On every engine, a grid's sums equal those of `flat` on its pairs written out, bit for bit."""

import numpy as np
import pytest

from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.kernels.grid import ITEM, PAIR, USER, Grid
from hedgerow.kernels.vectors import TableFeatures, Vectors
from tests.support.exact import assert_same_bits, rows_on_splits
from tests.support.random_trees import random_forest


def evaluator_of(forests, choice):
    return Evaluator({str(number): forest for number, forest in enumerate(forests)}, choice)


def draw_axis(rng, forests, features, count):
    """Vectors of `count` rows that are valid for these features. Some come from a lookup, and some are indexed."""
    rows = np.vstack([rows_on_splits(forest, count + 5, rng.integers(1000)) for forest in forests])
    columns = [column.astype(rng.choice(["f4", "f8"])) for column in rng.permutation(rows).T]
    vectors = Vectors.of(columns, len(rows))
    looked_up = features[rng.random(len(features)) < 0.3]
    side = TableFeatures(looked_up, Vectors(vectors.table[looked_up], len(rows), columns))
    vectors = vectors.joined(side, rng.integers(len(rows), size=len(rows)))
    vectors = vectors.take(rng.integers(len(rows), size=count)) if rng.random() < 0.3 else vectors.between(0, count)
    values = vectors.matrix()
    vectors.table["address"][np.setdiff1d(np.arange(len(columns)), features)] = 8  # a read of these would crash
    return vectors, values


def draw_grid(rng, forests, user_count, item_count, axes=None):
    """A grid, and a `(cells, features)` matrix of the same pairs."""
    if axes is None:
        axes = rng.choice([USER, ITEM, ITEM, USER, PAIR][: rng.choice([4, 5])], len(forests[0].columns))
    users, user_values = draw_axis(rng, forests, np.flatnonzero(axes == USER), user_count)
    items, item_values = draw_axis(rng, forests, np.flatnonzero(axes == ITEM), item_count)
    pairs, matrix = draw_axis(rng, forests, np.flatnonzero(axes == PAIR), user_count * item_count)
    matrix = np.where(axes == USER, np.repeat(user_values, item_count, axis=0), matrix)
    matrix = np.where(axes == ITEM, np.tile(item_values, (user_count, 1)), matrix)
    return Grid(axes, users, items, pairs, {}), matrix


def assert_equals_flat(forests, evaluator, grid, matrix):
    expected = evaluator_of(forests, EngineChoice("flat")).sums(Vectors.of(list(matrix.T), len(matrix)))
    for ours, theirs in zip(evaluator.sums(grid), expected, strict=True):
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize("seed", range(4))
def test_every_engine_takes_a_grid_and_any_of_its_cells(engine, seed):
    rng = np.random.default_rng(seed)
    forests = [random_forest(rng, leaf_counts=[1, 2, 9, 40]) for _ in range(2)]
    grid, matrix = draw_grid(rng, forests, 5, 700)
    evaluator = evaluator_of(forests, EngineChoice(engine))
    for share in 0.9, 0.1, 0, 0:
        assert_equals_flat(forests, evaluator, grid, matrix)
        np.testing.assert_array_equal(grid.between(3, 900).matrix(), matrix[3:900])
        kept = np.flatnonzero(rng.random(grid.rows) < share)
        grid = grid.take(kept)
        matrix = matrix[kept]
