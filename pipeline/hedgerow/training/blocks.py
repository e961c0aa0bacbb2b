"""Adds *blocks* of a node's rows to its histograms.

Adding a row to a bin takes a cycle or two if the bin is in the nearest cache, which holds only a few columns'
histograms. So a block's rows are first copied side by side, and then added to four columns at a time. Adding leaves
the memory idle, so meanwhile the rows of the next block are fetched.

Where the rows' integers are small, it is quicker still to *pack* each row's gradient, curvature and count into one
word. Packed sums are emptied into the histograms before any of the three can overflow, so the result is the same.
"""

from typing import Any

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import add_lanes, fill, load, opaque, pointer, prefetch, store
from hedgerow.training.histograms import BINS, Rows, Scales, as_integers, fixed_point
from hedgerow.training.pages import count_plain

SHEET_COLUMNS = 32  # a block holds so many bytes of each row
BLOCK_ROWS = 1024
STEP_ROWS = 8  # that are added to four columns, while one row of the next block is fetched
PREFETCH_ROWS = 24  # how far ahead, while copying

# The fields of a packed word, from the lowest. The gradient's sign takes the one bit that is left.
COUNT_BITS = 14
CURVATURE_BITS = 23
GRADIENT_BITS = 26
LARGEST_FLOAT32_SCALE = 2.0**127
FEWEST_PACKED_ROWS = 1024  # for fewer, emptying the packed sums takes longer than packing saves
LEAST_PACKED_SHARE = 0.7  # of the columns that packing counts, since it cannot leave any out of a four

ROOM = BLOCK_ROWS + 2 * STEP_ROWS  # for steps that run past a block's last row, in whole cache lines
# A thread's working memory.
BLOCK = np.dtype(
    [
        ("bins", np.uint8, ROOM * SHEET_COLUMNS),
        ("gradients", np.float32, (ROOM, 2)),
        ("channels", np.int64, ROOM * 2),  # the same, as integers
        ("words", np.int64, ROOM),  # the same, packed
        ("packed_sums", np.int64, SHEET_COLUMNS * BINS),
        ("page_addresses", np.int64, BINS),  # of the histogram for each number of a page
    ]
)


@inline
def add_rows(rows: Rows, onwards: np.ndarray, count: int, homes: np.ndarray, sums: np.ndarray, block: Any) -> None:
    """Adds some features of one sheet to `(features, bins, 2)` sums, for the first `count` of the rows in `onwards`.

    The rest of those are the rows that are likely to be wanted next. `homes` has a `pages.HOME` for each feature.
    """
    columns = homes["column"]
    sheet = columns[0] // SHEET_COLUMNS
    first_byte = columns[0] % SHEET_COLUMNS
    fours = (columns[-1] - columns[0]) // 4 + 1
    plain = count_plain(homes)
    may_pack = count >= FEWEST_PACKED_ROWS and plain == len(homes) and plain >= LEAST_PACKED_SHARE * 4 * fours
    if may_pack:
        block.packed_sums[: 4 * fours * BINS] = 0
    fullness = 0.0  # of the packed sums, which may overflow at 1
    for first in range(0, count, BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, count - first)
        _copy(rows, onwards[first:], row_count, sheet, block)
        upcoming = onwards[first + row_count :][:BLOCK_ROWS]
        block_fullness = _pack(block, row_count, rows.scales) if may_pack else 1.0
        if block_fullness >= 1:
            may_pack = False  # since the next blocks would most likely be too large as well
            _add_channels(block, row_count, columns[:plain], sums, rows, upcoming)
            _add_to_pages(block, row_count, homes[plain:], sums[plain:])
            continue
        if fullness + block_fullness >= 1:
            _empty_packed(block, columns, sums, rows.scales.count_bits)
            fullness = 0.0
        _add_packed(block, row_count, first_byte, fours, sheet, rows, upcoming)
        fullness += block_fullness
    if fullness > 0:
        _empty_packed(block, columns, sums, rows.scales.count_bits)
    for page in range(plain, len(homes)):
        _leave_missing(sums[page])


@inline
def _prefetch_row(rows: Rows, row: int, sheet: int) -> None:
    row_bytes = rows.bins.shape[1]
    first_byte = rows.bins.ctypes.data + sheet * SHEET_COLUMNS + row * row_bytes
    prefetch(first_byte)
    prefetch(first_byte + min(SHEET_COLUMNS, row_bytes - sheet * SHEET_COLUMNS) - 1)
    prefetch(rows.gradients.ctypes.data + row * 8)


@inline
def _copy_rows(rows: Rows, onwards: np.ndarray, row_count: int, sheet: int, sheet_bytes: int, block: Any) -> None:
    row_bytes = rows.bins.shape[1]
    bins = pointer(rows.bins.ctypes.data + sheet * SHEET_COLUMNS, np.uint8)
    pairs = pointer(rows.gradients.ctypes.data, np.uint64)  # a gradient and a curvature each
    block_pairs = pointer(block.gradients.ctypes.data, np.uint64)
    numbers = pointer(onwards.ctypes.data, np.uint32)
    ahead = min(PREFETCH_ROWS, len(onwards) - row_count)
    for position in range(row_count):
        _prefetch_row(rows, numbers[position + ahead], sheet)
        row = numbers[position]
        if sheet_bytes == SHEET_COLUMNS:
            store(block.bins, position * SHEET_COLUMNS, load(bins, row * row_bytes, SHEET_COLUMNS))
        elif sheet_bytes == 8:
            store(block.bins, position * SHEET_COLUMNS, load(bins, row * row_bytes, 8))
        else:  # 16 or 24, since rows are padded to a multiple of 8
            store(block.bins, position * SHEET_COLUMNS, load(bins, row * row_bytes, 16))
            last = sheet_bytes - 8
            store(block.bins, position * SHEET_COLUMNS + last, load(bins, row * row_bytes + last, 8))
        block_pairs[position] = pairs[row]


@subkernel
def _copy(rows: Rows, onwards: np.ndarray, row_count: int, sheet: int, block: Any) -> None:
    """Copies into the block the bins of one sheet, and the gradients, of the first of the rows in `onwards`."""
    bytes_left = rows.bins.shape[1] - sheet * SHEET_COLUMNS
    if bytes_left >= SHEET_COLUMNS:  # so that each width has a loop of its own
        _copy_rows(rows, onwards, row_count, sheet, SHEET_COLUMNS, block)
    elif bytes_left == 8:
        _copy_rows(rows, onwards, row_count, sheet, 8, block)
    else:
        _copy_rows(rows, onwards, row_count, sheet, bytes_left, block)


@inline
def _add_to_bin(sums: Any, column: int, bin_number: int, channels: Any) -> None:
    offset = 2 * (column * BINS + bin_number)
    store(sums, offset, add_lanes(load(sums, offset, 2), channels))


@subkernel
def _add_channels(
    block: Any, row_count: int, columns: np.ndarray, sums: np.ndarray, rows: Rows, upcoming: np.ndarray
) -> None:
    """Adds the block's rows straight to `(columns, bins, 2)` sums."""
    channels = pointer(block.channels.ctypes.data, np.int64)
    for row in range(row_count):
        channels[2 * row], channels[2 * row + 1] = fixed_point(block.gradients, row, rows.scales)
    block.channels[2 * row_count :][: 2 * STEP_ROWS] = 0  # so the rows that fill up the last step add nothing

    fetched = 0
    start = block.bins.ctypes.data
    in_fours = len(columns) // 4 * 4
    for first in range(0, in_fours, 4):
        sheet = columns[first] // SHEET_COLUMNS
        four_sums = pointer(sums[first].ctypes.data, np.int64)
        a = pointer(start + columns[first] % SHEET_COLUMNS, np.uint8)
        b = pointer(start + columns[first + 1] % SHEET_COLUMNS, np.uint8)
        c = pointer(start + columns[first + 2] % SHEET_COLUMNS, np.uint8)
        d = pointer(start + columns[first + 3] % SHEET_COLUMNS, np.uint8)
        for step in range(0, row_count, STEP_ROWS):
            if fetched < len(upcoming):
                _prefetch_row(rows, upcoming[np.uint64(fetched)], sheet)
                fetched += 1
            for place in range(STEP_ROWS):
                row_channels = load(channels, 2 * (step + place), 2)
                byte = (step + place) * SHEET_COLUMNS
                four_bins = a[byte], b[byte], c[byte], d[byte]
                for column in range(4):
                    _add_to_bin(four_sums, column, four_bins[column], row_channels)
    for column in range(in_fours, len(columns)):
        column_sums = pointer(sums[column].ctypes.data, np.int64)
        column_bins = pointer(start + columns[column] % SHEET_COLUMNS, np.uint8)
        for row in range(row_count):
            _add_to_bin(column_sums, 0, column_bins[row * SHEET_COLUMNS], load(channels, 2 * row, 2))


@subkernel
def _add_to_pages(block: Any, row_count: int, homes: np.ndarray, sums: np.ndarray) -> None:
    """Adds each row's channels to its bin in one of a column's pages, and to the missing bin of them all."""
    channels = pointer(block.channels.ctypes.data, np.int64)
    addresses = block.page_addresses
    last = 0
    while last < len(homes):
        first = last  # of one column's pages
        addresses[:] = block.packed_sums.ctypes.data  # idle meanwhile, so it takes the rows of any other page
        while last < len(homes) and homes[last].column == homes[first].column:
            addresses[np.uint64(homes[last].page)] = sums[last].ctypes.data
            last += 1
        both_bytes = pointer(block.bins.ctypes.data + homes[first].column % SHEET_COLUMNS, np.uint8)
        total = fill(load(channels, 0, 2), 0)
        for row in range(row_count):
            row_channels = load(channels, 2 * row, 2)
            page_sums = pointer(addresses[both_bytes[row * SHEET_COLUMNS + 1]], np.int64)
            _add_to_bin(page_sums, 0, both_bytes[row * SHEET_COLUMNS], row_channels)
            total = add_lanes(total, row_channels)
        for page in range(first, last):
            _add_to_bin(sums, page, MISSING, total)


@inline
def _leave_missing(sums: np.ndarray) -> None:
    """Takes out of a page's missing bin the rows that have another."""
    present_gradient = 0
    present_curvature = 0
    cells = pointer(sums.ctypes.data, np.int64)
    for bin_number in range(MISSING):
        present_gradient += cells[2 * bin_number]
        present_curvature += cells[2 * bin_number + 1]
    sums[MISSING, 0] -= present_gradient
    sums[MISSING, 1] -= present_curvature


@subkernel
def _pack(block: Any, row_count: int, scales: Scales) -> float:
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


@subkernel
def _add_packed(
    block: Any, row_count: int, first_byte: int, fours: int, sheet: int, rows: Rows, upcoming: np.ndarray
) -> None:
    """Adds the block's words to the packed sums of so many fours of neighbouring columns."""
    words = pointer(block.words.ctypes.data, np.int64)
    stride = SHEET_COLUMNS // 4
    fetched = 0
    for four in range(fours):
        four_sums = pointer(block.packed_sums[4 * four * BINS :].ctypes.data, np.int64)
        bins = pointer(block.bins[first_byte + 4 * four :].ctypes.data, np.uint32)
        # The bins are read two rows ahead, since a load may have to wait until earlier stores know their addresses.
        next_bins = np.int64(bins[0])
        later_bins = np.int64(bins[stride])
        for step in range(0, row_count, STEP_ROWS):
            if fetched < len(upcoming):
                _prefetch_row(rows, upcoming[np.uint64(fetched)], sheet)
                fetched += 1
            for place in range(STEP_ROWS):
                word = words[step + place]
                four_bins = next_bins
                next_bins = later_bins
                later_bins = np.int64(bins[(step + place + 2) * stride])
                for column in range(4):
                    four_sums[column * BINS + (four_bins >> 8 * column & 0xFF)] += word


@subkernel
def _empty_packed(block: Any, columns: np.ndarray, sums: np.ndarray, count_bits: int) -> None:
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
