"""The first stage of a tile: from feature values to one row mask for each distinct condition."""

import numpy as np

from hedgerow.bins.bands import bin_in_band, read_band
from hedgerow.bins.plan import SLAB_BYTES
from hedgerow.bins.sets import answer_slab, find_kinds
from hedgerow.bins.tiles import GATHERED_BYTES, TileBuffers, bin_tile, next_feature
from hedgerow.engines.bitslice.lower_conditions import Conditions
from hedgerow.engines.bitslice.masks import PLANES, bytes_to_planes
from hedgerow.engines.bitslice.run_ladders import mask_ladder
from hedgerow.engines.bitslice.run_lookups import gather
from hedgerow.kernels.jit import on_demand
from hedgerow.kernels.lanes import pointer


@on_demand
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
    gathered_start = gathered_end = np.int64(0)  # the addresses whose bytes were last gathered
    band_address = np.int64(0)
    band_end = np.int64(0)  # the first search that the last band does not serve
    for number, search in enumerate(plan.searches):
        vector = vectors[search.feature]
        following = vectors[next_feature(plan, number)]
        place = binned[number]
        if place.address:
            # One lookup's addresses rise with its searches.
            if not gathered_start <= place.address < gathered_end:
                index = pointer(vector.index + 4 * first, np.uint32)
                gather(place, index, rows, buffers.entries, buffers.gathered)
                gathered_start = place.address
                gathered_end = place.address + min(place.count, GATHERED_BYTES)
            row_bytes = buffers.gathered[place.address - gathered_start]
        else:
            if number >= band_end:
                band_end = read_band(plan, vectors, number, first, rows, buffers)
                band_address = vector.address
            if number < band_end:
                bin_in_band(plan, number, vector, band_address, first, rows, buffers, expect_runs)
            else:
                bin_tile(plan, search, vector, following, first, rows, buffers, expect_runs)
            row_bytes = buffers.row_bytes
        bytes_to_planes(row_bytes, masks, words, PLANES)
        mask_ladder(masks, words, conditions.ladders[number], search.depth, conditions.copied_slots)


@on_demand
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
            if byte % SLAB_BYTES == 0:
                answer_slab(plan.answers, group, byte, rows, buffers)
            slot = conditions.first_set_slot + 8 * (group.first_byte + byte)
            bytes_to_planes(buffers.set_bytes[byte % SLAB_BYTES], masks, words, slot)
