"""Builds trees and features from the arrays that several trainers' formats have in common."""

from collections.abc import Callable, Mapping, Sequence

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
    output: int = 0,
    sets: Mapping[int, np.ndarray] | None = None,
    swapped: np.ndarray | None = None,
) -> Tree:
    """Builds a tree from arrays of shape (nodes,) that number splits and leaves together.

    Node 0 is the root, and a leaf's `left` is negative. `values` may also be (nodes, outputs). The splits marked in
    `swapped` have their children exchanged, and their missing values still reach the same child.
    """
    count = len(left)
    if not count or any(len(array) != count for array in (right, feature, threshold, missing_right, values)):
        raise ValueError("a tree's arrays differ in length")
    is_split = left >= 0
    children = np.concatenate([left[is_split], right[is_split]])
    if ((children < 1) | (children >= count)).any() or (is_split.any() and not is_split[0]):
        raise ValueError("a tree has a child index out of range")

    is_used = np.zeros(count, bool)  # pruning may leave unused nodes behind
    is_used[0] = True
    is_used[children] = True
    is_leaf = is_used & ~is_split
    new_number = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(is_leaf, dtype=int))
    if swapped is not None:
        left, right = np.where(swapped, right, left), np.where(swapped, left, right)
        missing_right = missing_right ^ swapped
    return Tree(
        feature=feature[is_split],
        threshold=threshold[is_split],
        missing_right=missing_right[is_split],
        left=new_number[left[is_split]],
        right=new_number[right[is_split]],
        leaves=values[is_leaf],
        output=output,
        sets={int(new_number[node]): members for node, members in (sets or {}).items() if is_split[node]},
    )


def number_features(
    trees: Trees, feature_of: Callable[[int], Feature], key_count: int
) -> tuple[Trees, tuple[Feature, ...]]:
    """Returns the trees with just the features that they use numbered from 0, and those features.

    A reader marks each node with any key below `key_count`, and `feature_of` gives the feature that a key stands for.
    """
    used_keys = trees.used_features()
    if len(used_keys) and not 0 <= used_keys[0] <= used_keys[-1] < key_count:
        raise ValueError("a split names a column that the model does not have")
    number_of_key = np.searchsorted(used_keys, np.arange(key_count))
    features = tuple(feature_of(key) for key in used_keys.tolist())
    return trees.renumbered(number_of_key), features


def keyed_by_column(rules: Sequence[Number] = (Number(),)) -> Callable[[int], Feature]:
    """Returns a `feature_of` for `number_features`, for keys of the form `column * len(rules) + rule`."""
    return lambda key: Feature((key // len(rules),), rules[key % len(rules)])
