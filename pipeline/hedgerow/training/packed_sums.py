"""Adds a block's rows with each one's gradient, curvature and count *packed* into one word, if they are small enough.

Packed sums are emptied into the histograms before any of the three can overflow, so the result is the same.
"""

from typing import Any

import numpy as np

from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import opaque, pointer
from hedgerow.training.blocks import SHEET_COLUMNS, STEP_ROWS, prefetch_row
from hedgerow.training.histograms import BINS, Rows, Scales, as_integers

# The fields of a packed word, from the lowest. The gradient's sign takes the one bit that is left.
COUNT_BITS = 14
CURVATURE_BITS = 23
GRADIENT_BITS = 26
LARGEST_FLOAT32_SCALE = 2.0**127

SHEET_FOURS = SHEET_COLUMNS // 4
RUN_SAMPLE_ROWS = 32
SHORTEST_RUN_ROWS = 6  # on average. The end of each run costs a mispredicted branch.


@subkernel
def pack(block: Any, row_count: int, scales: Scales) -> float:
    """Gives each of the block's rows its word. Returns how much of a field they would fill, were all in one bin."""
    if max(scales.gradient, scales.curvature) > LARGEST_FLOAT32_SCALE:
        return 1.0
    floats = pointer(block.gradients.ctypes.data, np.float32)
    words = pointer(opaque(block.words.ctypes.data), np.int64)  # or LLVM would not make vector code of the loop
    # That code is quickest in 32 bits, which round alike as far as the fields go. Beyond them, a value is cut off.
    gradient_scale = np.float32(scales.gradient)
    curvature_scale = np.float32(scales.curvature)
    most_gradient = np.float32(2**GRADIENT_BITS / scales.gradient)
    most_curvature = np.float32(2**CURVATURE_BITS / scales.curvature)
    size_sum = 0
    gradient_sum = 0
    weight_sum = 0
    for row in range(row_count):
        within = max(-most_gradient, min(floats[2 * row], most_gradient))
        curvature = min(floats[2 * row + 1], most_curvature)
        gradient, weight = as_integers(np.int32, within, curvature, gradient_scale, curvature_scale)
        words[row] = (np.int64(gradient) << CURVATURE_BITS | np.int64(weight)) << COUNT_BITS | 1
        size_sum += abs(gradient)
        gradient_sum += gradient
        weight_sum += weight
    block.words[row_count:][:STEP_ROWS] = 0
    of_one_sign = (size_sum + abs(gradient_sum)) // 2  # the sum of the positive gradients, or that of the negative
    return max(row_count / 2**COUNT_BITS, weight_sum / 2**CURVATURE_BITS, of_one_sign / 2**GRADIENT_BITS)


@inline
def _add_to_four(four_sums: Any, four_bins: int, word: int) -> None:
    for column in range(4):
        four_sums[column * BINS + (four_bins >> 8 * column & 0xFF)] += word


@inline
def _has_long_runs(bins: Any, row_count: int) -> bool:
    """Says whether, by its first rows, a four's bins seldom change from row to row, as those of a user do."""
    changes = 0
    for row in range(RUN_SAMPLE_ROWS):
        changes += bins[row * SHEET_FOURS] != bins[(row + 1) * SHEET_FOURS]
    return changes * SHORTEST_RUN_ROWS <= RUN_SAMPLE_ROWS


@inline
def _add_runs(bins: Any, words: Any, row_count: int, four_sums: Any) -> None:
    """Adds each run of rows that have the same four bins as if it were one row."""
    run_bins = np.int64(bins[0])
    run_sum = 0
    for row in range(row_count):
        if bins[row * SHEET_FOURS] != run_bins:
            _add_to_four(four_sums, run_bins, run_sum)
            run_bins = np.int64(bins[row * SHEET_FOURS])
            run_sum = 0
        run_sum += words[row]
    _add_to_four(four_sums, run_bins, run_sum)


@subkernel
def add_packed(
    block: Any, row_count: int, first_byte: int, fours: int, sheet: int, rows: Rows, upcoming: np.ndarray
) -> None:
    """Adds the block's words to the packed sums of so many fours of neighbouring columns."""
    words = pointer(block.words.ctypes.data, np.int64)
    fetched = 0
    for four in range(fours):
        four_sums = pointer(block.packed_sums[4 * four * BINS :].ctypes.data, np.int64)
        bins = pointer(block.bins[first_byte + 4 * four :].ctypes.data, np.uint32)
        if _has_long_runs(bins, row_count):
            _add_runs(bins, words, row_count, four_sums)
            continue
        # The bins are read two rows ahead, since a load may have to wait until earlier stores know their addresses.
        next_bins = np.int64(bins[0])
        later_bins = np.int64(bins[SHEET_FOURS])
        for step in range(0, row_count, STEP_ROWS):
            if fetched < len(upcoming):
                prefetch_row(rows, upcoming[np.uint64(fetched)], sheet)
                fetched += 1
            for place in range(STEP_ROWS):
                word = words[step + place]
                four_bins = next_bins
                next_bins = later_bins
                later_bins = np.int64(bins[(step + place + 2) * SHEET_FOURS])
                _add_to_four(four_sums, four_bins, word)


@subkernel
def empty_packed(block: Any, columns: np.ndarray, sums: np.ndarray, count_bits: int) -> None:
    """Moves those columns' packed sums into `(columns, bins, 2)` sums."""
    for position in range(len(columns)):
        words = pointer(block.packed_sums[(columns[position] - columns[0]) * BINS :].ctypes.data, np.int64)
        channels = pointer(sums[position].ctypes.data, np.int64)
        for bin_number in range(BINS):
            word = words[bin_number]
            words[bin_number] = 0
            weight = word >> COUNT_BITS & (2**CURVATURE_BITS - 1)
            channels[2 * bin_number] += word >> (COUNT_BITS + CURVATURE_BITS)
            channels[2 * bin_number + 1] += weight << count_bits | word & (2**COUNT_BITS - 1)
