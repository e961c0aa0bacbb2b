"""The first stage of a tile: from feature values to one row mask for each distinct condition."""

from typing import Any

import numpy as np

from hedgerow.bins.sets import answer_eight, find_kinds
from hedgerow.bins.tiles import TileBuffers, bin_tile, next_feature
from hedgerow.engines.bitslice.lower_conditions import Conditions
from hedgerow.engines.bitslice.masks import PLANES, bytes_to_planes, run_steps
from hedgerow.kernels.jit import inline, stage
from hedgerow.kernels.lanes import all_same, fill, load, pointer, store


@stage
def _gather(paths: Any, index: Any, rows: int, row_bytes: np.ndarray) -> None:
    """Set each row's byte to `paths[index[row]]`, and 64 at once where they have the same index."""
    for first in range(0, rows, 64):
        if first + 64 <= rows and all_same(load(index, first, 64), fill(load(index, first, 64), index[first])):
            store(row_bytes, first, fill(load(row_bytes, 0, 64), paths[index[first]]))
        else:
            for row in range(first, min(first + 64, rows)):
                row_bytes[np.uint64(row)] = paths[index[row]]


@inline
def mask_thresholds(
    conditions: Conditions,
    vectors: np.ndarray,
    binned: np.ndarray,
    first: int,
    rows: int,
    masks: np.ndarray,
    words: int,
    buffers: TileBuffers,
    expect_runs: bool,
) -> None:
    """Fill the mask of each condition `x > threshold`, for `rows` rows from row `first`.

    `binned` has, for each search on a lookup's feature, the address of its paths for the lookup's rows, or else 0.
    """
    plan = conditions.bins
    for number, search in enumerate(plan.searches):
        vector = vectors[search.feature]
        following = vectors[next_feature(plan, number)]
        if binned[number]:
            lookup_rows = pointer(vector.index + 4 * first, np.uint32)
            _gather(pointer(binned[number], np.uint8), lookup_rows, rows, buffers.row_bytes)
        else:
            bin_tile(plan, search, vector, following, first, rows, buffers, expect_runs)
        bytes_to_planes(buffers.row_bytes, masks, words, PLANES)
        run_steps(masks, words, conditions.steps, conditions.step_start[number], conditions.step_start[number + 1])


@inline
def mask_sets(
    conditions: Conditions,
    vectors: np.ndarray,
    first: int,
    rows: int,
    masks: np.ndarray,
    words: int,
    buffers: TileBuffers,
) -> None:
    """Fill the mask of each condition `x in set`, for `rows` rows from row `first`."""
    plan = conditions.bins
    for group in plan.set_groups:
        find_kinds(plan, group, vectors[group.feature], first, rows, buffers)
        for byte in range(group.byte_count):
            answer_eight(plan.answers, group, byte, rows, buffers)
            slot = conditions.first_set_slot + 8 * (group.first_byte + byte)
            bytes_to_planes(buffers.row_bytes, masks, words, slot)
