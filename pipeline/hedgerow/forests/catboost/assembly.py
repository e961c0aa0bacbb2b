"""Makes a Forest of a `CatBoostModel`."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.forests import builders
from hedgerow.forests.catboost.ctrs import ctr_features, seen_hashes
from hedgerow.forests.catboost.losses import link_function, losses_of
from hedgerow.forests.catboost.model import CatBoostModel
from hedgerow.forests.checks import MOST_COLUMNS, MOST_OUTPUTS, checked_count
from hedgerow.forests.float32 import before_rounding
from hedgerow.forests.forest import Column, Feature, Finish, Forest, Link
from hedgerow.forests.splits import Splits
from hedgerow.forests.trees import Trees


def assemble(model: CatBoostModel, is_classifier: bool | None = None) -> Forest:
    """Returns the model as a Forest.

    Only a live model can give `is_classifier`. A file tells that it is a classifier only if it lists its classes.
    """
    columns = _columns(model)
    features = [Feature((column,)) for column in range(len(columns))] + ctr_features(model)
    classes = model.info.get("class_params") or model.info.get("multiclass_params") or {}
    if classes:
        is_classifier = True
    trees = _with_conditions(model, first_ctr=len(columns))
    bias = model.bias
    if any(loss.startswith("MultiClass") for loss in losses_of(model.info)):
        trees, bias = _with_absent_classes(trees, bias, classes)
    trees, used_features = builders.number_features(trees, features.__getitem__, len(features))
    if trees.leaves.shape[1] != len(bias):
        raise ValueError("its leaves do not match its outputs")
    function, link_doubt = link_function(model.info, is_classifier=is_classifier, outputs=len(bias))
    return Forest(
        library="CatBoost",
        columns=columns,
        features=used_features,
        trees=trees,
        round_ends=np.arange(1, len(trees) + 1),
        start=np.zeros(len(bias)),
        link=Link(function),
        link_doubt=link_doubt,
        finish=Finish(scale=model.scale, bias=bias),
        float32_input=True,
        leaf_records=model.leaf_records,
        named=any(column.name != str(position) for position, column in enumerate(columns)),
    )


def _columns(model: CatBoostModel) -> tuple[Column, ...]:
    """Returns every column. One without a name is named by its position."""
    seen = seen_hashes(model)
    known = {}
    for feature in model.floats.values():
        known[feature.column] = Column(str(feature.name or feature.column))
    for position, name in model.categories.values():
        known[position] = Column(str(name or position), hashed=True, seen_hashes=seen.get(position), needs_value=True)
    if len(known) != len(model.floats) + len(model.categories):
        raise ValueError("two of its features have one position")
    width = checked_count(max(known, default=-1) + 1, "columns", MOST_COLUMNS)
    return tuple(known.get(position) or Column(str(position)) for position in range(width))


def _with_conditions(model: CatBoostModel, first_ctr: int) -> Trees:
    """Returns the trees with the number of each split's condition replaced by the condition itself.

    A split's feature is then its column's position, or `first_ctr` plus the number of its CTR.
    """
    # A run of conditions is a feature, its borders, and whether a missing value goes right. A set's border is NaN.
    runs = [(feature.column, feature.borders, feature.missing_is_above) for feature in model.floats.values()]
    first_set = sum(len(feature.borders) for feature in model.floats.values())
    members: list[int] = []  # each set has one
    for category, hashes in model.one_hots:
        runs.append((model.categories[category].column, np.full(len(hashes), np.nan), False))
        members += map(int, hashes)
    runs += [(first_ctr + number, ctr.borders, False) for number, ctr in enumerate(model.ctrs)]

    run_features, run_borders, run_missing_right = zip(*runs, strict=True)
    lengths = np.array(list(map(len, run_borders)))
    borders = np.concatenate(run_borders, dtype=np.float64)
    if np.count_nonzero(np.isnan(borders)) > len(members):
        raise ValueError("a threshold is not a number")
    conditions = Splits(
        feature=np.repeat(run_features, lengths),
        threshold=before_rounding(borders),
        missing_right=np.repeat(run_missing_right, lengths),
        set_start=(np.arange(len(borders) + 1) - first_set).clip(0, len(members)),
        members=np.array(members, np.float64),
    )
    numbers = model.trees.splits.feature.astype(np.int64)
    if ((numbers < 0) | (numbers >= len(conditions))).any():
        raise ValueError("a split names a test that the model does not have")
    return replace(model.trees, splits=conditions.take(numbers))


def _with_absent_classes(trees: Trees, bias: np.ndarray, classes: dict[str, Any]) -> tuple[Trees, np.ndarray]:
    """Returns the trees and the bias with an output for every declared class.

    A class that was declared but never met in training has no sum, and CatBoost scores it -inf.
    """
    count = max(classes.get("classes_count", 0), len(classes.get("class_names", [])))
    if not classes.get("class_to_label") or count < len(bias):
        return trees, bias
    present = np.array(classes["class_to_label"], int)

    count = checked_count(count, "classes", MOST_OUTPUTS)

    def spread(values: np.ndarray, absent: float) -> np.ndarray:
        wide = np.full((*values.shape[:-1], count), absent)
        wide[..., present] = values
        return wide

    return replace(trees, leaves=spread(trees.leaves, absent=0.0)), spread(bias, absent=-np.inf)
