"""Builds trees and features from the arrays that several trainers' formats have in common."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hedgerow.forests.forest import Feature, Number
from hedgerow.forests.trees import Tree, Trees


def tree_from_nodes(
    left: np.ndarray,
    right: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_right: np.ndarray,
    values: np.ndarray,
    output: int | np.ndarray = 0,
    sets: Mapping[int, np.ndarray] | None = None,
    swapped: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
) -> Tree:
    """Builds a tree from arrays of shape (nodes,) that number splits and leaves together.

    Node 0 is the root, and a leaf's `left` is negative. `values` may also be (nodes, outputs). The splits marked in
    `swapped` have their children exchanged, and their missing values still reach the same child.

    With `sizes`, the arrays hold several trees of so many nodes each, whose children are numbered within their tree.
    """
    sizes = np.array([len(left)]) if sizes is None else sizes
    count = sizes.sum()
    per_node = left, right, feature, threshold, missing_right, values
    if not sizes.all() or any(len(array) != count for array in per_node):
        raise ValueError("a tree's arrays differ in length")
    is_split = left >= 0
    splits = np.flatnonzero(is_split)
    roots = np.cumsum(sizes) - sizes
    tree_of_split = np.repeat(np.arange(len(sizes)), sizes)[splits]
    if swapped is not None:
        left, right = np.where(swapped, right, left), np.where(swapped, left, right)
        missing_right = missing_right ^ swapped
    children = np.array([left[splits], right[splits]], np.int64)
    if ((children < 1) | (children >= sizes[tree_of_split])).any() or not is_split[roots][tree_of_split].all():
        raise ValueError("a tree has a child index out of range")
    children += roots[tree_of_split]

    is_used = np.zeros(count, bool)  # pruning may leave unused nodes behind
    is_used[roots] = True
    is_used[children] = True
    is_leaf = is_used & ~is_split
    splits_before: np.ndarray = np.cumsum(is_split) - is_split
    leaves_before: np.ndarray = np.cumsum(is_leaf) - is_leaf
    split_counts = np.bincount(tree_of_split, minlength=len(sizes))
    if (np.add.reduceat(is_leaf, roots, dtype=int) != split_counts + 1).any():
        raise ValueError("its nodes do not form trees: one has too many leaves, or too few")
    as_splits = splits_before[children] - splits_before[roots][tree_of_split]
    as_leaves = ~(leaves_before[children] - leaves_before[roots][tree_of_split])
    new_left, new_right = np.where(is_split[children], as_splits, as_leaves)
    return Tree(
        feature=feature[splits],
        threshold=threshold[splits],
        missing_right=missing_right[splits],
        left=new_left,
        right=new_right,
        leaves=values[is_leaf],
        output=output,
        sets={int(splits_before[node]): members for node, members in (sets or {}).items() if is_split[node]},
        node_counts=split_counts,
        leaf_places=np.flatnonzero(is_leaf),
    )


def weights_of_leaves(trees: Sequence[Tree], node_weights: Sequence[np.ndarray]) -> Callable[[], np.ndarray]:
    """Returns a `read_weights` for trees from `tree_from_nodes`, given the weights of each one's splits and leaves."""
    parts = [weights[tree.leaf_places] for tree, weights in zip(trees, node_weights, strict=True)]
    return partial(np.concatenate, parts)


def stored_weights(
    parts: Sequence[Any], sizes: Sequence[int], dtype: type, places: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Returns the leaves' weights, which are at `places` among some lists in a file that should have these sizes."""
    if list(map(len, parts)) != list(sizes):
        raise ValueError("its weights do not match its trees")
    return np.concatenate([np.asarray(part, dtype) for part in parts])[places]


def number_features(
    trees: Trees, feature_of: Callable[[int], Feature], key_count: int
) -> tuple[Trees, tuple[Feature, ...]]:
    """Returns the trees with just the features that they use numbered from 0, and those features.

    A reader marks each node with any key below `key_count`, and `feature_of` gives the feature that a key stands for.
    """
    keys = trees.features_read
    if len(keys) and not 0 <= keys.min() <= keys.max() < key_count:
        raise ValueError("a split names a column that the model does not have")
    used_keys = trees.used_features()
    number_of_key = np.searchsorted(used_keys, np.arange(key_count))
    features = tuple(feature_of(key) for key in used_keys.tolist())
    return trees.renumbered(number_of_key), features


def keyed_by_column(rules: Sequence[Number] = (Number(),)) -> Callable[[int], Feature]:
    """Returns a `feature_of` for `number_features`, for keys of the form `column * len(rules) + rule`."""
    return lambda key: Feature((key // len(rules),), rules[key % len(rules)])
