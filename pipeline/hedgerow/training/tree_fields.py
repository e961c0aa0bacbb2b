"""Restates grown trees as the fields of LightGBM's text format. Many go together, since most trees are small."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.bins.search import MISSING
from hedgerow.forests.lightgbm import CATEGORICAL, DEFAULT_LEFT, WORD_BITS
from hedgerow.ragged import counting_within, starts_for
from hedgerow.training.feature_bins import FeatureBins
from hedgerow.training.grown_tree import GrownTree
from hedgerow.training.histograms import BINS
from hedgerow.training.threads import map_on_threads
from hedgerow.values.arrays import from_numpy, from_texts

MISSING_NAN = 2 << 2  # in `decision_type`
NODES_AT_ONCE = 1 << 14
NO_CODE = -1
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class _Features(NamedTuple):
    """What the trainer's features and bins stand for in the model. Each array has a row for every feature."""

    numbers: np.ndarray  # a page has that of its column's own feature
    is_category: np.ndarray
    thresholds: np.ndarray  # above each bin of a number. The last is infinite, so only missing values go right of it.
    codes: np.ndarray  # of each bin of a category

    @classmethod
    def of(cls, features: Sequence[FeatureBins]) -> "_Features":
        thresholds = np.full((len(features), BINS), np.inf)
        codes = np.full((len(features), BINS), NO_CODE)
        for number, feature in enumerate(features):
            bins = feature.bin_count
            thresholds[number, : bins - 1] = feature.cuts
            codes[number, :bins] = feature.page.codes if feature.page else np.arange(bins)
        numbers = [feature.page.owner if feature.page else number for number, feature in enumerate(features)]
        return cls(np.array(numbers), np.array([feature.is_category for feature in features]), thresholds, codes)


def tree_fields(
    trees: Sequence[GrownTree], features: Sequence[FeatureBins], threads: int | None
) -> Iterator[dict[str, object]]:
    """Yields each tree's fields by their keys. One that the tree lacks is None."""
    described = _Features.of(features)
    trees_at_once = max(1, NODES_AT_ONCE // max(len(tree.splits) for tree in trees))
    groups = [trees[first : first + trees_at_once] for first in range(0, len(trees), trees_at_once)]
    for fields in map_on_threads(partial(_fields_of, features=described), groups, threads):
        for values in zip(*fields.values(), strict=True):
            yield dict(zip(fields, values, strict=True))


def _fields_of(trees: Sequence[GrownTree], features: _Features) -> dict[str, list]:
    """Gives for each key a list, with every tree's value."""
    nodes = GrownTree._make(np.concatenate(parts, dtype=parts[0].dtype) for parts in zip(*trees, strict=True))
    node_counts = np.array([len(tree.splits) for tree in trees])
    split_counts = node_counts // 2
    leaf_counts = split_counts + 1
    left = nodes.splits["left"] + starts_for(node_counts)[:-1].repeat(node_counts)
    is_split = left != np.arange(len(left))
    is_leaf = ~is_split
    numbers = np.empty(len(left), np.int64)  # in each tree, splits count from 0 up, and leaves from -1 down
    numbers[is_split] = counting_within(split_counts)
    numbers[is_leaf] = -1 - counting_within(leaf_counts)

    splits = nodes.splits.compress(is_split)
    is_category = features.is_category[splits["feature"]]
    goes_right = np.unpackbits(splits["goes_right"].view(np.uint8), axis=1, bitorder="little").view(bool)
    missing_right = goes_right[:, MISSING]
    right_bin_counts = np.bitwise_count(splits["goes_right"]).sum(axis=1, dtype=np.int64) - missing_right
    left_bin_counts = MISSING - right_bin_counts  # the bins below `MISSING` are those of values
    thresholds = features.thresholds[splits["feature"], left_bin_counts - 1]

    # LightGBM sends missing and unseen categories right, so the set is the other side, which becomes the left.
    is_swapped = is_category & ~missing_right
    is_member = (goes_right != missing_right[:, None])[is_category]
    words, word_starts = _sets_of(is_member, splits["feature"][is_category], features.codes)
    set_starts = starts_for(is_category)[starts_for(split_counts)]
    set_counts = np.diff(set_starts)
    thresholds[is_category] = counting_within(set_counts)  # a set's number stands in for the threshold
    first_words = word_starts[set_starts]
    set_ends = _texts(word_starts[1:] - first_words[:-1].repeat(set_counts), set_counts)

    left = left[is_split]
    right = left + 1
    decisions = MISSING_NAN | np.where(is_category, CATEGORICAL, np.where(missing_right, 0, DEFAULT_LEFT))
    return {
        "num_leaves": leaf_counts.tolist(),
        "num_cat": set_counts.tolist(),
        "split_feature": _texts(features.numbers[splits["feature"]], split_counts),
        "split_gain": _texts(_rounded(splits["gain"]), split_counts),
        "threshold": _texts(thresholds, split_counts),
        "decision_type": _texts(decisions, split_counts),
        "left_child": _texts(numbers[np.where(is_swapped, right, left)], split_counts),
        "right_child": _texts(numbers[np.where(is_swapped, left, right)], split_counts),
        "leaf_value": _texts(nodes.value[is_leaf, 0], leaf_counts),
        "leaf_weight": _texts(nodes.weight[is_leaf], leaf_counts),
        "leaf_count": _texts(nodes.rows[is_leaf], leaf_counts),
        "internal_value": _texts(_rounded(nodes.value[is_split, 0]), split_counts),
        "internal_weight": _texts(_rounded(nodes.weight[is_split]), split_counts),
        "internal_count": _texts(nodes.rows[is_split], split_counts),
        "cat_boundaries": [f"0 {ends}" if ends else None for ends in set_ends],
        "cat_threshold": [text or None for text in _texts(words, np.diff(first_words))],
        "is_linear": [0] * len(trees),
        "shrinkage": [1] * len(trees),
    }


def _sets_of(is_member: np.ndarray, features: np.ndarray, all_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives sets as LightGBM holds them: words with a bit for each code, as far as a set's greatest; and their starts.

    `is_member` is `(sets, bins)`, and `features` has the feature of each set.
    """
    sets, bins = np.divmod(np.flatnonzero(is_member), BINS)
    codes = all_codes[features[sets], bins]
    sets = sets[codes != NO_CODE]
    word_numbers, bits = np.divmod(codes[codes != NO_CODE], WORD_BITS)
    last_words = np.zeros(len(is_member), np.int64)
    np.maximum.at(last_words, sets, word_numbers)
    starts = starts_for(last_words + 1)
    words = np.zeros(starts[-1], np.int64)
    np.add.at(words, starts[sets] + word_numbers, 1 << bits)
    return words, starts


def _texts(values: np.ndarray, counts: np.ndarray) -> list[str]:
    """Writes each run of the values, with spaces between. A float has the fewest digits that read back the same."""
    runs = pa.LargeListArray.from_arrays(from_numpy(starts_for(counts)), from_numpy(values).cast(pa.large_string()))
    return pc.binary_join(runs, from_texts([" "])[0]).to_pylist()


def _rounded(values: np.ndarray) -> np.ndarray:
    """Shortens the fields that no score depends on."""
    return values.clip(-LARGEST_FLOAT32, LARGEST_FLOAT32).astype(np.float32)
