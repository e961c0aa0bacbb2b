"""The first stage of a tile: from feature values to one row mask for each distinct threshold."""

from typing import Any

import numpy as np

from hedgerow.bins.search import LANES32, LANES64, find_paths, has_runs
from hedgerow.engines.bitslice.lower_tests import Tests
from hedgerow.engines.bitslice.masks import BLOCK_ROWS, PLANES, bytes_to_planes, run_steps
from hedgerow.kernels.jit import inline, kernel, stage
from hedgerow.kernels.lanes import all_same, bits_of, fill, load, pointer, prefetch, store, where
from hedgerow.kernels.vectors import value_at


@stage
def _copy(vector: Any, first: int, rows: int, values: Any, spare: Any, following: Any) -> None:
    """Make the values consecutive, with NaN for each null. Scattered rows are also fetched from the next vector."""
    step, bit, done = vector.stride // vector.itemsize, vector.first_bit + first, rows
    if not vector.validity and vector.index:
        index, ahead, stride = pointer(vector.index + 4 * first, np.uint32), following.address, following.stride
        for row in range(rows):
            prefetch(ahead + index[row] * stride)
            spare[row] = values[index[row] * step]
    elif not vector.validity:
        for row in range(rows):
            spare[row] = values[(first + row) * step]
    else:  # an Arrow column, whose values are consecutive already
        done = 0 if vector.index or bit % 8 else rows - rows % 64
        for row in range(0, done, 64):
            x, valid = load(values, first + row, 64), pointer(vector.validity + (bit + row) // 8, np.uint64)[0]
            store(spare, row, where(bits_of(valid), x, fill(x, np.nan)))
    for row in range(done, rows):
        spare[row] = value_at(vector, first + row)


@inline
def consecutive(vector: Any, first: int, rows: int, spare: np.ndarray, dtype: Any, following: Any) -> Any:
    """A pointer to whole blocks of consecutive values: in place if possible, or else copied to `spare`."""
    if vector.stride == vector.itemsize and rows % BLOCK_ROWS == 0 and not (vector.validity or vector.index):
        return pointer(vector.address + first * vector.stride, dtype)
    copy = pointer(spare.ctypes.data, dtype)
    _copy(vector, first, rows, pointer(vector.address, dtype), copy, following)
    return copy


@inline
def bin_tile(
    tests: Tests, search: Any, vector: Any, following: Any, first: int, rows: int, common: bool, space: Any
) -> None:
    count = -(-rows // BLOCK_ROWS) * BLOCK_ROWS
    ahead = space.values.ctypes.data if following.index else following.address + first * following.stride
    if vector.itemsize == 4:
        narrow = consecutive(vector, first, rows, space.values, np.float32, following)
        in_runs = common and has_runs(narrow, count)
        find_paths(LANES32, narrow, count, tests.cuts32, search, in_runs, ahead, space.row_bytes)
    else:
        wide = consecutive(vector, first, rows, space.values, np.float64, following)
        in_runs = common and has_runs(wide, count)
        find_paths(LANES64, wide, count, tests.cuts64, search, in_runs, ahead, space.row_bytes)


@kernel
def bin_whole(tests: Tests, searches: np.ndarray, vectors: np.ndarray, paths: np.ndarray, space: Any) -> None:
    """Fill each row of `paths` by one of the searches, on one of the vectors."""
    for at, search in enumerate(searches):
        for first in range(0, paths.shape[1], BLOCK_ROWS):
            rows = min(BLOCK_ROWS, paths.shape[1] - first)
            bin_tile(tests, search, vectors[at], vectors[at], first, rows, False, space)
            for row in range(rows):
                paths[at, first + row] = space.row_bytes[row]


@stage
def _gather(paths: Any, index: Any, rows: int, row_bytes: np.ndarray) -> None:
    for first in range(0, rows, 64):
        if first + 64 <= rows and all_same(load(index, first, 64), fill(load(index, first, 64), index[first])):
            store(row_bytes, first, fill(load(row_bytes, 0, 64), paths[index[first]]))
        else:
            for row in range(first, min(first + 64, rows)):
                row_bytes[np.uint64(row)] = paths[index[row]]


@inline
def test_thresholds(
    tests: Tests, vectors: np.ndarray, binned: np.ndarray, first: int, rows: int, words: int, common: bool, space: Any
) -> None:
    """`binned` has, for each search on a lookup's feature, the address of its paths for the lookup's rows."""
    for number, search in enumerate(tests.searches):
        vector, following = vectors[search.feature], vectors[tests.searches[(number + 1) % len(tests.searches)].feature]
        if binned[number]:
            _gather(
                pointer(binned[number], np.uint8), pointer(vector.index + 4 * first, np.uint32), rows, space.row_bytes
            )
        else:
            bin_tile(tests, search, vector, following, first, rows, common, space)
        bytes_to_planes(space.row_bytes, space.masks, words, PLANES)
        run_steps(space.masks, words, tests.steps, search.first_step, search.last_step)
