"""Forests of any shape, with no trainer to limit them."""

from dataclasses import replace

import numpy as np

from hedgerow.engines.evaluator import Evaluator
from hedgerow.forests.forest import Column, Feature, Forest, Link
from hedgerow.forests.trees import LARGEST_WHOLE_LEAF, Tree, join

FEATURES = 6  # the last two are also split by sets


def random_tree(rng, leaves, cuts, values_a_leaf=1, output=0, lean=0.0, codes=300):
    """Grow a tree by splitting leaves at random. With `lean` near 1 it is a chain."""
    nodes = leaves - 1
    children = np.zeros((nodes, 2), int)
    open_ends = [(0, 0), (0, 1)] if nodes else []
    for node in range(1, nodes):
        grows_newest = rng.random() < lean
        end = -rng.integers(1, 3) if grows_newest else rng.integers(len(open_ends))
        children[open_ends.pop(end)] = node
        open_ends += [(node, 0), (node, 1)]
    for leaf, end in zip(rng.permutation(len(open_ends)), open_ends, strict=True):
        children[end] = ~leaf
    feature = rng.integers(FEATURES, size=nodes)
    is_set = (feature >= FEATURES - 2) & (rng.random(nodes) < 0.8)
    return Tree(
        feature=feature,
        threshold=rng.choice(cuts, nodes),
        missing_right=(rng.random(nodes) < 0.5) & (feature > 0) | (feature == 1),
        left=children[:, 0],
        right=children[:, 1],
        leaves=rng.normal(size=(leaves, values_a_leaf)) * 10.0 ** rng.integers(-6, 6),
        output=output,
        sets={
            node: rng.choice(codes if feature[node] % 2 else 9, rng.integers(9) ** 2) for node in np.flatnonzero(is_set)
        },
    )


def symmetric_tree(features, values):
    """Write out a tree with a split at zero on each level. The first of `features` gives the leaf's lowest bit."""
    node_count = 2 ** len(features) - 1
    children = np.arange(1, 2 * node_count + 1)
    children = np.where(children < node_count, children, ~(children - node_count))
    feature = np.repeat(features[::-1], 2 ** np.arange(len(features)))
    leaves = values.reshape(node_count + 1, -1)
    return Tree(feature, np.zeros(node_count), np.zeros(node_count, bool), children[::2], children[1::2], leaves)


def forest_of(trees, dtype=np.float64, outputs=1, column_count=FEATURES):
    """Make a forest of these trees, over plain columns."""
    columns = tuple(Column(f"x{column}") for column in range(column_count))
    features = tuple(Feature((column,)) for column in range(column_count))
    start = np.arange(outputs, dtype=dtype) / 3
    return Forest("test", columns, features, join(trees, dtype), np.arange(len(trees)) + 1, start, Link())


def random_forest(rng, leaf_counts=(2, 9, 32, 33, 64, 65, 256, 900)):
    """Make a forest of up to 30 trees, the largest of which has one of `leaf_counts` leaves."""
    cuts = np.concatenate([rng.normal(size=rng.choice([1, 7, 100, 2000])), [0, -np.inf, np.inf, 1e300, 1e-300]])
    cuts = np.concatenate([cuts, np.nextafter(cuts[:20], 9)])  # pairs that are one number in float32
    most_leaves = rng.choice(leaf_counts)
    outputs = int(rng.choice([1, 1, 3]))
    values_a_leaf = rng.choice([1, outputs])
    lean = rng.choice([0, 0.5, 1])
    code_ranges = np.arange(250, 260), np.arange(700), np.arange(4000)
    codes = rng.choice(code_ranges[rng.integers(3)], 3000)
    sizes = [most_leaves, *rng.integers(1, most_leaves + 1, rng.integers(30))]
    trees = [
        random_tree(rng, size, cuts, values_a_leaf, rng.integers(outputs - values_a_leaf + 1), lean, codes)
        for size in sizes
    ]
    return forest_of(trees, rng.choice([np.float32, np.float64]), outputs)


def with_whole_leaves(forest, rng, lowest=0):
    """The same trees, with leaves such as a rough model has."""
    leaves = rng.integers(lowest, LARGEST_WHOLE_LEAF, forest.trees.leaves.shape, endpoint=True)
    trees = replace(forest.trees, leaves=leaves.astype(np.float32), has_small_whole_leaves=True)
    return replace(forest, trees=trees, start=np.zeros(len(forest.start), np.float32))


def staircase(cuts, missing_right):
    """A chain in which every leaf is reached: leaf k takes the values that pass just k cuts."""
    nodes = np.arange(cuts)
    right = np.append(nodes[1:], ~cuts)
    return Tree(0 * nodes, 1.0 * nodes, missing_right(nodes), ~nodes, right, np.sqrt(np.arange(cuts + 1.0)))


def evaluator_of(forests, choice):
    return Evaluator({str(number): forest for number, forest in enumerate(forests)}, choice)
