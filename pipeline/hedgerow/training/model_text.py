"""Writes grown trees in LightGBM's text format."""

import json
from collections.abc import Sequence

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.config.training_file import TrainSpec
from hedgerow.forests.lightgbm import CATEGORICAL, DEFAULT_LEFT
from hedgerow.training.feature_bins import Quantised
from hedgerow.training.grower import Grown

MISSING_NAN = 2 << 2  # in `decision_type`


def model_text(spec: TrainSpec, features: Sequence[Quantised], rounds: Sequence[Sequence[Grown]]) -> str:
    outputs = len(rounds[0])
    objective = {"binary": "binary sigmoid:1", "multiclass": f"multiclass num_class:{outputs}"}.get(spec.objective)
    if spec.grow == "tree" or not objective:  # its leaves are the predictions
        objective = "regression" if outputs == 1 else None
    trees = [
        f"Tree={number}\n{_tree(tree, features)}\n\n"
        for number, tree in enumerate(own for trees in rounds for own in trees)
    ]
    header = {
        "version": "v4",
        "num_class": outputs,
        "num_tree_per_iteration": outputs,
        "label_index": 0,
        "max_feature_idx": len(features) - 1,
        **({"objective": objective} if objective else {}),
        "feature_names": [own.column.name.replace(" ", "_") for own in features],
        "feature_infos": [_info(own) for own in features],
        "tree_sizes": [len(own) for own in trees],
    }
    lists = [own.column.categories for own in features if own.is_category]
    return f"tree\n{_lines(header)}\n{''.join(trees)}end of trees\n\npandas_categorical:{json.dumps(lists)}\n"


def _lines(fields: dict[str, object]) -> str:
    def words(value: object) -> list[object]:
        return value.tolist() if isinstance(value, np.ndarray) else value if isinstance(value, list) else [value]

    return "".join(f"{key}={' '.join(map(str, words(value)))}\n" for key, value in fields.items())


def _info(feature: Quantised) -> str:
    if feature.column.categories is not None:
        return ":".join(map(str, range(-1, len(feature.column.categories))))
    return "[{}:{}]".format(*map(float, feature.span))


def _tree(tree: Grown, features: Sequence[Quantised]) -> str:
    is_split = tree.left != np.arange(len(tree.left))
    number = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split))
    feature = tree.feature[is_split].tolist()
    is_category = np.array([features[at].is_category for at in feature], bool)
    goes_right = np.unpackbits(tree.goes_right[is_split].view(np.uint8), axis=1, bitorder="little").astype(bool)
    missing_right = goes_right[:, MISSING]

    # LightGBM sends missing and unseen categories right, so the set is the other side, which becomes the left.
    members, swapped = (goes_right != missing_right[:, None])[is_category], is_category & ~missing_right
    for own, at in zip(members, np.compress(is_category, feature), strict=True):
        own[len(features[at].column.categories or ()) :] = False
    left_bins = np.count_nonzero(~goes_right[:, :MISSING], axis=1).tolist()
    threshold = [
        sets - 1
        if features[at].is_category
        else np.inf
        if bins > len(features[at].cuts)
        else float(features[at].cuts[bins - 1])
        for at, bins, sets in zip(feature, left_bins, np.cumsum(is_category).tolist(), strict=True)
    ]
    sets = {
        "cat_boundaries": 8 * np.arange(len(members) + 1),
        "cat_threshold": np.packbits(members, bitorder="little").view("<u4"),
    }
    return _lines(
        {
            "num_leaves": len(feature) + 1,
            "num_cat": len(members),
            "split_feature": feature,
            "split_gain": [f"{own:g}" for own in tree.gain[is_split].tolist()],
            "threshold": threshold,
            "decision_type": MISSING_NAN | np.where(is_category, CATEGORICAL, DEFAULT_LEFT * ~missing_right),
            "left_child": number[tree.left[is_split] + swapped],
            "right_child": number[tree.left[is_split] + ~swapped],
            "leaf_value": tree.value[~is_split, 0],
            "leaf_weight": tree.weight[~is_split],
            "leaf_count": tree.rows[~is_split],
            "internal_value": [f"{own:g}" for own in tree.value[is_split, 0].tolist()],
            "internal_weight": [f"{own:g}" for own in tree.weight[is_split].tolist()],
            "internal_count": tree.rows[is_split],
            **(sets if len(members) else {}),
            "is_linear": 0,
            "shrinkage": 1,
        }
    )
