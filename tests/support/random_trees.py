"""Forests of any shape, with no trainer to limit them."""

import numpy as np

from hedgerow.forests.forest import Column, Feature, Forest, Link
from hedgerow.forests.trees import Tree, join

FEATURES = 6  # the last two are also split by sets


def random_tree(rng, leaves, cuts, values_a_leaf=1, output=0, lean=0.0, codes=300):
    """Grown by splitting leaves at random; with `lean` near 1 it is a chain."""
    nodes = leaves - 1
    children = np.zeros((nodes, 2), int)
    open_ends = [(0, 0), (0, 1)] if nodes else []
    for node in range(1, nodes):
        children[open_ends.pop(-rng.integers(1, 3) if rng.random() < lean else rng.integers(len(open_ends)))] = node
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


def forest_of(trees, dtype=np.float64, outputs=1):
    columns = tuple(Column(f"x{at}") for at in range(FEATURES))
    features = tuple(Feature((at,)) for at in range(FEATURES))
    start = np.arange(outputs, dtype=dtype) / 3
    return Forest("test", columns, features, join(trees, dtype), np.arange(len(trees)) + 1, start, Link())


def random_forest(rng, leaf_counts=(2, 9, 32, 33, 64, 65, 256, 900)):
    cuts = np.concatenate([rng.normal(size=rng.choice([1, 7, 100, 2000])), [0, -np.inf, np.inf, 1e300, 1e-300]])
    cuts = np.concatenate([cuts, np.nextafter(cuts[:20], 9)])  # pairs that are one number in float32
    most_leaves, outputs = rng.choice(leaf_counts), int(rng.choice([1, 1, 3]))
    values_a_leaf, lean = rng.choice([1, outputs]), rng.choice([0, 0.5, 1])
    codes = rng.choice([np.arange(250, 260), np.arange(700), np.arange(4000)][rng.integers(3)], 3000)
    sizes = [most_leaves, *rng.integers(1, most_leaves + 1, rng.integers(30))]
    trees = [
        random_tree(rng, size, cuts, values_a_leaf, rng.integers(outputs - values_a_leaf + 1), lean, codes)
        for size in sizes
    ]
    return forest_of(trees, rng.choice([np.float32, np.float64]), outputs)
