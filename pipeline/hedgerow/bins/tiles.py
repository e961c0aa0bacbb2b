"""Bins one feature for a *tile*: a run of rows that is short enough to stay in cache."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan
from hedgerow.bins.search import LANES32, LANES64, find_paths, has_runs
from hedgerow.kernels.byte_transposes import PIECE
from hedgerow.kernels.jit import CACHE_LINE, aligned_zeros, inline, kernel, on_demand
from hedgerow.kernels.lanes import bits_of, fill, load, pointer, prefetch, store, where
from hedgerow.kernels.vectors import value_at

# Both are a cache line, so that each line of a scattered or long row is fetched from memory about once.
GATHERED_BYTES = CACHE_LINE  # of a lookup's row of bins, taken at a time
BAND_BYTES = CACHE_LINE  # of a row-major matrix's row, likewise
ROWS_A_FETCH = 4
BLOCK_ROWS = 512  # kernels work on whole blocks, so buffers have room for a multiple of this


class TileBuffers(NamedTuple):
    """One thread's buffers for binning a tile. Each has an element for every row."""

    row_bytes: np.ndarray  # the result
    values: np.ndarray  # a copy of values that cannot be read in place
    entries: np.ndarray  # each value's kind, or its row of a lookup
    set_bytes: np.ndarray  # (PIECE, rows and some spare): the answers to a slab of category sets
    gathered: np.ndarray  # (GATHERED_BYTES, rows and some spare): the results of earlier searches on a lookup's rows
    band: np.ndarray  # the bytes of `(columns, rows and some spare)` floats: see `bands`

    @classmethod
    def of(cls, rows: int) -> "TileBuffers":
        return cls(
            row_bytes=aligned_zeros(rows, np.uint8),
            values=aligned_zeros(rows, np.float64),
            entries=aligned_zeros(rows, np.uint32),
            # The spare bytes keep the 16 rows from competing for the same cache sets.
            set_bytes=aligned_zeros(PIECE * (rows + 64), np.uint8).reshape(PIECE, -1),
            gathered=aligned_zeros(GATHERED_BYTES * (rows + 64), np.uint8).reshape(GATHERED_BYTES, -1),
            band=aligned_zeros(BAND_BYTES * (rows + 16), np.uint8),
        )


@on_demand
def _copy(vector: Any, first: int, rows: int, values: Any, spare: Any, following: Any) -> None:
    """Make the values consecutive, with NaN for each null. Scattered rows are also fetched from the next vector."""
    step = vector.stride // vector.itemsize
    bit = vector.first_bit + first
    done = rows
    if not vector.validity and vector.index:
        index = pointer(vector.index + 4 * first, np.uint32)
        next_address = following.address
        next_stride = following.stride
        # Where rows lie close together, as after a mild filter, one fetch serves several.
        span = np.int64(index[rows - 1]) - np.int64(index[0])
        are_close = step == 1 and 0 <= span * vector.itemsize * ROWS_A_FETCH <= rows * CACHE_LINE
        together = rows - rows % ROWS_A_FETCH if are_close else 0
        for start in range(0, together, ROWS_A_FETCH):
            prefetch(next_address + index[start] * next_stride)
            for offset in range(ROWS_A_FETCH):
                spare[start + offset] = values[index[start + offset]]
        for row in range(together, rows):
            prefetch(next_address + index[row] * next_stride)
            spare[row] = values[index[row] * step]
    elif not vector.validity:
        for row in range(rows):
            spare[row] = values[(first + row) * step]
    else:  # an Arrow column, whose values are consecutive already
        done = 0 if vector.index or bit % 8 else rows - rows % 64
        for row in range(0, done, 64):
            x = load(values, first + row, 64)
            valid = pointer(vector.validity + (bit + row) // 8, np.uint64)[0]
            store(spare, row, where(bits_of(valid), x, fill(x, np.nan)))
    for row in range(done, rows):
        spare[row] = value_at(vector, first + row)


@inline
def consecutive(vector: Any, first: int, rows: int, spare: np.ndarray, following: Any) -> int:
    """Return the address of whole blocks of consecutive values: in place if possible, or else copied to `spare`."""
    if vector.stride == vector.itemsize and rows % BLOCK_ROWS == 0 and not (vector.validity or vector.index):
        return vector.address + first * vector.stride
    copy = np.int64(spare.ctypes.data)
    if vector.itemsize == 4:
        _copy(vector, first, rows, pointer(vector.address, np.float32), pointer(copy, np.float32), following)
    else:
        _copy(vector, first, rows, pointer(vector.address, np.float64), pointer(copy, np.float64), following)
    return int(copy)


@inline
def next_feature(plan: BinPlan, number: int) -> int:
    """Return the feature of the search after this one. The last is followed by the first."""
    return plan.searches[(number + 1) % len(plan.searches)].feature


@inline
def bin_tile(
    plan: BinPlan,
    search: Any,
    vector: Any,
    following: Any,
    first: int,
    rows: int,
    buffers: TileBuffers,
    expect_runs: bool,
) -> None:
    """Put the search's path for `rows` values of the vector, from row `first`, in `buffers.row_bytes`.

    The same rows of the `following` vector are prefetched meanwhile. With `expect_runs`, a vector that seems to hold
    runs of one value has each run searched only once.
    """
    spare = np.int64(buffers.values.ctypes.data)  # if it were unsigned, numba would make `ahead` a float
    ahead = spare if following.index else following.address + first * following.stride
    values = consecutive(vector, first, rows, buffers.values, following)
    bin_consecutive(plan, search, values, vector.itemsize, rows, ahead, buffers, expect_runs)


@inline
def bin_consecutive(
    plan: BinPlan,
    search: Any,
    values: int,
    itemsize: int,
    rows: int,
    ahead: int,
    buffers: TileBuffers,
    expect_runs: bool,
) -> None:
    """As `bin_tile`, for whole blocks of floats at the address `values`. As many are fetched from `ahead` meanwhile."""
    count = -(-rows // BLOCK_ROWS) * BLOCK_ROWS
    if itemsize == 4:
        narrow = pointer(values, np.float32)
        in_runs = expect_runs and has_runs(narrow, count)
        find_paths(LANES32, narrow, count, plan.cuts32, search, in_runs, ahead, buffers.row_bytes)
    else:
        wide = pointer(values, np.float64)
        in_runs = expect_runs and has_runs(wide, count)
        find_paths(LANES64, wide, count, plan.cuts64, search, in_runs, ahead, buffers.row_bytes)


@kernel
def bin_whole(
    plan: BinPlan, searches: np.ndarray, vectors: np.ndarray, paths: np.ndarray, buffers: TileBuffers
) -> None:
    """Fill `paths`, which has a column for each search, by running each search on the vector at the same position."""
    for first in range(0, len(paths), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(paths) - first)
        for number, search in enumerate(searches):
            vector = vectors[number]
            bin_tile(plan, search, vector, vector, first, rows, buffers, expect_runs=False)
            for row in range(rows):
                paths[first + row, number] = buffers.row_bytes[row]
