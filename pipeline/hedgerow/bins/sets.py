"""Answers category sets for a tile: a value's *kind* picks 16 bytes from a table, and each bit answers one set."""

from typing import Any

import numpy as np

from hedgerow.bins.plan import SLAB_BYTES, BinPlan
from hedgerow.bins.tiles import TileBuffers, consecutive
from hedgerow.kernels.byte_transposes import gather_slices
from hedgerow.kernels.jit import inline, on_demand, subkernel
from hedgerow.kernels.lanes import pointer
from hedgerow.kernels.sorted_sets import kind_of
from hedgerow.kernels.table_lookup import REGISTER_BYTES


@on_demand
def _kinds_of(values: Any, rows: int, members: np.ndarray, group: Any, buffers: TileBuffers) -> None:
    entries = buffers.entries
    first = group.first_member
    last = group.last_member
    count = last - first
    if group.is_dense:  # the members are 0, 1, 2..., so there is nothing to search
        for row in range(rows):
            x = values[row]
            code = np.int32(x if (x >= 0) & (x < count) else -1)
            unlisted_kind = 0 if x == x else count + 1
            entries[row] = code + 1 if code == x else unlisted_kind
    else:
        for row in range(rows):
            entries[row] = kind_of(values[row], members, first, last)
    # A whole register of entries is looked up at once, and those left by another group may lie beyond this one's table.
    for row in range(rows, rows + -rows % REGISTER_BYTES):
        entries[row] = 0


@inline
def find_kinds(plan: BinPlan, group: Any, vector: Any, first: int, rows: int, buffers: TileBuffers) -> None:
    """Note in `buffers` the kind of `rows` values of the vector, from row `first`, ready for `answer_slab`."""
    values = consecutive(vector, first, rows, buffers.values, vector)
    if vector.itemsize == 4:
        _kinds_of(pointer(values, np.float32), rows, plan.members, group, buffers)
    else:
        _kinds_of(pointer(values, np.float64), rows, plan.members, group, buffers)


@subkernel
def answer_slab(answers: np.ndarray, group: Any, first_byte: int, rows: int, buffers: TileBuffers) -> None:
    """Fill `buffers.set_bytes` with the group's slab that starts at `first_byte`, for the kinds from `find_kinds`."""
    table = pointer(answers.ctypes.data + group.first_answer + first_byte * group.kinds, np.uint8)
    for first in range(0, rows, REGISTER_BYTES):
        gather_slices(table, SLAB_BYTES, buffers.entries, first, buffers.set_bytes, buffers.set_bytes.shape[1])
