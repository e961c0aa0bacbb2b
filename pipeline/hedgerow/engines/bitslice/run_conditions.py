"""The first stage of a tile: from feature values to one row mask for each distinct condition."""

from typing import Any

import numpy as np

from hedgerow.bins.sets import answer_eight, find_kinds
from hedgerow.bins.tiles import TileBuffers, bin_tile, next_feature
from hedgerow.engines.bitslice.lower_conditions import Conditions
from hedgerow.engines.bitslice.masks import PLANES, bytes_to_planes, run_steps
from hedgerow.kernels.jit import inline, record, subkernel
from hedgerow.kernels.lanes import all_same, fill, load, pointer

# Where a search's byte lies for a lookup's first row, and the step to the next row's. The address is 0 for no lookup.
BINNED = record("address", "stride")
GATHERED_BYTES = 8


@subkernel
def _gather(binned: Any, index: Any, rows: int, gathered: np.ndarray) -> None:
    """Fetch each row's byte with the seven after it, which are the next searches', as scattered loads are slow."""
    for first in range(0, rows, 64):
        if first + 64 <= rows and all_same(load(index, first, 64), fill(load(index, first, 64), index[first])):
            shared = pointer(binned.address + np.int64(index[first]) * binned.stride, np.uint64)[0]
            for row in range(64):
                gathered[np.uint64(first + row)] = shared
        else:
            for row in range(first, min(first + 64, rows)):
                gathered[np.uint64(row)] = pointer(binned.address + np.int64(index[row]) * binned.stride, np.uint64)[0]


@subkernel
def _pick_byte(gathered: np.ndarray, byte: int, rows: int, row_bytes: np.ndarray) -> None:
    shift = np.uint64(8 * byte)
    for row in range(rows):
        row_bytes[row] = np.uint8(gathered[row] >> shift)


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

    `binned` has a BINNED for each search.
    """
    plan = conditions.bins
    gathered_address = np.int64(0)
    for number, search in enumerate(plan.searches):
        vector = vectors[search.feature]
        following = vectors[next_feature(plan, number)]
        place = binned[number]
        if place.address:
            # One lookup's addresses rise with its searches, and are never within eight bytes of another's.
            if np.uint64(place.address - gathered_address) >= GATHERED_BYTES:
                _gather(place, pointer(vector.index + 4 * first, np.uint32), rows, buffers.gathered)
                gathered_address = place.address
            _pick_byte(buffers.gathered, place.address - gathered_address, rows, buffers.row_bytes)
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
