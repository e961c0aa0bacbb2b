"""Reads a row-major matrix a *band* of neighbouring columns at a time, since they share their cache lines."""

from typing import Any

import numpy as np

from hedgerow.bins.plan import BinPlan
from hedgerow.bins.tiles import BAND_BYTES, TileBuffers, bin_consecutive
from hedgerow.kernels.byte_transposes import PIECE, transpose_floats
from hedgerow.kernels.jit import inline, on_demand
from hedgerow.kernels.lanes import pointer, prefetch, size_in_bytes
from hedgerow.kernels.table_lookup import REGISTER_BYTES

ROWS_AHEAD = 32


@inline
def _is_in_band(vector: Any, start: Any) -> bool:
    offset = vector.address - start.address
    is_alike = (vector.stride == start.stride) & (vector.itemsize == start.itemsize)
    is_near = (offset >= 0) & (offset < min(BAND_BYTES, start.stride)) & (offset % start.itemsize == 0)
    return is_alike & is_near & (vector.validity == 0) & (vector.index == 0)


@on_demand
def _transpose(dtype: Any, address: int, row_bytes: int, rows: int, band_bytes: int, band: np.ndarray) -> None:
    """Copy the first `band_bytes` of each row, from the address on, to `band`."""
    source = pointer(address, dtype)
    target = pointer(band.ctypes.data, dtype)
    itemsize = size_in_bytes(source)
    step = row_bytes // itemsize
    columns = band_bytes // itemsize
    stride = len(band) // BAND_BYTES
    together = REGISTER_BYTES // itemsize
    done = rows - rows % together
    for row in range(0, done, together):
        for later_row in range(row + ROWS_AHEAD, row + ROWS_AHEAD + together):
            prefetch(address + later_row * row_bytes + band_bytes - 1)
        for wanted in range(0, columns, PIECE // itemsize):
            column = min(wanted, columns - PIECE // itemsize)  # so that nothing beyond the last one is read
            transpose_floats(source, row * step + column, step, target, column * stride + row, stride)
    for row in range(done, rows):
        for column in range(columns):
            target[column * stride + row] = source[row * step + column]


@inline
def read_band(plan: BinPlan, vectors: np.ndarray, number: int, first: int, rows: int, buffers: TileBuffers) -> int:
    """Copy to `buffers.band` some rows of the band that starts with this search's feature, if it starts one.

    Return the number of the first search that the band does not serve.
    """
    start = vectors[plan.searches[number].feature]
    end = number
    band_bytes = 0
    while end < len(plan.searches) and _is_in_band(vectors[plan.searches[end].feature], start):
        band_bytes = max(band_bytes, vectors[plan.searches[end].feature].address + start.itemsize - start.address)
        end += 1
    if band_bytes < PIECE:
        return number
    address = start.address + first * start.stride
    if start.itemsize == 4:
        _transpose(np.float32, address, start.stride, rows, band_bytes, buffers.band)
    else:
        _transpose(np.float64, address, start.stride, rows, band_bytes, buffers.band)
    return end


@inline
def bin_in_band(
    plan: BinPlan,
    number: int,
    vector: Any,
    band_address: int,
    first: int,
    rows: int,
    buffers: TileBuffers,
    expect_runs: bool,
) -> None:
    """As `bin_tile`, for a search on a vector in the band whose first vector is at `band_address`.

    Meanwhile it fetches a share of the matrix's next rows, so that all the searches together fetch the next tile.
    """
    stride = len(buffers.band) // BAND_BYTES
    values = np.int64(buffers.band.ctypes.data) + (vector.address - band_address) * stride
    next_tile = vector.address + (first + rows) * vector.stride
    # Each search fetches as many values as the tile has rows. This vector's address is already `number` values along.
    ahead = next_tile + (number * rows - number) * vector.itemsize
    bin_consecutive(plan, plan.searches[number], values, vector.itemsize, rows, ahead, buffers, expect_runs)
