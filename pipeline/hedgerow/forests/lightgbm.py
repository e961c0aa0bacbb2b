"""Reads LightGBM's text format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.forests.builders import keyed_by_column, number_features
from hedgerow.forests.checks import refuse_unknown
from hedgerow.forests.forest import Column, Forest, LeafRecords, Link, LinkFunction, Number
from hedgerow.forests.lightgbm_categories import categorical_columns, category_lists
from hedgerow.forests.trees import Linear, Tree, join
from hedgerow.values.arrays import from_numpy, from_texts, to_numpy

# LightGBM takes any value this close to zero as zero, before every condition.
ZERO = float(np.float32(1e-35))

# A node's `decision_type` has two flags in its lowest bits, and its missing type in the two bits above them.
CATEGORICAL = 1
DEFAULT_LEFT = 2
MISSING_NONE, MISSING_ZERO, MISSING_NAN = range(3)
DECISION_TYPES = range((MISSING_NAN + 1) << 2)
WORD_BITS = 32  # in each number of a set's bitmap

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
    text = content.decode("utf-8-sig")
    if "\r" in text:  # one character is far quicker to look for than two
        text = text.replace("\r\n", "\n")
    body, end, trailer = text.partition("\nend of trees")
    if not end:  # the oldest files go straight on to the importances
        body, end, trailer = text.partition("\nfeature importances:")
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

    trees = join([_trees(blocks, outputs)], np.float64)
    trees, features = number_features(trees, keyed_by_column(RULES), len(names) * len(RULES))
    link = _link(header, rounds=len(blocks) // outputs)
    count_lines = [fields.get("leaf_count", "") for fields in blocks]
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
        leaf_records=LeafRecords(partial(_rows_in_leaves, count_lines, trees.leaf_count)),
    )


def _fields(block: str) -> dict[str, str]:
    """Parses lines of the form `key=value`. A line that is just a key has an empty value."""
    fields = {}
    for line in block.split("\n"):
        if line:
            key, _, value = line.partition("=")
            fields[key] = value
    return fields


def _numbers(blocks: Sequence[dict[str, str]], key: str, kind: pa.DataType) -> tuple[np.ndarray, np.ndarray]:
    """Returns the numbers in one field of each tree, end to end, and how many each tree has."""
    lists = pc.ascii_split_whitespace(from_texts([fields[key] for fields in blocks]))
    words = lists.values
    is_number = to_numpy(pc.binary_length(words)) > 0  # an empty line, or a space at its end, gives an empty word
    numbers_before = np.append(0, np.cumsum(is_number))[to_numpy(lists.offsets)]
    if not is_number.all():
        words = words.filter(from_numpy(is_number))
    return to_numpy(words.cast(kind)), np.diff(numbers_before)


def _exactly(counts: np.ndarray, blocks: Sequence[dict[str, str]], key: str, kind: pa.DataType) -> np.ndarray:
    """As `_numbers`, for a field of which each tree must have so many."""
    numbers, found_counts = _numbers(blocks, key, kind)
    if (found_counts != counts).any():
        raise ValueError(f"a tree's {key} does not match its size")
    return numbers


def _trees(blocks: Sequence[dict[str, str]], outputs: int) -> Tree:
    """Reads the fields of all trees together."""
    refuse_unknown("tree field", sorted(set().union(*blocks)), TREE_FIELDS)
    leaves, leaf_counts = _numbers(blocks, "leaf_value", pa.float64())
    if leaf_counts.tolist() != [int(fields["num_leaves"]) for fields in blocks]:
        raise ValueError("a tree's leaf values do not match num_leaves")
    node_counts = leaf_counts - 1
    column = _exactly(node_counts, blocks, "split_feature", pa.int32()).astype(np.int64)
    decision_type = _exactly(node_counts, blocks, "decision_type", pa.int32())
    threshold = _exactly(node_counts, blocks, "threshold", pa.float64())
    left = _exactly(node_counts, blocks, "left_child", pa.int32())
    right = _exactly(node_counts, blocks, "right_child", pa.int32())
    refuse_unknown("decision type", np.unique_counts(decision_type).values.tolist(), DECISION_TYPES)

    is_categorical = (decision_type & CATEGORICAL) != 0
    set_nodes = np.flatnonzero(is_categorical)
    tree_of_set = np.searchsorted(np.cumsum(node_counts), set_nodes, side="right")
    sets = _sets(blocks, tree_of_set, threshold[set_nodes]) if len(set_nodes) else []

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
        output=np.arange(len(blocks)) % outputs,
        sets=dict(zip(set_nodes.tolist(), sets, strict=True)),
        linear=_linear(blocks, leaf_counts),
        node_counts=node_counts,
    )


def _rows_in_leaves(count_lines: Sequence[str], leaf_counts: np.ndarray) -> np.ndarray:
    """Returns how many training rows reached each leaf, given each tree's `leaf_count` line."""
    # A tree of just one leaf may have no count, and needs none.
    lines = [line if leaves > 1 else "1" for line, leaves in zip(count_lines, leaf_counts.tolist(), strict=True)]
    return _exactly(leaf_counts, [{"leaf_count": line} for line in lines], "leaf_count", pa.float64())


def _linear(blocks: Sequence[dict[str, str]], leaf_counts: np.ndarray) -> Linear | None:
    """Reads the leaves' formulas, if any tree has them."""
    is_linear = [fields.get("is_linear", "0") != "0" for fields in blocks]
    if not any(is_linear):
        return None
    formulas = []
    for fields, has_formulas, leaf_count in zip(blocks, is_linear, leaf_counts.tolist(), strict=True):
        constants = {"leaf_const": fields["leaf_value"], "num_features": "0 " * leaf_count}
        formulas.append(fields if has_formulas else {**constants, "leaf_features": "", "leaf_coeff": ""})
    term_count = _exactly(leaf_counts, formulas, "num_features", pa.int32()).astype(np.int64)
    terms_in_tree = np.add.reduceat(term_count, np.cumsum(leaf_counts) - leaf_counts)
    return Linear(
        feature=_exactly(terms_in_tree, formulas, "leaf_features", pa.int32()).astype(np.int64) * len(RULES) + TERM,
        coefficient=_exactly(terms_in_tree, formulas, "leaf_coeff", pa.float64()),
        constant=_exactly(leaf_counts, formulas, "leaf_const", pa.float64()),
        term_count=term_count,
    )


def around_zero(threshold: np.ndarray) -> np.ndarray:
    """Moves thresholds out of the band that counts as zero, so that the values need no rounding."""
    edge = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)
    return np.where(np.abs(threshold) <= ZERO, edge, threshold)


def for_sparse_rows(forest: Forest) -> Forest:
    """In a sparse matrix, LightGBM takes no stored value for zero, so the band's lower edge is an ordinary number."""
    threshold = forest.trees.splits.threshold
    moved_back = np.where(threshold == np.nextafter(-ZERO, -1), -ZERO, threshold)
    return replace(forest, trees=forest.trees.with_splits(threshold=moved_back))


def _sets(blocks: Sequence[dict[str, str]], tree_of_set: np.ndarray, indexes: np.ndarray) -> list[np.ndarray]:
    """Returns the codes in each of some sets, given its tree and its index there.

    In a tree, the bitmap of set `i` is `cat_threshold[cat_boundaries[i] : cat_boundaries[i + 1]]`.
    """
    trees, owner = np.unique(tree_of_set, return_inverse=True)
    with_sets = [blocks[tree] for tree in trees]
    bounds, bound_counts = _numbers(with_sets, "cat_boundaries", pa.int64())
    words, word_counts = _numbers(with_sets, "cat_threshold", pa.uint32())
    if not ((indexes >= 0) & (indexes < bound_counts[owner] - 1)).all():
        raise ValueError("a category set is out of range")
    places = (np.cumsum(bound_counts) - bound_counts)[owner] + indexes.astype(np.int64)
    starts = bounds[places]
    ends = bounds[places + 1]
    if not ((starts >= 0) & (starts <= ends) & (ends <= word_counts[owner])).all():
        raise ValueError("a category set is out of range")

    # Number the bits that are set through all the words. Most words of a long list are zero.
    filled_words = np.flatnonzero(words)
    bits = np.flatnonzero(np.unpackbits(words[filled_words].view(np.uint8), bitorder="little").view(bool))
    bits = WORD_BITS * filled_words[bits // WORD_BITS] + bits % WORD_BITS
    words_before = (np.cumsum(word_counts) - word_counts)[owner]
    first_bits = WORD_BITS * (words_before + starts)
    firsts = np.searchsorted(bits, first_bits)
    lasts = np.searchsorted(bits, WORD_BITS * (words_before + ends))
    spans = zip(firsts.tolist(), lasts.tolist(), first_bits.tolist(), strict=True)
    return [bits[first:last] - first_bit for first, last, first_bit in spans]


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
