"""Reads fitted scikit-learn trees, forests and boosters. The boosters' state is private, so each release is tested."""

from typing import Any

import numpy as np

from hedgerow.forests import building
from hedgerow.forests.forest import Column, Finish, Forest, Link
from hedgerow.forests.trees import Tree, join

LINKS = {
    "IdentityLink": Link(),
    "LogLink": Link("exp"),
    "LogitLink": Link("sigmoid"),
    "HalfLogitLink": Link("sigmoid", slope=2),
    "MultinomialLogit": Link("softmax"),
}


def read(estimator: Any) -> Forest:
    kinds = {kind.__name__ for kind in type(estimator).__mro__}
    if kinds & {"DecisionTreeClassifier", "DecisionTreeRegressor"}:
        reader = _read_tree
    elif kinds & {"ForestClassifier", "ForestRegressor"}:
        reader = _read_forest
    elif "BaseGradientBoosting" in kinds:
        reader = _read_boosting
    elif "BaseHistGradientBoosting" in kinds:
        reader = _read_histogram_boosting
    else:
        raise ValueError(
            "of scikit-learn's models, only trees, forests, extra trees and gradient boosting are supported"
        )
    if not hasattr(estimator, "n_features_in_"):
        raise ValueError("it is not fitted")
    return reader(estimator)


def _forest(estimator: Any, trees: list[Tree], per_round: int, columns: list[Column], **fields: Any) -> Forest:
    joined, features = building.number_features(join(trees, np.float64), building.keyed_by_column(), len(columns))
    round_ends = np.arange(per_round, len(trees) + 1, per_round)
    named = hasattr(estimator, "feature_names_in_")
    return Forest("scikit-learn", tuple(columns), features, joined, round_ends, named=named, **fields)


def _names(estimator: Any) -> list[str]:
    return list(getattr(estimator, "feature_names_in_", [f"x{at}" for at in range(estimator.n_features_in_)]))


def _tree(tree: Any, values: np.ndarray, output: int = 0) -> Tree:
    tests = tree.feature, building.before_rounding(tree.threshold), tree.missing_go_to_left == 0
    return building.tree_from_nodes(tree.children_left, tree.children_right, *tests, values, output)


def _read_tree(estimator: Any) -> Forest:
    return _average(estimator, [estimator])


def _read_forest(estimator: Any) -> Forest:
    return _average(estimator, estimator.estimators_)


def _average(estimator: Any, members: list[Any]) -> Forest:
    values = [member.tree_.value for member in members]  # (nodes, targets, classes)
    if hasattr(estimator, "classes_"):
        if estimator.n_outputs_ > 1:
            raise ValueError("a classifier of several targets is not supported")
        if not np.isclose(values[0][0].sum(), 1):
            raise ValueError("it was fitted by a scikit-learn older than 1.4")
        values = [own[:, 0, 1:] if own.shape[2] == 2 else own[:, 0] for own in values]
    trees = [_tree(member.tree_, own.reshape(len(own), -1)) for member, own in zip(members, values, strict=True)]
    columns = [Column(name) for name in _names(estimator)]
    start, finish = np.zeros(trees[0].leaves.shape[1]), Finish(divisor=len(trees))
    return _forest(estimator, trees, 1, columns, start=start, link=Link(), finish=finish, float32_input=True)


def _read_boosting(estimator: Any) -> Forest:
    first = estimator.init_
    is_constant = type(first).__name__.startswith("Dummy") and first.strategy not in ("stratified", "uniform")
    if first != "zero" and not is_constant:
        raise ValueError("its `init` estimator gives each row its own start, which trees cannot express")
    trees = [
        _tree(member.tree_, estimator.learning_rate * member.tree_.value[:, 0, 0], output)
        for stage in estimator.estimators_
        for output, member in enumerate(stage)
    ]
    start = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]
    columns = [Column(name, needs_value=True) for name in _names(estimator)]
    return _forest(estimator, trees, len(start), columns, start=start, link=_link(estimator), float32_input=True)


def _read_histogram_boosting(estimator: Any) -> Forest:
    names, lists = _names(estimator), {}
    order = np.arange(len(names))
    if estimator.is_categorical_ is not None:  # it moves those columns to the front, and numbers their values
        order = np.argsort(~estimator.is_categorical_, kind="stable")
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        for at, values in zip(order.tolist(), encoder.categories_, strict=False):
            lists[at] = tuple(value for value in values.tolist() if value == value)
    trees = [_histogram_tree(own, order, output) for stage in estimator._predictors for output, own in enumerate(stage)]
    columns = [_listed_column(name, lists.get(at)) for at, name in enumerate(names)]
    start = estimator._baseline_prediction.ravel()
    return _forest(estimator, trees, len(start), columns, start=start, link=_link(estimator), arrays_hold_values=True)


def _listed_column(name: str, values: tuple[Any, ...] | None) -> Column:
    if values and not all(isinstance(value, str | int | float) for value in values):
        raise ValueError(f"the categories of '{name}' are not all strings or numbers; train with NaN for a missing one")
    return Column(name, values)


def _histogram_tree(predictor: Any, order: np.ndarray, output: int) -> Tree:
    nodes = predictor.nodes
    is_set = (nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0)
    members = np.unpackbits(predictor.raw_left_cat_bitsets.view(np.uint8), axis=1, bitorder="little")
    return building.tree_from_nodes(
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"].astype(np.int64),
        feature=order[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_right=nodes["missing_go_to_left"] == 0,
        values=nodes["value"],
        output=output,
        sets={node: np.flatnonzero(members[nodes["bitset_idx"][node]]) for node in np.flatnonzero(is_set).tolist()},
        swapped=is_set,
    )


def _link(estimator: Any) -> Link:
    name = type(estimator._loss.link).__name__
    if name not in LINKS:
        raise ValueError(f"its link, {name}, is not supported")
    return LINKS[name]
