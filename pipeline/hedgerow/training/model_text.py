"""Writes grown trees in LightGBM's text format."""

import json
from collections.abc import Sequence

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.config.training_file import TrainSpec
from hedgerow.forests.lightgbm import CATEGORICAL, DEFAULT_LEFT
from hedgerow.training.feature_bins import FeatureBins, without_pages
from hedgerow.training.grown_tree import GrownTree

MISSING_NAN = 2 << 2  # in `decision_type`


def model_text(spec: TrainSpec, features: Sequence[FeatureBins], rounds: Sequence[Sequence[GrownTree]]) -> str:
    """Gives the whole content of a model's file. Each round has a tree for each output."""
    outputs = len(rounds[0])
    trees = [tree for round_trees in rounds for tree in round_trees]
    sections = [f"Tree={number}\n{_tree_lines(tree, features)}\n\n" for number, tree in enumerate(trees)]
    columns = without_pages(features)
    header = {
        "version": "v4",
        "num_class": outputs,
        "num_tree_per_iteration": outputs,
        "label_index": 0,
        "max_feature_idx": len(columns) - 1,
        "objective": _objective(spec, outputs),
        "feature_names": [feature.column.name.replace(" ", "_") for feature in columns],
        "feature_infos": [_feature_info(feature) for feature in columns],
        "tree_sizes": [len(section) for section in sections],
    }
    lists = [feature.column.categories for feature in columns if feature.column.categories is not None]
    categories = json.dumps(lists)
    return f"tree\n{_lines(header)}\n{''.join(sections)}end of trees\n\npandas_categorical:{categories}\n"


def _objective(spec: TrainSpec, outputs: int) -> str | None:
    """Names the objective, from which a reader takes the link. A single tree has none: its leaves are predictions."""
    if spec.grow == "tree" or spec.objective == "regression":
        return "regression" if outputs == 1 else None
    if spec.objective == "ranking":
        return "lambdarank"
    return "binary sigmoid:1" if spec.objective == "binary" else f"multiclass num_class:{outputs}"


def _lines(fields: dict[str, object]) -> str:
    """Writes `key=value` lines, with spaces between the items of a list. A key whose value is None is left out."""
    lines = []
    for key, value in fields.items():
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if isinstance(value, list):
            value = _joined("%s", value)
        if value is not None:
            lines.append(f"{key}={value}\n")
    return "".join(lines)


def _feature_info(feature: FeatureBins) -> str:
    """Gives a category's codes, or the span of a number."""
    if feature.column.categories is not None:
        return ":".join(map(str, range(-1, len(feature.column.categories))))
    least, greatest = feature.span
    return f"[{float(least)}:{float(greatest)}]"


def _tree_lines(tree: GrownTree, features: Sequence[FeatureBins]) -> str:
    is_split = tree.left != np.arange(len(tree.left))
    number = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split))  # splits from 0 up, leaves from -1 down
    indexes = tree.feature[is_split].tolist()
    split_features = [features[index] for index in indexes]
    is_category = np.array([feature.is_category for feature in split_features], bool)
    goes_right = np.unpackbits(tree.goes_right[is_split].view(np.uint8), axis=1, bitorder="little").astype(bool)
    missing_right = goes_right[:, MISSING]
    left_bins = np.count_nonzero(~goes_right[:, :MISSING], axis=1).tolist()

    # LightGBM sends missing and unseen categories right, so the set is the other side, which becomes the left.
    is_swapped = is_category & ~missing_right
    left = tree.left[is_split]
    right = left + 1
    sets: list[np.ndarray] = []
    thresholds: list[float] = []
    for split, feature in enumerate(split_features):
        if feature.is_category:
            members = np.flatnonzero(goes_right[split, : len(feature.cuts) + 1] != missing_right[split])
            thresholds.append(len(sets))  # a set's number stands in for the threshold
            sets.append(_as_bits(feature.page.codes[members] if feature.page else members))
        elif left_bins[split] > len(feature.cuts):  # only missing values go right
            thresholds.append(np.inf)
        else:
            thresholds.append(float(feature.cuts[left_bins[split] - 1]))
    columns = [
        feature.page.owner if feature.page else index for index, feature in zip(indexes, split_features, strict=True)
    ]
    missing_side = np.where(missing_right, 0, DEFAULT_LEFT)

    return _lines(
        {
            "num_leaves": len(split_features) + 1,
            "num_cat": len(sets),
            "split_feature": columns,
            "split_gain": _rounded(tree.gain[is_split]),
            "threshold": thresholds,
            "decision_type": MISSING_NAN | np.where(is_category, CATEGORICAL, missing_side),
            "left_child": number[np.where(is_swapped, right, left)],
            "right_child": number[np.where(is_swapped, left, right)],
            "leaf_value": tree.value[~is_split, 0],
            "leaf_weight": tree.weight[~is_split],
            "leaf_count": tree.rows[~is_split],
            "internal_value": _rounded(tree.value[is_split, 0]),
            "internal_weight": _rounded(tree.weight[is_split]),
            "internal_count": tree.rows[is_split],
            "cat_boundaries": np.cumsum([0, *map(len, sets)]) if sets else None,
            "cat_threshold": np.concatenate(sets) if sets else None,
            "is_linear": 0,
            "shrinkage": 1,
        }
    )


def _as_bits(codes: np.ndarray) -> np.ndarray:
    """Gives a set as LightGBM holds it: 32-bit words with a bit for each code, as far as the greatest."""
    is_member = np.zeros((codes.max(initial=0) // 32 + 1) * 32, bool)
    is_member[codes] = True
    return np.packbits(is_member, bitorder="little").view("<u4")


def _rounded(values: np.ndarray) -> str:
    """Gives six digits of each value, for the fields that no score depends on."""
    return _joined("%g", values.tolist())


def _joined(style: str, values: list) -> str:
    """Formats all the values in one step, which is twice as fast as one by one."""
    return " ".join([style] * len(values)) % tuple(values)
