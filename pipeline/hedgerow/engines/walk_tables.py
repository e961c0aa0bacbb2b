"""Lays a model out for the `walk` engine, with one small record for each node."""

from typing import NamedTuple

import numpy as np

from hedgerow.forests.float32 import float32_floor
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import aligned, record

# A column of the tile holds a feature's values or, where it has members, their kinds.
COLUMN = record("feature", "is_set", "first_member", "last_member")


class WalkTables(NamedTuple):
    """One model's trees, as the kernel reads them."""

    columns: np.ndarray
    members: np.ndarray
    nodes: np.ndarray  # a node's `column` is twice its column's number, plus 1 if missing values go right
    first_answer: np.ndarray  # for each node, if any has a set: where its bits start, or 0, whose bit is clear
    answers: np.ndarray  # for each set, a bit for each kind of value
    root: np.ndarray
    output: np.ndarray
    leaves: np.ndarray


def walk_tables(trees: Trees, dtype: type) -> WalkTables:
    """Lay the trees out for a tile of `dtype`, which is float32 or float64."""
    is_set = np.isnan(trees.threshold)
    # A feature that has both thresholds and sets takes two columns, told apart by the key's low bit.
    keys, column_of_node = np.unique(2 * trees.feature.astype(np.int64) + is_set, return_inverse=True)
    columns = np.zeros(len(keys), COLUMN)
    columns["feature"], columns["is_set"] = np.divmod(keys, 2)

    node_type = np.dtype([("threshold", dtype), ("column", "u4"), ("children", "i4", 2)], align=True)
    nodes = np.zeros(len(column_of_node), node_type)
    nodes["threshold"] = float32_floor(trees.threshold) if dtype is np.float32 else trees.threshold
    nodes["column"] = 2 * column_of_node + trees.missing_right
    nodes["children"] = np.column_stack([trees.left, trees.right])

    members, first_answer, answers = _lay_out_sets(trees, columns, column_of_node)
    return WalkTables(columns, members, aligned(nodes), first_answer, answers, trees.root, trees.output, trees.leaves)


def _lay_out_sets(
    trees: Trees, columns: np.ndarray, column_of_node: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `members`, `first_answer` and `answers`, and note in `columns` where each one's members lie."""
    node_count = len(column_of_node)
    node_of_member = np.repeat(np.arange(node_count), np.diff(trees.set_start))
    first_answer = np.zeros(node_count if columns["is_set"].any() else 0, np.uint64)
    members = [np.empty(0)]
    member_count = 0
    true_bits = [np.empty(0, np.int64)]
    bit_count = 1
    for column in np.flatnonzero(columns["is_set"]):
        nodes = np.flatnonzero(column_of_node == column)
        in_column = column_of_node[node_of_member] == column
        distinct, position = np.unique(trees.members[in_column], return_inverse=True)
        members.append(distinct)
        columns["first_member"][column] = member_count
        member_count += len(distinct)
        columns["last_member"][column] = member_count

        kinds = len(distinct) + 2  # any other value, each member, and missing
        starts = bit_count + np.arange(len(nodes)) * kinds
        first_answer[nodes] = starts
        bit_count += len(nodes) * kinds
        true_bits.append(starts[np.searchsorted(nodes, node_of_member[in_column])] + position + 1)
        true_bits.append(starts[trees.missing_right[nodes]] + kinds - 1)

    answers = np.zeros(bit_count // 8 + 1, np.uint8)
    byte, bit = np.divmod(np.concatenate(true_bits), 8)
    np.bitwise_or.at(answers, byte, (1 << bit).astype(np.uint8))
    return np.concatenate(members), first_answer, answers
