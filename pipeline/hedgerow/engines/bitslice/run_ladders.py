"""Makes one search's masks "bin k or above", for every k, from the bit planes of its rows' bins.

The search is itself a tree whose leaves are the bins, so these masks are its fences, and follow the rule in
`lower_trees`. This tree is complete, so three levels are taken at a time in registers: loads and stores are the cost.
"""

from typing import Any

import numpy as np

from hedgerow.engines.bitslice.masks import ALL_ROWS, BLOCK_WORDS, NO_ROWS, PLANES, fence_between
from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import constant, differ, fill, load, store

BLOCK = constant(BLOCK_WORDS)


@inline
def _plane(masks: Any, level: int, words: int, word: int) -> Any:
    """Return a block of the rows that turn right at a level. Above the root, none does."""
    return load(masks, (PLANES + level if level >= 0 else NO_ROWS) * words + word, BLOCK)


@inline
def _three_levels(masks: np.ndarray, words: int, word: int, zeroth: int, empty: int, last_level: int, gap: int) -> None:
    """Fill the blocks that lie `gap` words apart after the word `zeroth`, given every eighth of them.

    `zeroth` is where "bin 0 or above" would be. Masks beyond the top bin have no rows, and share the block at `empty`.
    """
    upper = _plane(masks, last_level - 2, words, word)
    middle = _plane(masks, last_level - 1, words, word)
    lower = _plane(masks, last_level, words, word)
    from_8 = load(masks, ALL_ROWS * words + word, BLOCK)
    at = zeroth
    while at < empty:
        from_0 = from_8
        from_8 = load(masks, min(at + 8 * gap, empty), BLOCK)
        from_4 = fence_between(from_0, from_8, upper)
        from_2 = fence_between(from_0, from_4, middle)
        store(masks, min(at + gap, empty), fence_between(from_0, from_2, lower))
        store(masks, min(at + 2 * gap, empty), from_2)
        store(masks, min(at + 3 * gap, empty), fence_between(from_2, from_4, lower))
        store(masks, min(at + 4 * gap, empty), from_4)
        from_6 = fence_between(from_4, from_8, middle)
        store(masks, min(at + 5 * gap, empty), fence_between(from_4, from_6, lower))
        store(masks, min(at + 6 * gap, empty), from_6)
        store(masks, min(at + 7 * gap, empty), fence_between(from_6, from_8, lower))
        at += 8 * gap


@subkernel
def mask_ladder(masks: np.ndarray, words: int, ladder: Any, depth: int, copied_slots: np.ndarray) -> None:
    """Fill a LADDER's slots from the planes of a search of `depth` levels, which are in the slots from `PLANES`."""
    for word in range(0, words, BLOCK_WORDS):
        zeroth = (ladder.first_slot - 1) * words + word
        empty = zeroth + (ladder.top_bin + 1) * words
        store(masks, empty, fill(load(masks, 0, BLOCK), 0))
        for levels_below in range((depth - 1) // 3 * 3, -1, -3):
            _three_levels(masks, words, word, zeroth, empty, depth - 1 - levels_below, words << levels_below)

        # Where there are copies, the top bin is that of missing values.
        in_top_bin = load(masks, empty - words, BLOCK)
        target = empty
        for copy in range(ladder.first_copy, ladder.last_copy):
            target += words
            store(masks, target, differ(load(masks, copied_slots[copy] * words + word, BLOCK), in_top_bin))
