"""Adds a node's rows to its histograms, block by block: as packed sums where they can be, and otherwise directly."""

from typing import Any

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import add_lanes, fill, load, pointer, store
from hedgerow.training.blocks import BLOCK_ROWS, SHEET_COLUMNS, STEP_ROWS, copy_block, prefetch_row
from hedgerow.training.histograms import BINS, Rows, fixed_point
from hedgerow.training.packed_sums import add_packed, empty_packed, pack
from hedgerow.training.pages import count_plain

FEWEST_PACKED_ROWS = 1024  # for fewer, emptying the packed sums takes longer than packing saves
LEAST_PACKED_SHARE = 0.7  # of the columns that packing counts, since it cannot leave any out of a four


@inline
def add_rows(rows: Rows, onwards: np.ndarray, count: int, homes: np.ndarray, sums: np.ndarray, block: Any) -> None:
    """Adds some features of one sheet to `(features, bins, 2)` sums, for the first `count` of the rows in `onwards`.

    The rest of those are the rows that are likely to be wanted next. `homes` has a `pages.HOME` for each feature.
    """
    columns = homes["column"]
    sheet = columns[0] // SHEET_COLUMNS
    first_byte = columns[0] % SHEET_COLUMNS
    fours = (columns[-1] - columns[0]) // 4 + 1
    first_page = count_plain(homes)
    suits_packing = first_page == len(homes) and len(homes) >= LEAST_PACKED_SHARE * 4 * fours
    may_pack = suits_packing and count >= FEWEST_PACKED_ROWS
    if may_pack:
        block.packed_sums[: 4 * fours * BINS] = 0
    fullness = 0.0  # of the packed sums, which may overflow at 1
    for first in range(0, count, BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, count - first)
        copy_block(rows, onwards[first:], row_count, sheet, block)
        upcoming = onwards[first + row_count :][:BLOCK_ROWS]
        block_fullness = pack(block, row_count, rows.scales) if may_pack else 1.0
        if block_fullness >= 1:
            may_pack = False  # since the next blocks would most likely be too large as well
            _add_channels(block, row_count, columns[:first_page], sums, rows, upcoming)
            _add_to_pages(block, row_count, homes[first_page:], sums[first_page:])
            continue
        if fullness + block_fullness >= 1:
            empty_packed(block, columns, sums, rows.scales.count_bits)
            fullness = 0.0
        add_packed(block, row_count, first_byte, fours, sheet, rows, upcoming)
        fullness += block_fullness
    if fullness > 0:
        empty_packed(block, columns, sums, rows.scales.count_bits)
    for page in range(first_page, len(homes)):
        _leave_missing(sums[page])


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
                prefetch_row(rows, upcoming[np.uint64(fetched)], sheet)
                fetched += 1
            for place in range(STEP_ROWS):
                row_channels = load(channels, 2 * (step + place), 2)
                byte = (step + place) * SHEET_COLUMNS
                four_bins = a[byte], b[byte], c[byte], d[byte]
                for column in range(4):
                    _add_to_bin(four_sums, column, four_bins[column], row_channels)
    if in_fours < len(columns):
        _add_to_last_columns(block, row_count, columns[in_fours:], sums[in_fours:])


@inline
def _add_to_last_columns(block: Any, row_count: int, columns: np.ndarray, all_sums: np.ndarray) -> None:
    """Adds the rows to the one, two or three columns that make no four.

    They share one loop, since in a column of few values taken alone, each addition would wait for the one before.
    """
    channels = pointer(block.channels.ctypes.data, np.int64)
    sums = pointer(all_sums.ctypes.data, np.int64)
    start = block.bins.ctypes.data
    # With fewer than three columns, some of these are the same one, and the extra bins are not added.
    first = pointer(start + columns[0] % SHEET_COLUMNS, np.uint8)
    middle = pointer(start + columns[len(columns) // 2] % SHEET_COLUMNS, np.uint8)
    last = pointer(start + columns[-1] % SHEET_COLUMNS, np.uint8)
    for row in range(row_count):
        row_channels = load(channels, 2 * row, 2)
        byte = row * SHEET_COLUMNS
        three_bins = first[byte], middle[byte], last[byte]
        for column in range(3):
            if column < len(columns):
                _add_to_bin(sums, column, three_bins[column], row_channels)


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
