"""Makes one Forest of a `CalibratedClassifierCV`'s members, each of which feeds outputs of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.forests.forest import Calibrated, Feature, Finish, Forest, Input, Isotonic, Link, Sigmoid
from hedgerow.forests.pipelines.matrix import sklearn_release
from hedgerow.forests.trees import Tree, Trees, join


def calibrated(members: Sequence[Any], models: Sequence[Forest]) -> Forest:
    """`models` has each member's estimator, with its `inputs` made from the same columns as the others'."""
    models = [model.first_rounds(model.best_rounds) if model.best_rounds else model for model in models]
    first = models[0]
    if any(
        (model.finish.scale, model.finish.divisor) != (first.finish.scale, first.finish.divisor) for model in models
    ):
        raise ValueError("its members scale their sums differently")
    link = Link(members=tuple(map(_member, members, models)))
    if len(models) == 1:
        return replace(first, link=link)

    inputs: dict[Input, int] = {}
    features: dict[Feature, int] = {}
    trees = []
    for number, model in enumerate(models):
        new_numbers = []
        for feature in model.features:
            positions = tuple(inputs.setdefault(model.inputs[position], len(inputs)) for position in feature.columns)
            new_numbers.append(features.setdefault(feature._replace(columns=positions), len(features)))
        trees.append(_apart(model.trees.renumbered(new_numbers), first_output=number * len(first.start)))
    joined = join(trees, first.start.dtype.type)
    biases = [model.finish.bias for model in models if model.finish.bias is not None]
    return replace(
        first,
        inputs=tuple(inputs),
        features=tuple(features),
        trees=joined,
        round_ends=np.array([len(joined)]),
        start=np.concatenate([model.start for model in models]),
        finish=Finish(first.finish.scale, first.finish.divisor, np.concatenate(biases) if biases else None),
        link=link,
        leaf_records=None,
    )


def _member(member: Any, model: Forest) -> Calibrated:
    if member.method not in ("sigmoid", "isotonic"):
        raise ValueError(f"its calibration is by '{member.method}'; only sigmoid and isotonic are supported")
    if model.link.members or model.link_doubt:
        raise ValueError("what it calibrates is calibrated already, or has a link that is not known")
    outputs = 1 if len(member.classes) == 2 else len(member.classes)
    if not len(model.start) == len(member.calibrators) == outputs:
        raise ValueError("one of its members does not have one output for each class that it calibrates")
    curves = [
        Sigmoid(float(curve.a_), float(curve.b_))
        if member.method == "sigmoid"
        else Isotonic(curve.X_thresholds_, curve.y_thresholds_)
        for curve in member.calibrators
    ]
    if sklearn_release() >= (1, 10):
        return Calibrated(model.link, "logits" if member.method == "sigmoid" else "probabilities", tuple(curves))
    has_raw_scores = hasattr(member.estimator, "decision_function")
    return Calibrated(model.link, "raw scores" if has_raw_scores else "probabilities", tuple(curves))


def _apart(trees: Trees, first_output: int) -> Tree:
    """The trees as a reader gives them, with nodes and leaves numbered within each tree."""
    node_counts = trees.leaf_count - 1
    nodes_before = np.repeat(np.cumsum(node_counts) - node_counts, node_counts)
    leaves_before = np.repeat(trees.first_leaves, node_counts)
    left, right = (
        np.where(child < 0, child + leaves_before, child - nodes_before) for child in (trees.left, trees.right)
    )
    return Tree(
        feature=trees.feature,
        threshold=trees.threshold,
        missing_right=trees.missing_right,
        left=left,
        right=right,
        leaves=trees.leaves,
        output=trees.output + first_output,
        sets={node: trees.set_of(node) for node in np.flatnonzero(np.isnan(trees.threshold)).tolist()},
        linear=trees.linear,
        node_counts=node_counts,
    )
