"""Reads LightGBM's text format."""

import re

import numpy as np

from hedgerow.forests.builders import keyed_by_column, number_features
from hedgerow.forests.checks import refuse_unknown
from hedgerow.forests.forest import Column, Forest, Link, LinkFunction, Number
from hedgerow.forests.lightgbm_categories import categorical_columns, category_lists
from hedgerow.forests.trees import Linear, Tree, join

# LightGBM takes any value this close to zero as zero, before every condition.
ZERO = float(np.float32(1e-35))

# A node's `decision_type` has two flags in its lowest bits, and its missing type in the two bits above them.
CATEGORICAL = 1
DEFAULT_LEFT = 2
MISSING_NONE, MISSING_ZERO, MISSING_NAN = range(3)
DECISION_TYPES = range((MISSING_NAN + 1) << 2)

TREE_FIELDS = {
    *("num_leaves", "left_child", "right_child", "split_feature", "threshold", "decision_type", "leaf_value"),
    *("num_cat", "cat_boundaries", "cat_threshold"),
    *("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff"),
    *("split_gain", "leaf_weight", "leaf_count", "internal_value", "internal_weight", "internal_count", "shrinkage"),
}

# The ways in which a tree may read a column, and their positions. A linear leaf's terms read it in the last way.
RULES = Number(), Number(missing=(-ZERO, ZERO)), Number(whole="towards zero"), Number(zero=ZERO)
PLAIN, ZERO_AS_MISSING, CODE, TERM = range(len(RULES))

LINKS: dict[str, LinkFunction] = {
    "binary": "sigmoid",
    "multiclassova": "sigmoid",
    "cross_entropy": "sigmoid",
    "xentropy": "sigmoid",
    "cross_entropy_lambda": "softplus",
    "xentlambda": "softplus",
    "multiclass": "softmax",
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["lambdarank", "rank_xendcg", "custom"], "identity"),
}


def read(content: bytes) -> Forest:
    """Reads the content of a model file. What it cannot use raises `ValueError`."""
    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    # The oldest files go straight on to the importances.
    end_line = "\nend of trees" if "\nend of trees" in text else "\nfeature importances:"
    body, end, trailer = text.partition(end_line)
    if not end:
        raise ValueError("it is cut short: the line 'end of trees' is missing")
    if "\nparameters:" in trailer and "\nend of parameters" not in trailer:
        raise ValueError("it is cut short: the line 'end of parameters' is missing")
    header, *blocks = (_fields(block) for block in re.split(r"\nTree=\d+\n", body))
    refuse_unknown("format version", [header["version"]], ["v2", "v3", "v4"])
    names = header["feature_names"].split(" ")
    infos = header["feature_infos"].split(" ")[: len(names)]
    outputs = int(header["num_tree_per_iteration"])
    if len(names) != int(header["max_feature_idx"]) + 1:
        raise ValueError("its feature names do not match max_feature_idx")
    if not blocks or outputs < 1 or len(blocks) % outputs:
        raise ValueError(f"its {len(blocks)} trees are not whole rounds of {outputs}")

    trees = join([_tree(block, number % outputs) for number, block in enumerate(blocks)], np.float64)
    trees, features = number_features(trees, keyed_by_column(RULES), len(names) * len(RULES))
    link = _link(header, rounds=len(blocks) // outputs)
    return Forest(
        library="LightGBM",
        columns=tuple(Column(name) for name in names),
        features=features,
        trees=trees,
        round_ends=np.arange(outputs, len(trees) + 1, outputs),
        start=np.zeros(outputs),
        link=link,
        link_doubt=_link_doubt(header, link),
        named=names != [f"Column_{number}" for number in range(len(names))],
        spaces_became_underscores=True,
        loose_categories=category_lists(trailer, infos, trees, features),
        categorical_columns=categorical_columns(trailer, infos),
    )


def _fields(block: str) -> dict[str, str]:
    """Parses lines of the form `key=value`. A line that is just a key has an empty value."""
    fields = {}
    for line in block.split("\n"):
        if line:
            key, _, value = line.partition("=")
            fields[key] = value
    return fields


def _tree(fields: dict[str, str], output: int) -> Tree:
    def array(key: str, dtype: type) -> np.ndarray:
        return np.array(fields[key].split(), dtype)

    refuse_unknown("tree field", fields, TREE_FIELDS)
    column = array("split_feature", np.int32).astype(np.int64)
    decision_type = array("decision_type", np.int32)
    threshold = array("threshold", np.float64)
    leaves = array("leaf_value", np.float64)
    left = array("left_child", np.int32)
    right = array("right_child", np.int32)
    if len(leaves) != int(fields["num_leaves"]):
        raise ValueError("a tree's leaf values do not match num_leaves")
    refuse_unknown("decision type", set(decision_type.tolist()), DECISION_TYPES)

    linear = None
    if fields.get("is_linear", "0") != "0":
        linear = Linear(
            feature=array("leaf_features", np.int32).astype(np.int64) * len(RULES) + TERM,
            coefficient=array("leaf_coeff", np.float64),
            constant=array("leaf_const", np.float64),
            term_count=array("num_features", np.int64),
        )

    is_categorical = (decision_type & CATEGORICAL) != 0
    sets = {}
    if is_categorical.any():
        bounds = array("cat_boundaries", np.int64)
        words = array("cat_threshold", np.uint32)
        for node in np.flatnonzero(is_categorical).tolist():
            sets[node] = _members(threshold[node], bounds, words)

    missing_type = (decision_type >> 2) & 3
    rule = np.select([is_categorical, missing_type == MISSING_ZERO], [CODE, ZERO_AS_MISSING], PLAIN)
    # Without a missing type, NaN is compared as zero.
    missing_right = np.where(missing_type == MISSING_NONE, threshold < 0, (decision_type & DEFAULT_LEFT) == 0)
    return Tree(
        feature=column * len(RULES) + rule,
        threshold=around_zero(threshold),
        missing_right=missing_right & ~is_categorical,
        # LightGBM sends a set's members left, and everything else, NaN included, right.
        left=np.where(is_categorical, right, left),
        right=np.where(is_categorical, left, right),
        leaves=leaves,
        output=output,
        sets=sets,
        linear=linear,
    )


def around_zero(threshold: np.ndarray) -> np.ndarray:
    """Moves thresholds out of the band that counts as zero, so that the values need no rounding."""
    edge = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)
    return np.where(np.abs(threshold) <= ZERO, edge, threshold)


def _members(index: float, bounds: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Returns the codes in set number `index`, whose bitmap is `words[bounds[index] : bounds[index + 1]]`."""
    if not 0 <= index < len(bounds) - 1 or not 0 <= bounds[int(index)] <= bounds[int(index) + 1] <= len(words):
        raise ValueError("a category set is out of range")
    bitmap = words[bounds[int(index)] : bounds[int(index) + 1]]
    return np.flatnonzero(np.unpackbits(bitmap.view(np.uint8), bitorder="little"))


def _link(header: dict[str, str], rounds: int) -> Link:
    objective, *options = header.get("objective", "custom").split()
    if objective not in LINKS:
        raise ValueError(f"the objective '{objective}' is not supported")
    settings = {}
    for option in options:
        key, _, value = option.partition(":")
        settings[key] = value
    refuse_unknown("objective option", settings, ["num_class", "sigmoid", "sqrt"])
    function = LINKS[objective]
    if "sqrt" in settings and function == "identity":
        function = "signed_square"
    divisor = rounds if "average_output" in header else 1
    slope = float(settings["sigmoid"]) if objective in ("binary", "multiclassova") else 1.0
    return Link(function, divisor, slope)


def _link_doubt(header: dict[str, str], link: Link) -> str:
    """Says why the link may be wrong for this file, or returns an empty text if it is certain."""
    if header["version"] == "v2" and "average_output" in header and link.function != "identity":
        return "some releases of LightGBM 2 applied it to a random forest's leaves, and the file does not name its own"
    return ""
