"""The first stage of a tile for category sets: a value's *kind* picks a byte, whose bits answer eight sets."""

from typing import Any

import numpy as np

from hedgerow.engines.bitslice.lower_tests import PAGE, Tests
from hedgerow.engines.bitslice.masks import bytes_to_planes
from hedgerow.engines.bitslice.run_tests import consecutive
from hedgerow.kernels import permutes
from hedgerow.kernels.jit import inline, stage
from hedgerow.kernels.lanes import equal, fill, load, store, where
from hedgerow.kernels.sorted_sets import kind_of
from hedgerow.kernels.table_lookup import REGISTER_BYTES, lookup

MOST_PERMUTED_PAGES = 8 if permutes.has_permute(PAGE, 8) else 0  # beyond these, a load for each row is quicker


@stage
def _kinds_of(values: Any, rows: int, members: np.ndarray, group: Any, space: Any) -> None:
    kinds, places, pages = space.kinds, space.places, space.pages
    first, last, count = group.first_member, group.last_member, group.last_member - group.first_member
    if group.is_dense:  # the members are 0, 1, 2..., so there is nothing to search
        for row in range(rows):
            x = values[row]
            code = np.int32(x if (x >= 0) & (x < count) else -1)
            kinds[row] = code + 1 if code == x else 0 if x == x else count + 1
    else:
        for row in range(rows):
            kinds[row] = kind_of(values[row], members, first, last)
    for row in range(rows):
        places[row], pages[row] = kinds[row] % PAGE, kinds[row] // PAGE


@stage
def answer_eight(answers: np.ndarray, at: int, pages: int, rows: int, space: Any) -> None:
    row_bytes = space.row_bytes
    if pages > MOST_PERMUTED_PAGES:
        table = answers[at:]
        for row, kind in enumerate(space.kinds[:rows]):
            row_bytes[row] = table[kind]
        return
    for page in range(pages):
        for first in range(0, rows, REGISTER_BYTES):
            found = lookup(answers, at + page * PAGE, PAGE, load(space.places, first, REGISTER_BYTES))
            if page:
                is_here = equal(load(space.pages, first, REGISTER_BYTES), fill(found, page))
                found = where(is_here, found, load(row_bytes, first, REGISTER_BYTES))
            store(row_bytes, first, found)


@inline
def find_kinds(tests: Tests, group: Any, vector: Any, first: int, rows: int, space: Any) -> None:
    if vector.itemsize == 4:
        _kinds_of(consecutive(vector, first, rows, space.values, np.float32, vector), rows, tests.members, group, space)
    else:
        _kinds_of(consecutive(vector, first, rows, space.values, np.float64, vector), rows, tests.members, group, space)


@inline
def test_sets(tests: Tests, vectors: np.ndarray, first: int, rows: int, words: int, space: Any) -> None:
    for group in tests.set_groups:
        find_kinds(tests, group, vectors[group.feature], first, rows, space)
        for eight in range(group.sets // 8):
            answer_eight(tests.answers, group.first_answer + eight * group.pages * PAGE, group.pages, rows, space)
            bytes_to_planes(space.row_bytes, space.masks, words, group.first_slot + 8 * eight)
