"""On every engine, a grid's sums equal those of `flat` on its pairs written out, bit for bit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from hedgerow.engines.bitslice import grid_engine, grid_layout
from hedgerow.engines.evaluator import EngineChoice
from hedgerow.forests.trees import LARGEST_WHOLE_LEAF, Linear
from hedgerow.kernels.grid import ITEM, PAIR, USER, Grid
from hedgerow.kernels.vectors import TableFeatures, Vectors
from tests.support.exact import assert_same_bits, rows_on_splits
from tests.support.random_trees import (
    FEATURES,
    evaluator_of,
    forest_of,
    random_forest,
    random_tree,
    staircase,
    symmetric_tree,
    with_whole_leaves,
)

BITSLICE = EngineChoice("bitslice")
HALVES = np.array([USER, ITEM] * 3)


@pytest.fixture
def always_fold(monkeypatch):
    monkeypatch.setattr(grid_layout, "FOLDING_COST", -1e9)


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


SHAPES = [(1, 1), (1, 2049), (2049, 1), (3, 511), (4, 513), (2, 4100), (1025, 3), (70, 90), (131, 130), (5, 1024)]


def draw_wanted(rng, grid):
    """Most of the cells, but none of some users and of some items."""
    wanted = rng.random((grid.users.rows, grid.items.rows)) < 0.9
    wanted[rng.random(grid.users.rows) < 0.2] = False
    wanted[:, rng.random(grid.items.rows) < 0.2] = False
    wanted[0, :2048] = False
    wanted[-1, -1] = True
    return np.flatnonzero(wanted)


def assert_carries_on_as_flat_does(rng, forests, choice, grid, matrix):
    """Check the whole grid, and then some of its cells from running sums."""
    evaluator = evaluator_of(forests, choice)
    assert_equals_flat(forests, evaluator, grid, matrix)
    kept = draw_wanted(rng, grid)
    so_far = {"0": rng.normal(size=(len(forests[0].start), len(kept))).astype(forests[0].start.dtype)}
    expected = evaluator_of(forests, EngineChoice("flat")).sums(Vectors.of(list(matrix[kept].T), len(kept)), so_far)
    for ours, theirs in zip(evaluator.sums(grid.take(kept), so_far), expected, strict=True):
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize("seed", range(60))
def test_folded_random_forests(always_fold, seed):
    rng = np.random.default_rng(seed)
    forests = [random_forest(rng) for _ in range(rng.integers(1, 4))]
    choice = EngineChoice("bitslice", int(rng.choice([512, 1024, 2048])), int(rng.choice([1, 2, 7, 10**6])))
    assert_carries_on_as_flat_does(rng, forests, choice, *draw_grid(rng, forests, *SHAPES[seed % len(SHAPES)]))


@pytest.mark.parametrize("axis", [USER, ITEM, PAIR])
def test_every_feature_on_one_axis(always_fold, axis):
    rng = np.random.default_rng(axis)
    forests = [random_forest(rng, leaf_counts=[600])]
    grid, matrix = draw_grid(rng, forests, 70, 80, np.full(FEATURES, axis))
    assert_carries_on_as_flat_does(rng, forests, BITSLICE, grid, matrix)


def draw_symmetric(rng, depth, values_a_leaf=1):
    tree = symmetric_tree(rng.integers(FEATURES, size=depth), rng.normal(size=(2**depth, values_a_leaf)))
    return replace(tree, threshold=tree.feature / 4 + depth, missing_right=tree.feature % 3 == 0)


@pytest.mark.parametrize("seed", range(30))
def test_folded_symmetric_trees(always_fold, seed):
    rng = np.random.default_rng(seed)
    outputs = int(rng.choice([1, 1, 3]))
    trees = [draw_symmetric(rng, depth, outputs) for depth in rng.integers(9, size=25)]
    if seed % 4 == 3:
        trees.append(draw_symmetric(rng, 9, outputs))
    if seed % 8 == 3:
        trees.append(random_tree(rng, 20, rng.normal(size=9), outputs))
    forests = [forest_of(trees, rng.choice([np.float32, np.float64]), outputs)]
    if seed % 2 == 0:
        forests.append(forest_of([replace(draw_symmetric(rng, 4), output=tree % 2) for tree in range(5)], outputs=2))
    choice = EngineChoice("bitslice", int(rng.choice([512, 1024, 2048])), int(rng.choice([1, 7, 10**6])))
    shape = [*SHAPES, (20, 2100), (600, 33), (16, 700)][seed % (len(SHAPES) + 3)]
    axes = rng.choice([USER, ITEM, PAIR] if seed % 5 == 4 else [USER, ITEM], FEATURES)
    assert_carries_on_as_flat_does(rng, forests, choice, *draw_grid(rng, forests, *shape, axes))


@pytest.mark.parametrize("leaves", [edge + step for edge in (3, 16, 32, 64, 256, 510) for step in (-1, 0, 1)])
def test_every_leaf_is_reached_around_each_table_size(always_fold, leaves):
    values = np.append(np.arange(-1, leaves, 0.5), np.nan)
    items = Vectors.of([values] * FEATURES, len(values))
    grid = Grid(np.full(FEATURES, ITEM), items.between(0, 2), items, items, {})
    for dtype in np.float32, np.float64:
        forests = [forest_of([staircase(size - 1, lambda nodes: nodes % 2 == 0) for size in (9, leaves, 40)], dtype)]
        assert_equals_flat(forests, evaluator_of(forests, BITSLICE), grid, np.tile(items.matrix(), (2, 1)))


@pytest.mark.parametrize("most_leaves", [1, 16, 64, 600, "symmetric"])
@pytest.mark.parametrize("lowest_leaf", [0, LARGEST_WHOLE_LEAF])
def test_whole_leaves(always_fold, most_leaves, lowest_leaf):
    rng = np.random.default_rng(0)
    if most_leaves == "symmetric":
        trees = [draw_symmetric(rng, depth) for depth in rng.integers(9, size=70)]
    else:
        trees = [random_tree(rng, size, rng.normal(size=50)) for size in rng.integers(most_leaves, size=70) + 1]
    forests = [with_whole_leaves(forest_of(trees), rng, lowest_leaf)]
    grid, matrix = draw_grid(rng, forests, 9, 700, np.array([USER, *[ITEM] * 5]))
    kept = draw_wanted(rng, grid)
    for range_trees in 7, 100:
        evaluator = evaluator_of(forests, EngineChoice("bitslice", range_trees=range_trees))
        assert_equals_flat(forests, evaluator, grid.take(kept), matrix[kept])


def test_trees_too_large_to_fold_for_two_users_at_once(always_fold, monkeypatch):
    monkeypatch.setattr(grid_engine, "FOLDED_BYTES", 1)
    rng = np.random.default_rng(0)
    forests = [random_forest(rng)]
    assert_carries_on_as_flat_does(rng, forests, BITSLICE, *draw_grid(rng, forests, 5, 600))


@pytest.mark.parametrize("name", ["bitslice", "walk"])
def test_linear_trees(name):
    rng = np.random.default_rng(0)
    linear = Linear(rng.normal(size=9), np.full(9, 2), rng.integers(FEATURES, size=18), rng.normal(size=18))
    forests = [forest_of([replace(random_tree(rng, 9, rng.normal(size=9)), linear=linear) for _ in range(3)])]
    assert_carries_on_as_flat_does(rng, forests, EngineChoice(name), *draw_grid(rng, forests, 3, 3000))


def test_layout_follows_the_wanted_cells():
    def grid_of(users, items):
        return Grid(HALVES, *(Vectors(np.empty(0), rows, None) for rows in (users, items, users * items)), {})

    grid = grid_of(32, 16384)
    assert grid_layout.layout_of(grid).owner_axis == USER
    assert grid_layout.layout_of(grid_of(26000, 20)).owner_axis == ITEM
    assert grid_layout.layout_of(grid_of(100, 100)) is None
    assert grid_layout.layout_of(grid.take(np.arange(0, grid.rows, 11))) is None
    assert grid_layout.layout_of(grid.take(np.flatnonzero(np.arange(grid.rows) % 11))) is not None
    layout = grid_layout.layout_of(grid.take(np.arange(0, 8 * 16384, 2)))
    assert layout.users.tolist() == list(range(8))
    assert layout.items.tolist() == list(range(0, 16384, 2))


@pytest.mark.parametrize("name", ["auto", "bitslice", "walk"])
@pytest.mark.parametrize("shape", [(8, 5000), (5000, 8), (2, 3)])
def test_calibration_and_verification_on_a_grid(name, shape):
    rng = np.random.default_rng(0)
    forests = [random_forest(rng, leaf_counts=[leaves]) for leaves in (9, 900)]
    grid, matrix = draw_grid(rng, forests, *shape, np.array([USER, ITEM, ITEM, PAIR, USER, ITEM]))
    evaluator = evaluator_of(forests, EngineChoice(name))
    evaluator.calibrate(grid)
    assert sorted(model for calibration in evaluator.calibrations for model in calibration.models) == ["0", "1"]
    assert_equals_flat(forests, evaluator, grid, matrix)
    sums = evaluator.sums(grid)
    assert evaluator.disagreement(grid, {}, sums, slice(2, 18)) is None
    sums[1][:, 5] = 12345
    assert evaluator.disagreement(grid, {}, sums, slice(2, 18)) == "1"


def test_eight_threads_share_one_engine_and_the_items():
    rng = np.random.default_rng(0)
    forests = [forest_of([random_tree(rng, 40, rng.normal(size=50)) for _ in range(50)])]
    grid, matrix = draw_grid(rng, forests, 64, 3000, HALVES)
    evaluator = evaluator_of(forests, BITSLICE)
    parts = [replace(grid, users=grid.users.between(first, first + 4)) for first in range(0, 64, 4)]
    with ThreadPoolExecutor(8) as pool:
        together = np.hstack([sums for (sums,) in pool.map(evaluator.sums, parts)])
    (expected,) = evaluator.sums(Vectors.of(list(matrix.T), len(matrix)))
    assert_same_bits(together, expected)
