"""Turns floats into one-byte bins, by a binary search among a model's own thresholds in every lane at once.

A value's bin is the number of cuts that it exceeds. The search yields the bin as a *path*: its turns, the first in
the lowest bit, which is the bin with its bits reversed. Level d of the search has its 2**d cuts at offset 2**d of a
table, in the order of the paths that lead to them.
"""

from typing import Any

import numpy as np

from hedgerow.forests.float32 import float32_floor
from hedgerow.kernels import cpu
from hedgerow.kernels.jit import aligned, inline, on_demand
from hedgerow.kernels.lanes import (
    all_same,
    constant,
    either,
    fill,
    greater,
    integer_zeros,
    is_nan,
    load,
    low_bytes,
    pointer,
    prefetch,
    size_in_bytes,
    store,
    where,
)
from hedgerow.kernels.sliced_floats import TABLE_SIZE, exceeds, key_tables, keys_of
from hedgerow.kernels.table_lookup import lookup
from hedgerow.ragged import counting_within

MOST_CUTS = 254  # one byte holds their 255 bins and one more for missing values
MISSING = 255  # that bin, in rows of bytes
# AVX2's permutes of floats are narrow and slow, and it has none for float64.
BY_BYTES = cpu.AVX2 and not cpu.AVX512
# Enough registers at a time to hide each level's latency.
LANES32 = constant(128 if cpu.AVX512 else 64 if BY_BYTES else 32)
LANES64 = constant(64 if cpu.AVX2 else 16)

_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)])


def path_to(bins: Any, depth: Any) -> Any:
    """Return the path that a search of `depth` levels takes to a bin, or to each of an array of bins."""
    return _REVERSED[bins << (8 - depth)]


def _levels_of(boundaries: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for the cut below each of these bins, its level of the search and the bins on each side of it there."""
    span = boundaries & -boundaries
    return depth - np.frexp(span)[1], span


def search_tables(cuts: np.ndarray, cut_counts: np.ndarray, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the tables of some searches, whose sorted cuts lie end to end, for float32 values and for float64.

    Each has `TABLE_SIZE` floats, and spare places hold infinity, which nothing exceeds. A float32 exceeds a cut just
    when it exceeds that cut rounded down.
    """
    search = np.repeat(np.arange(len(cut_counts)), cut_counts)
    depth = depths[search]
    boundaries = 1 + counting_within(cut_counts)
    level, span = _levels_of(boundaries, depth)
    places = search * TABLE_SIZE + (1 << level) + path_to(boundaries - span, depth)

    def laid_out(values: np.ndarray) -> np.ndarray:
        tables = np.full((len(cut_counts), TABLE_SIZE), np.inf, values.dtype)
        tables.ravel()[places] = values
        return aligned(key_tables(tables) if BY_BYTES else tables)

    return laid_out(float32_floor(cuts)), laid_out(cuts)


@inline
def _turn(path: Any, level: int, x: Any, cut: Any) -> Any:
    """Set this level's bit of the path in the lanes where `x` exceeds the cut."""
    return where(greater(x, cut), either(path, fill(path, 1 << level)), path)


@inline
def _search_floats(x: Any, tables: np.ndarray, start: int, depth: int) -> Any:
    """Return each lane's path through the table at `start`. A lookup's size must be a literal, hence the ladder."""
    path = _turn(integer_zeros(x), 0, x, fill(x, tables[start + 1]))
    for level in range(1, min(depth, 4)):
        path = _turn(path, level, x, lookup(tables, start + (1 << level), 8, path))
    if depth > 4:
        path = _turn(path, 4, x, lookup(tables, start + 16, 16, path))
    if depth > 5:
        path = _turn(path, 5, x, lookup(tables, start + 32, 32, path))
    if depth > 6:
        path = _turn(path, 6, x, lookup(tables, start + 64, 64, path))
    if depth > 7:
        path = _turn(path, 7, x, lookup(tables, start + 128, 128, path))
    return path


@inline
def _turn_where(path: Any, level: int, goes_right: Any) -> Any:
    return either(path, where(goes_right, fill(path, 1 << level), fill(path, 0)))


@inline
def _search_bytes(x: Any, tables: np.ndarray, start: int, depth: int) -> Any:
    """As `_search_floats`, in tables that `key_tables` has laid out."""
    keys = keys_of(x)
    table = pointer(tables.ctypes.data + start * size_in_bytes(tables), np.uint8)
    path = integer_zeros(keys[0])
    for level in range(min(depth, 5)):
        path = _turn_where(path, level, exceeds(keys, table, 1 << level, 16, path))
    if depth > 5:
        path = _turn_where(path, 5, exceeds(keys, table, 32, 32, path))
    if depth > 6:
        path = _turn_where(path, 6, exceeds(keys, table, 64, 64, path))
    if depth > 7:
        path = _turn_where(path, 7, exceeds(keys, table, 128, 128, path))
    return path


_search = _search_bytes if BY_BYTES else _search_floats


@inline
def has_runs(values: Any, count: int) -> bool:
    """Guess, from both ends of the values, whether a feature is *common*: the same over a user's candidates."""
    first = load(values, 0, 16)
    last = load(values, count - 16, 16)
    return all_same(first, fill(first, values[0])) | all_same(last, fill(last, values[count - 1]))


@on_demand
def find_paths(
    lanes: Any, values: Any, count: int, tables: np.ndarray, search: Any, in_runs: bool, ahead: int, paths: np.ndarray
) -> None:
    """Search for `count` values, a multiple of the lanes, while fetching as many from the address `ahead`.

    With `in_runs`, values that merely repeat the one before them take its path without a search.
    """
    size = len(lanes) * size_in_bytes(values)
    for first in range(0, count, len(lanes)):
        for line in range(0, size, 64):
            prefetch(ahead + first * size_in_bytes(values) + line)
        x = load(values, first, lanes)
        if in_runs and first > 0 and all_same(x, fill(x, values[first - 1])):
            store(paths, first, fill(load(paths, 0, lanes), paths[first - 1]))
        else:
            path = _search(x, tables, search.table, search.depth)
            store(paths, first, low_bytes(where(is_nan(x), fill(path, search.missing_path), path)))
