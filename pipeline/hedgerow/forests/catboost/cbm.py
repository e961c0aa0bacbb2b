"""CatBoost's binary format: `CBM1`, a FlatBuffer with the trees, then one for each CTR table."""

import struct
from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from hedgerow.forests.builders import tree_from_nodes
from hedgerow.forests.catboost.flatbuffer import Table
from hedgerow.forests.catboost.model import (
    MOST_DEPTH,
    CategoryFeature,
    Ctr,
    CtrTable,
    FloatFeature,
    Projection,
    Stored,
    decoded_info,
    symmetric_tree,
)
from hedgerow.forests.checks import MOST_OUTPUTS, checked_count, refuse_unknown
from hedgerow.forests.trees import Tree

CTR_KINDS = "Borders", "Buckets", "BinarizedTargetMeanValue", "FloatTargetMeanValue", "Counter", "FeatureFreq"
FORMAT_VERSION = "FlabuffersModel_v1"  # as CatBoost spells it
NAN_AS_IS, NAN_AS_FALSE, NAN_AS_TRUE = range(3)
BUCKET = np.dtype([("key", "<u8"), ("row", "<u4")])
NO_KEY = 2**64 - 1


class Slot(IntEnum):
    """Of the table that holds the trees."""

    OUTPUTS, SPLITS, SIZES, OFFSETS, CATEGORIES, FLOATS, ONE_HOTS, CTRS, LEAVES = range(9)
    STEPS, NODE_LEAVES, TEXTS, ESTIMATED, SCALE, BIAS, BIASES, EMBEDDINGS = 10, 11, 12, 13, 14, 15, 16, 18


def parse(content: bytes) -> Stored:
    buffer, rest = _sized(memoryview(content)[4:])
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
    return Stored(
        floats={own.number(1, "i", -1): _float_feature(own) for own in model.tables(Slot.FLOATS)},
        categories={
            own.number(0, "i", -1): CategoryFeature(own.number(1, "i", -1), own.text(2))
            for own in model.tables(Slot.CATEGORIES)
        },
        one_hots=[(own.number(0, "i", -1), own.array(1, "<i4").tolist()) for own in model.tables(Slot.ONE_HOTS)],
        ctrs=[_ctr(own, tables) for own in ctrs],
        trees=list(_trees(model, outputs)),
        scale=model.number(Slot.SCALE, "d", 1.0),
        bias=biases if len(biases) else np.full(outputs, model.number(Slot.BIAS, "d")),
        info=decoded_info(info),
    )


def _sized(buffer: memoryview) -> tuple[memoryview, memoryview]:
    """A part that follows its length, and what follows that."""
    end = 4 + int.from_bytes(buffer[:4], "little")
    if end > len(buffer):
        raise ValueError("it is cut short")
    return buffer[4:end], buffer[end:]


def _float_feature(table: Table) -> FloatFeature:
    nan_treatment = table.number(5, "b")
    refuse_unknown("NaN treatment", [nan_treatment], [NAN_AS_IS, NAN_AS_FALSE, NAN_AS_TRUE])
    missing_is_above = bool(table.number(0, "B")) and nan_treatment == NAN_AS_TRUE
    return FloatFeature(table.number(2, "i", -1), table.text(4), table.array(3, "<f4"), missing_is_above)


def _identity(base: Table) -> tuple[Projection, str, int]:
    parts = base.table(0)
    tests = parts.array(1, "<i4,<f4").tolist(), parts.array(2, "<i4,<i4").tolist()
    projection = Projection(tuple(parts.array(0, "<i4").tolist()), *map(tuple, tests))
    return projection, CTR_KINDS[base.number(1, "B")], base.number(2, "i")


def _ctr(table: Table, tables: dict[tuple[Projection, str, int], CtrTable]) -> Ctr:
    ctr = table.table(0)
    identity = _identity(ctr.table(0))
    if identity not in tables:
        raise ValueError("a CTR has no table")
    return Ctr(
        *identity[:2],
        table=tables[identity],
        target_border=ctr.number(1, "i"),
        prior=(ctr.number(2, "f"), ctr.number(3, "f", 1.0)),
        shift=ctr.number(4, "f"),
        scale=ctr.number(5, "f", 1.0),
        borders=table.array(1, "<f4"),
    )


def _ctr_tables(rest: memoryview) -> Iterator[tuple[tuple[Projection, str, int], CtrTable]]:
    if len(rest) < 4:
        raise ValueError("it is cut short before its CTR tables")
    (count,), rest = struct.unpack_from("<I", rest), rest[4:]
    for _ in range(count):
        buffer, rest = _sized(rest)
        table = Table.root(buffer)
        identity = _, kind, _ = _identity(table.table(0))
        buckets, blob = table.array(1, np.uint8).view(BUCKET), table.array(2, np.uint8)
        buckets = buckets[buckets["key"] != NO_KEY]
        if kind.endswith("MeanValue"):
            counts = np.column_stack([blob.view("<f4")[::2], blob.view("<i4")[1::2]])
        else:
            counts = blob.view("<i4").reshape(-1, table.number(4, "i") if kind in ("Borders", "Buckets") else 1)
        yield identity, CtrTable(buckets["key"], counts[buckets["row"]], table.number(3, "i"))


def _trees(model: Table, outputs: int) -> Iterator[Tree]:
    splits, sizes = model.array(Slot.SPLITS, "<i4"), model.array(Slot.SIZES, "<i4").astype(np.int64)
    values, steps = model.array(Slot.LEAVES, "<f8").reshape(-1, outputs), model.array(Slot.STEPS, "<u2,<u2")
    if sizes.min(initial=0) < 0 or sizes.sum() != len(splits):
        raise ValueError("its tree sizes do not match its splits")
    ends = np.cumsum(sizes)
    if len(steps):
        leaves = model.array(Slot.NODE_LEAVES, "<u4") // outputs
        for nodes in map(slice, ends - sizes, ends):
            yield _stepped_tree(splits[nodes], steps[nodes], leaves[nodes], values)
    else:
        if sizes.max(initial=0) > MOST_DEPTH or (2**sizes).sum() != len(values):
            raise ValueError("its tree sizes do not match its leaves")
        for last, size, last_leaf in zip(ends, sizes, np.cumsum(2**sizes), strict=True):
            yield symmetric_tree(splits[last - size : last], values[last_leaf - 2**size : last_leaf])


def _stepped_tree(tests: np.ndarray, steps: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> Tree:
    """A node has a jump to each child. A jump of zero ends at the node's own leaf, numbered after the nodes."""
    count, here = len(tests), np.arange(len(tests))
    jumps = np.array([steps["f0"], steps["f1"]])
    children = np.where(jumps.any(axis=0), np.where(jumps, here + jumps, here + count), -1)
    left, right = np.hstack([children, np.full((2, count), -1)])
    own_values = np.tile(values[np.where(jumps.all(axis=0), 0, leaves)], (2, 1))
    return tree_from_nodes(left, right, np.tile(tests, 2), np.zeros(2 * count), np.zeros(2 * count, bool), own_values)
