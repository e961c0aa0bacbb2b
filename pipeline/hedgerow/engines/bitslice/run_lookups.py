"""Fetches a tile's bytes from a lookup table whose rows were binned earlier."""

from typing import Any

import numpy as np

from hedgerow.engines.bitslice.masks import BYTES, IN_A_ROW, transpose
from hedgerow.kernels.jit import inline, on_demand, record
from hedgerow.kernels.lanes import all_same, fill, load, pointer, store

# Where a search's byte lies for a lookup's first row, and the step to the next row's. The address is 0 for no lookup.
BINNED = record("address", "stride")
GATHERED_BYTES = 8


@inline
def _eight_bytes(binned: Any, lookup_row: int) -> int:
    return pointer(binned.address + np.int64(lookup_row) * binned.stride, np.uint64)[0]


@on_demand
def gather(binned: Any, index: Any, rows: int, words: Any, gathered: np.ndarray) -> None:
    """Fetch each row's byte with the seven after it, which are the next searches', as scattered loads are slow.

    `gathered` is filled as `(8, tile rows)`. `words` points at room for 64 of them.
    """
    tile_rows = len(gathered) // GATHERED_BYTES
    for first in range(0, rows, 64):
        is_whole = first + 64 <= rows
        if is_whole and all_same(load(index, first, 64), fill(load(index, first, 64), index[first])):
            shared = _eight_bytes(binned, index[first])
            for byte in range(GATHERED_BYTES):
                repeated = fill(load(gathered, 0, 64), np.uint8(shared >> np.uint64(8 * byte)))
                store(gathered, byte * tile_rows + first, repeated)
            continue
        # Rows go down the columns of an 8 x 8 square, so that they come out of the transpose in order.
        if is_whole:
            for row in range(64):
                words[row % 8 * 8 + row // 8] = _eight_bytes(binned, index[first + row])
        else:
            for row in range(rows - first):
                words[row % 8 * 8 + row // 8] = _eight_bytes(binned, index[first + row])
        target = pointer(gathered.ctypes.data + first, np.uint64)
        transpose(BYTES, words, IN_A_ROW, target, 0, tile_rows // 8)
