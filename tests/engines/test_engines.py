"""Every engine equals `flat`, bit for bit, whatever the forest, the rows and the block sizes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.engines.registry import make_engine
from hedgerow.forests.trees import LARGEST_WHOLE_LEAF, Linear, Tree, join
from hedgerow.kernels import cpu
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

FLAT = EngineChoice("flat")
FAST = pytest.mark.parametrize("fast", ["bitslice", "walk"])
LAYOUTS = [
    lambda column: column,
    np.ascontiguousarray,
    lambda column: column.astype(np.float32),
    lambda column: column.astype(np.float32)[::-1],
]


def assert_equals_flat(forests, features, choice):
    rows = len(features[0])
    expected = evaluator_of(forests, FLAT).sums(Vectors.of(features, rows))
    for ours, theirs in zip(evaluator_of(forests, choice).sums(Vectors.of(features, rows)), expected, strict=True):
        assert_same_bits(ours, theirs)


def test_flat_on_a_tree_small_enough_to_check_by_eye():
    # x0 > 1, or missing: 30. Otherwise x1 in {2, 5}: 20. Otherwise 10.
    arrays = [0, 1], [1.0, 0], [True, False], [1, ~0], [~2, ~1], [10, 20, 30]
    tree = Tree(*map(np.array, arrays), sets={1: np.array([5, 2])})
    features = np.array([[1, 1.5, np.nan, 0, 0, 0, 0], [0, 2, 2, 2, 5, 2.5, np.nan]])
    (scores,) = evaluator_of([forest_of([tree, tree])], FLAT).sums(Vectors.of(list(features), 7))
    assert scores.tolist() == [[20, 60, 60, 40, 40, 20, 20]]


def test_linear_leaf_rounds_its_product_before_adding_it():
    rng = np.random.default_rng(0)
    constant, coefficient = rng.normal(size=(2, 1))
    formula = Linear(constant, term_count=np.ones(1, int), feature=np.zeros(1, int), coefficient=coefficient)
    forest = forest_of([replace(random_tree(rng, 1, [0]), linear=formula)])
    values = rng.normal(size=1000)
    (scores,) = evaluator_of([forest], FLAT).sums(Vectors.of([values], len(values)))
    assert_same_bits(scores[0], constant + coefficient * values)


@pytest.mark.parametrize("seed", range(60))
@FAST
def test_random_forests_rows_and_blocks(fast, seed):
    rng = np.random.default_rng(seed)
    forests = [random_forest(rng) for _ in range(rng.integers(1, 4))]
    rows = np.concatenate([rows_on_splits(forest, rng.integers(1, 2500), seed) for forest in forests])
    if seed % 3 == 0:
        rows = np.nan_to_num(rows, posinf=np.inf, neginf=-np.inf)
    first_layout = 2 if seed % 4 == 0 else 0  # some seeds have only float32
    features = [LAYOUTS[rng.integers(first_layout, 4)](column) for column in rows.T]
    blocks = int(rng.choice([512, 1024, 2048])), int(rng.choice([1, 2, 7, 64, 10**6]))
    assert_equals_flat(forests, features, EngineChoice(fast, *blocks))


@pytest.mark.parametrize("rows", [edge + step for edge in (1, 64, 512, 1024, 2048, 4096) for step in (-1, 0, 1)])
@FAST
def test_rows_around_each_block_size(fast, rows):
    forest = random_forest(np.random.default_rng(1))
    features = list(np.ascontiguousarray(rows_on_splits(forest, rows).T))
    for tile_rows in 512, 1024, 2048:
        assert_equals_flat([forest], features, EngineChoice(fast, tile_rows))


def by_user(rows, rng):
    """The first columns made constant within users of any size, but for one stray value."""
    users = np.repeat(np.arange(len(rows)), rng.choice([1, 2, 100, 127, 128, 129, 1000, 5000], len(rows)))[: len(rows)]
    rows = np.hstack([rows[users, :3], rows[:, 3:]])
    rows[rng.integers(len(rows)), :3] = 0.25
    return rows


@pytest.mark.parametrize("name", ["bitslice", "compiled"])
@pytest.mark.parametrize("seed", range(8))
def test_features_that_are_common_to_a_user(name, seed):
    rng = np.random.default_rng(seed)
    forest = random_forest(rng, leaf_counts=[2, 9, 40])
    rows = by_user(rows_on_splits(forest, 9000, seed), rng)
    features = list(np.ascontiguousarray(rows.T, np.float32 if seed % 2 else np.float64))
    assert_equals_flat([forest], features, EngineChoice(name, range_trees=int(rng.choice([1, 7, 99]))))


@pytest.mark.parametrize("most_leaves", [32, 64, 256, 600])
@pytest.mark.parametrize("lowest_leaf", [0, LARGEST_WHOLE_LEAF])
def test_whole_leaves(most_leaves, lowest_leaf):
    rng = np.random.default_rng(most_leaves)
    sizes = most_leaves, *rng.integers(1, 32, 70)
    forest = forest_of([random_tree(rng, size, rng.normal(size=50)) for size in sizes])
    forest = with_whole_leaves(forest, rng, lowest_leaf)
    features = list(rows_on_splits(forest, 1100).T)
    for range_trees in 1, 33, 100:
        assert_equals_flat([forest], features, EngineChoice("bitslice", range_trees=range_trees))


@pytest.mark.parametrize("lookup_widths", [(1, 1), (16, 17), (64, 3), (65, 130)])
def test_lookups_around_each_width_of_gather(lookup_widths):
    rng = np.random.default_rng(0)
    rows = 1500
    features = rng.permutation(sum(lookup_widths))
    vectors = Vectors.of([np.zeros(rows)] * len(features), rows)
    in_runs = np.arange(rows) // 100
    scattered = rng.integers(40, size=rows)
    for numbers, index in zip(np.split(features, lookup_widths[:1]), [in_runs, scattered], strict=True):
        values = Vectors.of(list(rng.uniform(0, 6, (len(numbers), 40))), 40)
        vectors = vectors.joined(TableFeatures(np.sort(numbers), values), index)
    stairs = staircase(5, lambda nodes: nodes < 0)
    trees = [replace(stairs, feature=stairs.feature + number, leaves=rng.normal(size=6)) for number in features]
    forests = [forest_of(trees, column_count=len(features))]
    (ours,) = evaluator_of(forests, EngineChoice("bitslice")).sums(vectors)
    assert_same_bits(ours, evaluator_of(forests, FLAT).sums(vectors)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(8))
def test_any_columns_of_a_row_major_matrix(dtype, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.uniform(0, 6, (2500, rng.choice([2, 5, 17, 40]))).astype(dtype)[:: [1, 2, -1][seed % 3]]
    columns = np.flatnonzero(rng.random(matrix.shape[1]) < [1, 0.7][seed % 2])
    features = [matrix[:, column] for column in (rng.permutation(columns) if seed % 4 == 3 else columns)]
    stairs = staircase(5, lambda nodes: nodes < 0)
    trees = [replace(stairs, feature=stairs.feature + n, leaves=rng.normal(size=6)) for n in range(len(features))]
    assert_equals_flat([forest_of(trees, column_count=len(features))], features, EngineChoice("bitslice", 1024))


def draw_symmetric(rng, depth, values_a_leaf=1, output=0):
    """A tree whose every level has a threshold of its own or, on the last feature, a set."""
    tree = symmetric_tree(np.arange(depth), rng.normal(size=(2**depth, values_a_leaf)))
    level = tree.feature
    feature = rng.integers(FEATURES, size=depth)[level]
    sets = rng.integers(9, size=(depth, 3))
    return replace(
        tree,
        feature=feature,
        threshold=rng.normal(size=depth)[level],
        missing_right=level % 2 == 0,
        output=output,
        sets={node: sets[level[node]] for node in np.flatnonzero(feature == FEATURES - 1) if depth < 13},
    )


@pytest.mark.parametrize("depth", range(17))
def test_symmetric_trees_of_every_depth(depth):
    rng = np.random.default_rng(depth)
    values_a_leaf = int(rng.choice([1, 2]))
    depths = [depth, depth, *rng.integers(min(depth, 11) + 1, size=9), depth]
    trees = [draw_symmetric(rng, levels, values_a_leaf, rng.integers(3 - values_a_leaf)) for levels in depths]
    forest = forest_of(trees, [np.float32, np.float64][depth % 2], outputs=2)
    assert forest.trees.is_symmetric
    forests = [forest, random_forest(rng, leaf_counts=[40])]
    choice = EngineChoice("bitslice", int(rng.choice([512, 1024, 2048])), int(rng.choice([1, 2, 99])))
    assert_equals_flat(forests, list(rows_on_splits(forest, 3000).T), choice)


NEARLY_SYMMETRIC = {
    "feature": {"feature": np.array([0, 1, 1, 5, 5, 5, 4])},
    "threshold": {"threshold": np.array([0, 1, 2, 0, 0, 0, 0.0])},
    "missing value": {"missing_right": np.arange(7) == 2},
    "member": {"sets": {3: [1, 2], 4: [1, 2], 5: [1, 3], 6: [1, 3]}},
    "size of set": {"sets": {3: [1, 2], 4: [1, 2], 5: [1, 2], 6: [2]}},
    "order of nodes": {"left": np.array([1, 5, 3, ~0, ~2, ~4, ~6])},
    "order of leaves": {"right": np.array([2, 4, 6, ~3, ~1, ~5, ~7])},
}


@pytest.mark.parametrize("difference", NEARLY_SYMMETRIC)
def test_nearly_symmetric_trees(difference):
    tree = symmetric_tree(np.array([5, 1, 0]), np.arange(8.0))
    tree = replace(tree, sets={node: [1, 2] for node in range(3, 7)})
    assert forest_of([tree]).trees.is_symmetric
    forest = forest_of([tree, replace(tree, **NEARLY_SYMMETRIC[difference])])
    assert not forest.trees.is_symmetric
    assert_equals_flat([forest], list(rows_on_splits(forest, 3000).T), EngineChoice("bitslice"))


@pytest.mark.parametrize("cuts", [edge + step for edge in (2, 31, 63, 127, 254, 255, 509, 763) for step in (-1, 0, 1)])
@pytest.mark.parametrize("missing_right", [lambda nodes: nodes < len(nodes) // 2, lambda nodes: nodes != 0])
@FAST
def test_thresholds_and_leaves_around_each_table_size(fast, cuts, missing_right):
    forest = forest_of([staircase(cuts, missing_right)] * 2)
    values = np.append(np.arange(-1, cuts + 1, 0.5), np.nan)
    for dtype in np.float32, np.float64:
        assert_equals_flat([forest], [values.astype(dtype)], EngineChoice(fast))


@pytest.mark.parametrize("zero", [0.0, -0.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_that_differ_in_one_byte_or_only_in_sign(dtype, zero):
    size = np.dtype(dtype).itemsize
    one = np.array([1], dtype).view(f"u{size}")
    steps = np.array([byte << shift for byte in (1, 0x7F, 0x80, 0xFF) for shift in range(0, 8 * size, 8)], one.dtype)
    values = np.concatenate([one ^ steps, steps]).view(dtype)
    values = np.concatenate([values, -values, np.array([1, -1, np.inf, -np.inf], dtype)])
    cuts = np.unique(np.append(values[np.isfinite(values) & (values != 0)], zero))
    tree = replace(staircase(len(cuts), lambda nodes: nodes < 0), threshold=cuts)
    assert_equals_flat([forest_of([tree])], [values], EngineChoice("bitslice"))


@pytest.mark.parametrize("sets", [127, 128, 129, 257])
@pytest.mark.parametrize("spacing", [1, 1000])
def test_category_sets_around_each_slab(sets, spacing):
    members = spacing * np.arange(sets + 1.0)
    tree = staircase(sets, lambda nodes: nodes < sets - 1)
    tree = replace(tree, sets={node: members[node + 1 :] for node in range(sets)})
    values = np.append(members, [np.nan, -1, 0.5, 1e9])
    assert_equals_flat([forest_of([tree])], [values], EngineChoice("bitslice"))


@FAST
def test_eight_threads_share_one_engine(fast):
    rng = np.random.default_rng(0)
    forest = forest_of([random_tree(rng, 40, rng.normal(size=50)) for _ in range(50)])
    batches = [list(rows_on_splits(forest, 20_000, seed).T) for seed in range(16)]
    evaluator = evaluator_of([forest], EngineChoice(fast))
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda batch: evaluator.sums(Vectors.of(batch, 20_000))[0], batches))
    for batch, scores in zip(batches, together, strict=True):
        assert_same_bits(scores, evaluator.sums(Vectors.of(batch, 20_000))[0])


@pytest.mark.parametrize("seed", range(10))
def test_ranges_of_trees_add_up_to_the_whole(seed, engine):
    rng = np.random.default_rng(seed)
    forest = random_forest(rng)
    features = list(rows_on_splits(forest, 100).T)
    trees = forest.trees
    sums = np.repeat(forest.start[:, None], 100, axis=1)
    for first, last in pairwise(np.unique([0, *rng.integers(len(trees), size=3), len(trees)]).tolist()):
        part = make_engine(engine, [trees.between(first, last)])
        part.add(Vectors.of(features, 100), [sums], part.candidates()[0])
    assert_same_bits(sums, evaluator_of([forest], FLAT).sums(Vectors.of(features, 100))[0])


def test_nodes_on_a_cycle_never_reach_a_kernel():
    arrays = [0, 0, 0], [0.0] * 3, [False] * 3, [~0, 2, 1], [~1, ~2, ~3], [0.0] * 4
    with pytest.raises(ValueError, match="cycle"):
        join([Tree(*map(np.array, arrays))], np.float64)


@pytest.mark.slow
@pytest.mark.parametrize("level", cpu.LEVELS[cpu.LEVELS.index(cpu.LEVEL) + 1 :], ids=lambda level: level.name)
def test_kernels_compiled_for_a_narrower_cpu(level):
    run_engine_tests({"NUMBA_CPU_FEATURES": level.flags})


@pytest.mark.slow
@pytest.mark.skipif(cpu.BYTE_PERMUTES, reason="this CPU runs that code itself")
def test_the_code_for_avx512_with_its_permutes_imitated(tmp_path):
    run_engine_tests({"HEDGEROW_CACHE": str(tmp_path)}, "-p", "tests.support.as_avx512")


def run_engine_tests(settings, *options):
    links = __file__.replace("engines/test_engines", "predict/test_links")
    grids = __file__.replace("test_engines", "test_grids")
    command = [sys.executable, "-m", "pytest", "-q", *options, __file__, grids, links]
    finished = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout[-3000:]
