"""Parses CatBoost's JSON format."""

from functools import partial
from typing import Any

import numpy as np

from hedgerow.forests.builders import stored_weights, tree_from_nodes
from hedgerow.forests.catboost.cbm import NO_KEY
from hedgerow.forests.catboost.model import (
    CatBoostModel,
    CategoryFeature,
    Ctr,
    CtrTable,
    FloatFeature,
    Projection,
    decoded_info,
    symmetric_trees,
)
from hedgerow.forests.checks import refuse_unknown
from hedgerow.forests.forest import LeafRecords
from hedgerow.forests.trees import Tree, Trees, join

FEATURE_FIELDS = "float_features", "categorical_features", "ctrs", "cat_features_hash"
LOSSES_OF_SEVERAL_TARGETS = "MultiLogloss", "MultiCrossEntropy", "MultiRMSE", "Survival", "PythonUserDefinedMulti"


def parse(document: dict[str, Any]) -> CatBoostModel:
    """Reads a decoded model file. What it cannot use raises `ValueError`."""
    features = document["features_info"]
    info = decoded_info(document.get("model_info", {}))
    if any(features.get(kind) for kind in ("text_features", "embedding_features", "estimated_features")):
        raise ValueError("it has text or embedding features, which are not supported")
    refuse_unknown("kind of feature", [kind for kind in features if features[kind]], FEATURE_FIELDS)
    floats = features.get("float_features", [])
    categories = features.get("categorical_features", [])
    ctrs = features.get("ctrs", [])
    _refuse_lossy_tables(ctrs, info)
    tables = {name: _table(table) for name, table in document.get("ctr_data", {}).items()}
    if "oblivious_trees" in document:
        trees = _symmetric(document["oblivious_trees"])
        weights = [tree.get("leaf_weights", []) for tree in document["oblivious_trees"]]
    else:
        nested = list(map(_nested, document["trees"]))
        trees = join([tree for tree, _ in nested], np.float64)
        weights = [leaf_weights for _, leaf_weights in nested]
    scale, bias = document.get("scale_and_bias", (1, 0))
    return CatBoostModel(
        floats={feature["feature_index"]: _float_feature(feature) for feature in floats},
        categories={
            feature["feature_index"]: CategoryFeature(feature["flat_feature_index"], feature.get("feature_id", ""))
            for feature in categories
        },
        one_hots=[(feature["feature_index"], feature["values"]) for feature in categories if feature.get("values")],
        ctrs=[_ctr(ctr, tables[ctr["identifier"]]) for ctr in ctrs],
        trees=trees,
        leaf_records=LeafRecords(partial(stored_weights, weights, trees.leaf_count.tolist(), np.float64)),
        scale=float(scale),
        bias=np.zeros(trees.leaves.shape[1]) + np.array(bias or 0, np.float64),
        info=info,
    )


def _refuse_lossy_tables(ctrs: list[dict[str, Any]], info: dict[str, Any]) -> None:
    """Raises `ValueError` if the file may have lost a CTR's table.

    JSON names a table by its columns and kind alone, so CTRs of other targets, or target bins, overwrite it.
    """
    params = info.get("params", {})
    settings = params.get("cat_feature_params", {})
    loss = params.get("loss_function", {}).get("type", "")
    kinds = {ctr["ctr_type"] for ctr in ctrs} - {"Counter", "FeatureFreq"}  # which do not depend on the target
    ctr_lists = [settings.get("simple_ctrs", []), settings.get("combinations_ctrs", [])]
    ctr_lists += settings.get("per_feature_ctrs", {}).values()
    several_binnings = False
    for ctr_list in ctr_lists:
        for kind in kinds:
            binnings = {str(ctr.get("target_binarization")) for ctr in ctr_list if ctr["ctr_type"] == kind}
            if len(binnings) > 1:
                several_binnings = True
    several_targets = loss.startswith(LOSSES_OF_SEVERAL_TARGETS)
    if kinds and (several_targets or several_binnings or not params):
        raise ValueError("JSON loses CTRs that differ only in their target or its borders; save the model as cbm")


def _float_feature(feature: dict[str, Any]) -> FloatFeature:
    nan_treatment = feature.get("nan_value_treatment", "AsIs")
    refuse_unknown("NaN treatment", [nan_treatment], ["AsIs", "AsFalse", "AsTrue"])
    missing_is_above = bool(feature.get("has_nans")) and nan_treatment == "AsTrue"
    borders = np.array(feature.get("borders") or [], np.float32)
    return FloatFeature(feature["flat_feature_index"], feature.get("feature_id", ""), borders, missing_is_above)


def _table(table: dict[str, Any]) -> CtrTable:
    rows = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
    keys = np.array([int(key) for key in rows[:, 0]], np.uint64)
    is_used = keys != NO_KEY
    return CtrTable(keys[is_used], rows[is_used, 1:].T.astype(np.float64), int(table["counter_denominator"]))


def _ctr(ctr: dict[str, Any], table: CtrTable) -> Ctr:
    def parts(kind: str) -> list[dict[str, Any]]:
        return [part for part in ctr["elements"] if part["combination_element"] == kind]

    exact_values = parts("cat_feature_exact_value")
    projection = Projection(
        tuple(part["cat_feature_index"] for part in parts("cat_feature_value")),
        tuple((part["float_feature_index"], float(np.float32(part["border"]))) for part in parts("float_feature")),
        tuple((part["cat_feature_index"], int(np.int32(part["value"]))) for part in exact_values),
    )
    if projection.part_count != len(ctr["elements"]):
        raise ValueError("a CTR has a part of an unknown kind")
    return Ctr(
        projection=projection,
        kind=ctr["ctr_type"],
        table=table,
        prior=(float(ctr["prior_numerator"]), float(ctr["prior_denomerator"])),
        shift=float(ctr["shift"]),
        scale=float(ctr["scale"]),
        borders=np.array(ctr["borders"], np.float32),
        target_border=int(ctr["target_border_idx"]),
    )


def _symmetric(trees: list[dict[str, Any]]) -> Trees:
    splits = [tree["splits"] or [] for tree in trees]
    depths = np.array(list(map(len, splits)), np.int64)
    conditions = np.array([split["split_index"] for of_tree in splits for split in of_tree], np.int64)
    values = [
        np.array(tree["leaf_values"], np.float64).reshape(2**depth, -1)
        for tree, depth in zip(trees, depths.tolist(), strict=True)
    ]
    return symmetric_trees(depths, conditions, np.concatenate(values or [np.empty((0, 1))]))


def _nested(root: dict[str, Any]) -> tuple[Tree, list[float]]:
    """Builds a tree that is not symmetric, whose nodes each hold their children. It also returns its leaves' weights.

    The nodes are listed depth first, so that the leaves are in the order in which CatBoost numbers them.
    """
    nodes: list[dict[str, Any]] = []
    right: list[int] = []
    waiting: list[tuple[dict[str, Any], int | None]] = [(root, None)]  # a right child comes with its parent's number
    while waiting:
        node, parent = waiting.pop()
        if parent is not None:
            right[parent] = len(nodes)
        if "split" in node:
            waiting += [(node["right"], len(nodes)), (node["left"], None)]
        nodes.append(node)
        right.append(-1)
    is_split = np.array(right) >= 0
    filler = nodes[-1]["value"]  # a split has no value, so it borrows a leaf's, which has the right width
    tree = tree_from_nodes(
        left=np.where(is_split, np.arange(len(nodes)) + 1, -1),
        right=np.array(right),
        feature=np.array([node["split"]["split_index"] if "split" in node else 0 for node in nodes], np.int64),
        threshold=np.zeros(len(nodes)),
        missing_right=np.zeros(len(nodes), bool),
        values=np.array([node.get("value", filler) for node in nodes], np.float64).reshape(len(nodes), -1),
    )
    return tree, [node["weight"] for node in nodes if "weight" in node]
