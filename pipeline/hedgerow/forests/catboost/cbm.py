"""Parses CatBoost's binary format: `CBM1`, a FlatBuffer with the trees, then one for each CTR table.

A FlatBuffer's fields have no names. The numbers passed to a `Table` here are their slots in CatBoost's schema.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow.forests.builders import stored_weights, tree_from_nodes
from hedgerow.forests.catboost.flatbuffer import Table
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
from hedgerow.forests.checks import MOST_OUTPUTS, checked_count, refuse_unknown
from hedgerow.forests.forest import LeafRecords
from hedgerow.forests.trees import Tree, Trees, join

CTR_KINDS = "Borders", "Buckets", "BinarizedTargetMeanValue", "FloatTargetMeanValue", "Counter", "FeatureFreq"
FORMAT_VERSION = "FlabuffersModel_v1"  # as CatBoost spells it
NAN_TREATMENTS = range(3)
NAN_AS_IS, NAN_AS_FALSE, NAN_AS_TRUE = NAN_TREATMENTS
BUCKET = np.dtype([("key", "<u8"), ("row", "<u4")])
STEP = np.dtype([("left", "<u2"), ("right", "<u2")])
BORDER = np.dtype("<f4")
NO_KEY = 2**64 - 1  # marks an empty bucket


class Slot(IntEnum):
    """The fields of the table that holds the trees."""

    OUTPUTS = 0
    SPLITS = 1
    SIZES = 2
    OFFSETS = 3
    CATEGORIES = 4
    FLOATS = 5
    ONE_HOTS = 6
    CTRS = 7
    LEAVES = 8
    LEAF_WEIGHTS = 9
    STEPS = 10
    NODE_LEAVES = 11
    TEXTS = 12
    ESTIMATED = 13
    SCALE = 14
    BIAS = 15
    BIASES = 16
    EMBEDDINGS = 18


class CtrIdentity(NamedTuple):
    """What a CTR and its table both store, and by which they are matched."""

    projection: Projection
    kind: str
    target_classifier: int


def parse(content: bytes) -> CatBoostModel:
    """Reads the content of a model file. What it cannot use raises `ValueError`."""
    buffer, rest = _sized(memoryview(content)[4:])
    if rest:  # the leaves stay in the buffer, which must not keep the CTRs' tables in memory too
        buffer = memoryview(bytes(buffer))
    core = Table.root(buffer)
    refuse_unknown("format version", [core.text(0)], [FORMAT_VERSION])
    model = core.table(1)
    if any(len(model.array(slot, "<u4")) for slot in (Slot.TEXTS, Slot.ESTIMATED, Slot.EMBEDDINGS)):
        raise ValueError("it has text or embedding features, which are not supported")
    outputs = checked_count(model.number(Slot.OUTPUTS, "i"), "outputs", MOST_OUTPUTS)
    ctrs = model.tables(Slot.CTRS)
    tables = dict(_ctr_tables(rest)) if ctrs else {}
    biases = model.array(Slot.BIASES, "<f8")
    info = {entry.text(0): entry.text(1) for entry in core.tables(2)}
    trees, leaf_records = _trees(model, outputs)
    return CatBoostModel(
        floats={_index(feature, 1): _float_feature(feature) for feature in model.tables(Slot.FLOATS)},
        categories={_index(feature, 0): _category_feature(feature) for feature in model.tables(Slot.CATEGORIES)},
        one_hots=[(_index(feature, 0), feature.array(1, "<i4").tolist()) for feature in model.tables(Slot.ONE_HOTS)],
        ctrs=[_ctr(ctr, tables) for ctr in ctrs],
        trees=trees,
        leaf_records=leaf_records,
        scale=model.number(Slot.SCALE, "d", default=1.0),
        bias=biases if len(biases) else np.full(outputs, model.number(Slot.BIAS, "d")),
        info=decoded_info(info),
    )


def _sized(buffer: memoryview) -> tuple[memoryview, memoryview]:
    """Splits off a part that is preceded by its length. Returns the part, and the rest of the buffer."""
    end = 4 + int.from_bytes(buffer[:4], "little")
    if end > len(buffer):
        raise ValueError("it is cut short")
    return buffer[4:end], buffer[end:]


def _index(feature: Table, slot: int) -> int:
    """Reads a feature's number among those of its kind, or its column's position."""
    return feature.number(slot, "i", default=-1)


def _category_feature(table: Table) -> CategoryFeature:
    return CategoryFeature(column=_index(table, 1), name=table.text(2))


def _float_feature(table: Table) -> FloatFeature:
    nan_treatment = table.number(5, "b")
    refuse_unknown("NaN treatment", [nan_treatment], NAN_TREATMENTS)
    missing_is_above = nan_treatment == NAN_AS_TRUE and bool(table.number(0, "B"))
    return FloatFeature(_index(table, 2), table.text(4), table.array(3, BORDER), missing_is_above)


def _identity(base: Table) -> CtrIdentity:
    parts = base.table(0)
    projection = Projection(
        categories=tuple(number for (number,) in parts.structs(0, "i")),
        float_conditions=parts.structs(1, "if"),
        one_hot_conditions=parts.structs(2, "ii"),
    )
    return CtrIdentity(projection, kind=CTR_KINDS[base.number(1, "B")], target_classifier=base.number(2, "i"))


def _ctr(feature: Table, tables: dict[CtrIdentity, CtrTable]) -> Ctr:
    ctr = feature.table(0)
    identity = _identity(ctr.table(0))
    if identity not in tables:
        raise ValueError("a CTR has no table")
    return Ctr(
        projection=identity.projection,
        kind=identity.kind,
        table=tables[identity],
        target_border=ctr.number(1, "i"),
        prior=(ctr.number(2, "f"), ctr.number(3, "f", default=1.0)),
        shift=ctr.number(4, "f"),
        scale=ctr.number(5, "f", default=1.0),
        borders=feature.array(1, BORDER),
    )


def _ctr_tables(rest: memoryview) -> Iterator[tuple[CtrIdentity, CtrTable]]:
    """Reads what follows the trees: the number of CTR tables, and then each of them."""
    if len(rest) < 4:
        raise ValueError("it is cut short before its CTR tables")
    (count,) = struct.unpack_from("<I", rest)
    rest = rest[4:]
    for _ in range(count):
        buffer, rest = _sized(rest)
        table = Table.root(buffer)
        identity = _identity(table.table(0))
        buckets = table.array(1, np.uint8).view(BUCKET)
        filled = np.flatnonzero(buckets["key"] != NO_KEY)
        blob = table.array(2, np.uint8)
        if identity.kind.endswith("MeanValue"):  # a float sum and an integer count for each row
            counts = np.array([blob.view("<f4")[::2], blob.view("<i4")[1::2]])
        else:
            counts_per_row = table.number(4, "i") if identity.kind in ("Borders", "Buckets") else 1
            counts = blob.view("<i4").reshape(-1, counts_per_row).T
        counts = counts.take(buckets["row"][filled], axis=1)
        yield identity, CtrTable(buckets["key"][filled], counts, denominator=table.number(3, "i"))


def _trees(model: Table, outputs: int) -> tuple[Trees, LeafRecords]:
    """Reads the trees. A symmetric tree's size is its depth. Other trees have steps, and their size is in nodes.

    The leaves' weights lie as their values do, and a leaf's number is its place among those of its tree.
    """
    conditions = model.array(Slot.SPLITS, "<i4")
    sizes = model.array(Slot.SIZES, "<i4").astype(np.int64)
    values = model.array(Slot.LEAVES, "<f8").reshape(-1, outputs)
    weights = model.array(Slot.LEAF_WEIGHTS, "<f8")
    read_weights = partial(stored_weights, [weights], [len(values)], np.float64)
    steps = model.array(Slot.STEPS, STEP)
    if sizes.min(initial=0) < 0 or sizes.sum() != len(conditions):
        raise ValueError("its tree sizes do not match its splits")
    if not len(steps):
        return symmetric_trees(sizes, conditions, values), LeafRecords(read_weights)

    leaves = model.array(Slot.NODE_LEAVES, "<u4") // outputs
    trees = [_stepped_tree(conditions[nodes], steps[nodes], leaves[nodes], values) for nodes in _spans(sizes)]
    joined = join(trees, np.float64)
    places = np.concatenate([tree.leaf_places for tree in trees])
    numbers = np.concatenate([tree.leaf_places - tree.leaf_places.min() for tree in trees])
    return joined, LeafRecords(partial(read_weights, places), numbers)


def _spans(sizes: np.ndarray) -> list[slice]:
    """Returns the slices of parts of these sizes that lie end to end."""
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _stepped_tree(conditions: np.ndarray, steps: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> Tree:
    """Builds a tree whose nodes each say how far ahead their two children lie.

    A step of zero ends at the node's leaf, whose row in `values` is in `leaves`. So each node is given a twin, numbered
    after all the nodes, to be that leaf. A node whose steps are both zero is a leaf itself.
    """
    count = len(conditions)
    nodes = np.arange(count)
    twins = nodes + count
    distances = np.array([steps["left"], steps["right"]])  # (2, nodes)
    children = np.where(distances != 0, nodes + distances, twins)
    children = np.where(distances.any(axis=0), children, -1)
    left, right = np.hstack([children, np.full((2, count), -1)])
    has_no_leaf = distances.all(axis=0)
    node_values = values[np.where(has_no_leaf, 0, leaves)]
    tree = tree_from_nodes(
        left=left,
        right=right,
        feature=np.tile(conditions, 2),
        threshold=np.zeros(2 * count),
        missing_right=np.zeros(2 * count, bool),
        values=np.tile(node_values, (2, 1)),
    )
    return replace(tree, leaf_places=np.tile(leaves, 2)[tree.leaf_places])
