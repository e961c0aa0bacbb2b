"""The memory in which a thread works on a tile."""

from typing import NamedTuple

import numpy as np

from hedgerow.bins.tiles import TileBuffers
from hedgerow.engines.engine import Blocks
from hedgerow.kernels.jit import aligned_zeros

# Between one window's leaf numbers and the next's, so that they do not all compete for the same cache sets.
PADDING = 64


class Workspace(NamedTuple):
    """One thread's buffers for a tile."""

    masks: np.ndarray
    reached: np.ndarray  # a leaf number of one or two bytes for each row and each window of a range
    binning: TileBuffers

    @classmethod
    def of(cls, slots: int, blocks: Blocks) -> "Workspace":
        rows = blocks.tile_rows
        return cls(
            masks=aligned_zeros(slots * rows // 64, np.uint64),
            reached=aligned_zeros(blocks.range_trees * (2 * rows + PADDING), np.uint8),
            binning=TileBuffers.of(rows),
        )
