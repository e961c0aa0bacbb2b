"""The first stage of a tile: from feature values to one row mask for each distinct test."""

from typing import Any

import numpy as np

from hedgerow.engines.binning import LANES32, LANES64, find_paths, has_runs
from hedgerow.engines.bitslice.lower_tests import Tests
from hedgerow.engines.bitslice.masks import BLOCK_ROWS, PLANES, bytes_to_planes, run_steps
from hedgerow.engines.jit import inline, stage
from hedgerow.engines.lanes import bits_of, fill, load, pointer, store, where
from hedgerow.engines.sets import kind_of
from hedgerow.engines.vectors import is_valid, value_at


@stage
def _copy(vector: Any, first: int, rows: int, values: Any, spare: Any) -> None:
    """Make the values consecutive, with NaN for each null."""
    step, whole, bit = vector.stride // vector.itemsize, 0, vector.first_bit + first
    if vector.validity and bit % 8 == 0:  # an Arrow column, so its values are consecutive already
        whole = rows - rows % 64
        for row in range(0, whole, 64):
            x, valid = load(values, row, 64), pointer(vector.validity + (bit + row) // 8, np.uint64)[0]
            store(spare, row, where(bits_of(valid), x, fill(x, np.nan)))
    for row in range(whole, rows):
        spare[row] = values[row * step] if is_valid(vector, first + row) else np.nan


@inline
def _values(vector: Any, first: int, rows: int, spare: np.ndarray, dtype: Any) -> Any:
    """A pointer to whole blocks of consecutive values: in place if possible, or else copied to `spare`."""
    values = pointer(vector.address + first * vector.stride, dtype)
    if vector.stride == vector.itemsize and rows % BLOCK_ROWS == 0 and not vector.validity:
        return values
    copy = pointer(spare.ctypes.data, dtype)
    _copy(vector, first, rows, values, copy)
    return copy


@inline
def test_thresholds(
    tests: Tests, vectors: np.ndarray, first: int, rows: int, words: int, common: bool, space: Any
) -> None:
    count = -(-rows // BLOCK_ROWS) * BLOCK_ROWS
    for number, search in enumerate(tests.searches):
        vector, following = vectors[search.feature], vectors[tests.searches[(number + 1) % len(tests.searches)].feature]
        ahead = following.address + first * following.stride
        if vector.itemsize == 4:
            narrow = _values(vector, first, rows, space.values, np.float32)
            in_runs = common and has_runs(narrow, count)
            find_paths(LANES32, narrow, count, tests.cuts32, search, in_runs, ahead, space.row_bytes)
        else:
            wide = _values(vector, first, rows, space.values, np.float64)
            in_runs = common and has_runs(wide, count)
            find_paths(LANES64, wide, count, tests.cuts64, search, in_runs, ahead, space.row_bytes)
        bytes_to_planes(space.row_bytes, space.masks, words, PLANES)
        run_steps(space.masks, words, tests.steps, search.first_step, search.last_step)


@inline
def test_sets(tests: Tests, vectors: np.ndarray, first: int, rows: int, words: int, space: Any) -> None:
    """One lookup a row answers 64 sets, and each byte of the answers becomes eight masks."""
    kinds, answers, row_bytes = space.kinds, space.answers, space.row_bytes
    for group in tests.set_groups:
        vector, kind_count = vectors[group.feature], group.last_member - group.first_member + 2
        for row in range(rows):
            kinds[row] = kind_of(value_at(vector, first + row), tests.members, group.first_member, group.last_member)
        for done in range(0, group.sets, 8):
            if done % 64 == 0:
                table = tests.answers[group.first_answer + done // 64 * kind_count :]
                for row in range(rows):
                    answers[row] = table[kinds[row]]
            shift = np.uint64(done % 64)
            for row in range(rows):
                row_bytes[row] = answers[row] >> shift
            bytes_to_planes(row_bytes, space.masks, words, group.first_slot + done)
