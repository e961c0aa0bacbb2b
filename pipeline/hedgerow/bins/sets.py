"""Answers category sets for a tile: a value's *kind* picks a byte from a table, and its bits answer eight sets."""

from typing import Any

import numpy as np

from hedgerow.bins.plan import PAGE, BinPlan
from hedgerow.bins.tiles import TileBuffers, consecutive
from hedgerow.kernels import permutes
from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import equal, fill, load, store, where
from hedgerow.kernels.sorted_sets import kind_of
from hedgerow.kernels.table_lookup import REGISTER_BYTES, lookup

MOST_PERMUTED_PAGES = 8 if permutes.has_permute(PAGE, 8) else 0  # beyond these, a load for each row is quicker


@subkernel
def _kinds_of(values: Any, rows: int, members: np.ndarray, group: Any, buffers: TileBuffers) -> None:
    kinds = buffers.kinds
    places = buffers.places
    pages = buffers.pages
    first = group.first_member
    last = group.last_member
    count = last - first
    if group.is_dense:  # the members are 0, 1, 2..., so there is nothing to search
        for row in range(rows):
            x = values[row]
            code = np.int32(x if (x >= 0) & (x < count) else -1)
            unlisted_kind = 0 if x == x else count + 1
            kinds[row] = code + 1 if code == x else unlisted_kind
    else:
        for row in range(rows):
            kinds[row] = kind_of(values[row], members, first, last)
    for row in range(rows):
        kind = kinds[row]
        places[row] = kind % PAGE
        pages[row] = kind // PAGE


@inline
def find_kinds(plan: BinPlan, group: Any, vector: Any, first: int, rows: int, buffers: TileBuffers) -> None:
    """Note in `buffers` the kind of `rows` values of the vector, from row `first`, ready for `answer_eight`."""
    if vector.itemsize == 4:
        narrow = consecutive(vector, first, rows, buffers.values, np.float32, vector)
        _kinds_of(narrow, rows, plan.members, group, buffers)
    else:
        wide = consecutive(vector, first, rows, buffers.values, np.float64, vector)
        _kinds_of(wide, rows, plan.members, group, buffers)


@subkernel
def answer_eight(answers: np.ndarray, group: Any, byte: int, rows: int, buffers: TileBuffers) -> None:
    """Put one of the group's bytes in `buffers.row_bytes`, for each row whose kind `find_kinds` has noted."""
    row_bytes = buffers.row_bytes
    pages = group.pages
    start = group.first_answer + byte * pages * PAGE
    if pages > MOST_PERMUTED_PAGES:
        table = answers[start:]
        for row, kind in enumerate(buffers.kinds[:rows]):
            row_bytes[row] = table[kind]
        return
    for page in range(pages):
        for first in range(0, rows, REGISTER_BYTES):
            found = lookup(answers, start + page * PAGE, PAGE, load(buffers.places, first, REGISTER_BYTES))
            if page:
                is_here = equal(load(buffers.pages, first, REGISTER_BYTES), fill(found, page))
                found = where(is_here, found, load(row_bytes, first, REGISTER_BYTES))
            store(row_bytes, first, found)
