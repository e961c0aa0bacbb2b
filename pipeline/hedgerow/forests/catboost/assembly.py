"""Makes a Forest of a stored CatBoost model."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.forests import builders
from hedgerow.forests.catboost.ctrs import ctr_features, seen_hashes
from hedgerow.forests.catboost.losses import link_function, losses_of
from hedgerow.forests.catboost.model import Stored
from hedgerow.forests.checks import MOST_COLUMNS, MOST_OUTPUTS, checked_count
from hedgerow.forests.float32 import before_rounding
from hedgerow.forests.forest import Column, Feature, Finish, Forest, Link
from hedgerow.forests.trees import Tree, join


def assemble(stored: Stored, is_classifier: bool | None = None) -> Forest:
    """Only a live model tells whether it is a classifier; a file tells only if it lists its classes."""
    columns = _columns(stored)
    features = [Feature((column,)) for column in range(len(columns))] + ctr_features(stored)
    classes = stored.info.get("class_params") or stored.info.get("multiclass_params") or {}
    trees, bias = _with_tests(stored, len(columns)), stored.bias
    if any(loss.startswith("MultiClass") for loss in losses_of(stored.info)):
        trees, bias = _with_absent_classes(trees, bias, classes)
    joined, used = builders.number_features(join(trees, np.float64), features.__getitem__, len(features))
    if joined.leaves.shape[1] != len(bias):
        raise ValueError("its leaves do not match its outputs")
    function, link_doubt = link_function(stored.info, True if classes else is_classifier, outputs=len(bias))
    return Forest(
        library="CatBoost",
        columns=columns,
        features=used,
        trees=joined,
        round_ends=np.arange(1, len(joined) + 1),
        start=np.zeros(len(bias)),
        link=Link(function),
        link_doubt=link_doubt,
        finish=Finish(scale=stored.scale, bias=bias),
        float32_input=True,
        named=any(column.name != str(at) for at, column in enumerate(columns)),
    )


def _columns(stored: Stored) -> tuple[Column, ...]:
    seen = seen_hashes(stored)
    known = {own.column: Column(str(own.name or own.column)) for own in stored.floats.values()}
    for at, name in stored.categories.values():
        known[at] = Column(str(name or at), hashed=True, seen_hashes=seen.get(at), needs_value=True)
    if len(known) != len(stored.floats) + len(stored.categories):
        raise ValueError("two of its features have one position")
    width = checked_count(max(known, default=-1) + 1, "columns", MOST_COLUMNS)
    return tuple(known.get(at) or Column(str(at)) for at in range(width))


def _with_tests(stored: Stored, first_ctr: int) -> list[Tree]:
    """Replace each node's test number with the test itself."""
    hashes: dict[int, np.ndarray] = {}
    tests = [(own.column, border, own.missing_is_above) for own in stored.floats.values() for border in own.borders]
    for feature, values in stored.one_hots:
        hashes |= {len(tests) + at: np.array([int(value)]) for at, value in enumerate(values)}
        tests += [(stored.categories[feature].column, np.nan, False)] * len(values)
    tests += [(first_ctr + at, border, False) for at, ctr in enumerate(stored.ctrs) for border in ctr.borders]
    keys, borders, missing_right = np.array(tests, np.float64).reshape(-1, 3).T
    thresholds = before_rounding(borders)

    trees = []
    for tree in stored.trees:
        own = tree.feature
        if ((own < 0) | (own >= len(tests))).any():
            raise ValueError("a split names a test that the model does not have")
        sets = {node: hashes[own[node]] for node in np.flatnonzero(np.isnan(borders[own])).tolist()}
        trees.append(
            replace(tree, feature=keys[own], threshold=thresholds[own], missing_right=missing_right[own], sets=sets)
        )
    return trees


def _with_absent_classes(trees: list[Tree], bias: np.ndarray, classes: dict[str, Any]) -> tuple[list[Tree], np.ndarray]:
    """A class that was declared but never met in training has no sum, and CatBoost scores it -inf."""
    count = max(classes.get("classes_count", 0), len(classes.get("class_names", [])))
    if not classes.get("class_to_label") or count < len(bias):
        return trees, bias
    present = np.array(classes["class_to_label"], int)

    def spread(values: np.ndarray, absent: float) -> np.ndarray:
        wide = np.full((*values.shape[:-1], checked_count(count, "classes", MOST_OUTPUTS)), absent)
        wide[..., present] = values
        return wide

    return [replace(tree, leaves=spread(tree.leaves, 0.0)) for tree in trees], spread(bias, -np.inf)
