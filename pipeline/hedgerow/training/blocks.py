"""Copies a node's rows side by side, a *block* at a time.

Adding a row to a bin takes a cycle or two if the bin is in the nearest cache, which holds only a few columns'
histograms. So a block's rows are added to four columns at a time, and then to the next four. Adding leaves the memory
idle, so meanwhile the rows of the next block are fetched.
"""

from typing import Any

import numpy as np

from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import load, pointer, prefetch, store
from hedgerow.training.histograms import BINS, Rows

SHEET_COLUMNS = 32  # a block holds so many bytes of each row
BLOCK_ROWS = 1024
STEP_ROWS = 8  # that are added to four columns, while one row of the next block is fetched
PREFETCH_ROWS = 24  # how far ahead, while copying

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
def prefetch_row(rows: Rows, row: int, sheet: int) -> None:
    """Starts to fetch a row's gradients, and its bins of one sheet."""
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
        prefetch_row(rows, numbers[position + ahead], sheet)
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
def copy_block(rows: Rows, onwards: np.ndarray, row_count: int, sheet: int, block: Any) -> None:
    """Copies into the block the bins of one sheet, and the gradients, of the first of the rows in `onwards`."""
    bytes_left = rows.bins.shape[1] - sheet * SHEET_COLUMNS
    if bytes_left >= SHEET_COLUMNS:  # so that each width has a loop of its own
        _copy_rows(rows, onwards, row_count, sheet, SHEET_COLUMNS, block)
    elif bytes_left == 8:
        _copy_rows(rows, onwards, row_count, sheet, 8, block)
    else:
        _copy_rows(rows, onwards, row_count, sheet, bytes_left, block)
