"""CatBoost's JSON format."""

from typing import Any

import numpy as np

from hedgerow.forests.builders import tree_from_nodes
from hedgerow.forests.catboost.cbm import NO_KEY
from hedgerow.forests.catboost.model import (
    CategoryFeature,
    Ctr,
    CtrTable,
    FloatFeature,
    Projection,
    Stored,
    decoded_info,
    symmetric_tree,
)
from hedgerow.forests.checks import refuse_unknown
from hedgerow.forests.trees import Tree

FEATURE_FIELDS = "float_features", "categorical_features", "ctrs", "cat_features_hash"


def parse(document: dict[str, Any]) -> Stored:
    features = document["features_info"]
    info = decoded_info(document.get("model_info", {}))
    if any(features.get(kind) for kind in ("text_features", "embedding_features", "estimated_features")):
        raise ValueError("it has text or embedding features, which are not supported")
    refuse_unknown("kind of feature", [kind for kind in features if features[kind]], FEATURE_FIELDS)
    categories, ctrs = features.get("categorical_features", []), features.get("ctrs", [])
    _refuse_lossy_tables(ctrs, info)
    tables = {name: _table(table) for name, table in document.get("ctr_data", {}).items()}
    if "oblivious_trees" in document:
        trees = [_symmetric(tree) for tree in document["oblivious_trees"]]
    else:
        trees = [_nested(tree) for tree in document["trees"]]
    scale, bias = document.get("scale_and_bias", (1, 0))
    return Stored(
        floats={own["feature_index"]: _float_feature(own) for own in features.get("float_features", [])},
        categories={
            own["feature_index"]: CategoryFeature(own["flat_feature_index"], own.get("feature_id", ""))
            for own in categories
        },
        one_hots=[(own["feature_index"], own["values"]) for own in categories if own.get("values")],
        ctrs=[_ctr(own, tables[own["identifier"]]) for own in ctrs],
        trees=trees,
        scale=float(scale),
        bias=np.zeros(trees[0].leaves.shape[1]) + np.array(bias or 0, np.float64),
        info=info,
    )


def _refuse_lossy_tables(ctrs: list[dict[str, Any]], info: dict[str, Any]) -> None:
    """JSON names a table by its columns and kind alone, so CTRs of other targets, or target bins, overwrite it."""
    params = info.get("params", {})
    settings, loss = params.get("cat_feature_params", {}), params.get("loss_function", {}).get("type", "")
    kinds = {ctr["ctr_type"] for ctr in ctrs} - {"Counter", "FeatureFreq"}  # which do not depend on the target
    lists = [settings.get("simple_ctrs", []), settings.get("combinations_ctrs", [])]
    binnings = [
        {str(ctr.get("target_binarization")) for ctr in own if ctr["ctr_type"] == kind}
        for own in (*lists, *settings.get("per_feature_ctrs", {}).values())
        for kind in kinds
    ]
    several_targets = loss.startswith(
        ("MultiLogloss", "MultiCrossEntropy", "MultiRMSE", "Survival", "PythonUserDefinedMulti")
    )
    if kinds and (several_targets or not params or max(map(len, binnings)) > 1):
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
    return CtrTable(
        keys[keys != NO_KEY], rows[keys != NO_KEY, 1:].astype(np.float64), int(table["counter_denominator"])
    )


def _ctr(ctr: dict[str, Any], table: CtrTable) -> Ctr:
    def parts(kind: str) -> list[dict[str, Any]]:
        return [part for part in ctr["elements"] if part["combination_element"] == kind]

    projection = Projection(
        tuple(part["cat_feature_index"] for part in parts("cat_feature_value")),
        tuple((part["float_feature_index"], float(np.float32(part["border"]))) for part in parts("float_feature")),
        tuple((part["cat_feature_index"], int(part["value"])) for part in parts("cat_feature_exact_value")),
    )
    if sum(map(len, projection)) != len(ctr["elements"]):
        raise ValueError("a CTR has a part of an unknown kind")
    prior = float(ctr["prior_numerator"]), float(ctr["prior_denomerator"])
    scaling = float(ctr["shift"]), float(ctr["scale"])
    borders = np.array(ctr["borders"], np.float32)
    return Ctr(projection, ctr["ctr_type"], table, int(ctr["target_border_idx"]), prior, *scaling, borders)


def _symmetric(tree: dict[str, Any]) -> Tree:
    tests = np.array([split["split_index"] for split in tree["splits"] or []], np.int64)
    return symmetric_tree(tests, np.array(tree["leaf_values"], np.float64))


def _nested(root: dict[str, Any]) -> Tree:
    nodes, left = [root], []
    for node in nodes:  # the list grows as it is walked
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    tests = np.array([node["split"]["split_index"] if "split" in node else 0 for node in nodes], np.int64)
    values = np.array([node.get("value", nodes[-1]["value"]) for node in nodes], np.float64).reshape(len(nodes), -1)
    return tree_from_nodes(np.array(left), np.add(left, 1), tests, 0.0 * tests, np.zeros(len(nodes), bool), values)
