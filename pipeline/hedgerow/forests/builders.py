"""What several readers need to build a Forest."""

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
    """From arrays over splits and leaves alike, where a leaf's `left` is negative and node 0 is the root.

    The splits in `swapped` have their children exchanged, and their missing values still reach the same child.
    """
    count = len(left)
    if not count or any(len(own) != count for own in (right, feature, threshold, missing_right, values)):
        raise ValueError("a tree's arrays differ in length")
    is_split = left >= 0
    children = np.concatenate([left[is_split], right[is_split]])
    if ((children < 1) | (children >= count)).any() or (is_split.any() and not is_split[0]):
        raise ValueError("a tree has a child index out of range")
    is_leaf = np.zeros(count, bool)  # pruning may leave unused nodes behind
    is_leaf[np.append(children, 0)] = True
    is_leaf &= ~is_split
    number = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(is_leaf))
    if swapped is not None:
        left, right = np.where(swapped, right, left), np.where(swapped, left, right)
        missing_right = missing_right ^ swapped
    return Tree(
        feature=feature[is_split],
        threshold=threshold[is_split],
        missing_right=missing_right[is_split],
        left=number[left[is_split]],
        right=number[right[is_split]],
        leaves=values[is_leaf],
        output=output,
        sets={int(number[node]): members for node, members in (sets or {}).items() if is_split[node]},
    )


def number_features(trees: Trees, feature_of: Callable[[int], Feature], keys: int) -> tuple[Trees, tuple[Feature, ...]]:
    """Readers mark nodes with any key below `keys`. This numbers just the features that are used."""
    used = trees.used_features()
    if len(used) and not 0 <= used[0] <= used[-1] < keys:
        raise ValueError("a split names a column that the model does not have")
    return trees.renumbered(np.searchsorted(used, np.arange(keys))), tuple(map(feature_of, used.tolist()))


def keyed_by_column(rules: Sequence[Number] = (Number(),)) -> Callable[[int], Feature]:
    """For keys of the form `column * len(rules) + rule`."""
    return lambda key: Feature((key // len(rules),), rules[key % len(rules)])
