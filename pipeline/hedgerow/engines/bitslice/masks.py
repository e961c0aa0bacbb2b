"""Row masks, and the two things done to them: steps that combine them, and transposes to and from bytes.

All of a tile's masks lie in one array, in numbered slots of `words` 64-bit words each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.bins.tiles import BLOCK_ROWS
from hedgerow.kernels import cpu
from hedgerow.kernels.jit import inline, subkernel
from hedgerow.kernels.lanes import (
    both,
    constant,
    differ,
    either,
    fill,
    load,
    pointer,
    prefetch,
    shift_down,
    shift_up,
    store,
)
from hedgerow.kernels.table_lookup import REGISTER_BYTES

NO_ROWS = 0
ALL_ROWS = 1
PLANES = 2  # eight slots for the bits of one byte a row
FIRST_FREE_SLOT = PLANES + 8

BLOCK_WORDS = BLOCK_ROWS // 64  # the unit of a transpose
REGISTER = constant(REGISTER_BYTES // 8)  # in words
TILE_ROWS = 512, 1024, 2048
SMALL, MEDIUM, LARGE = (constant(rows // 64) for rows in TILE_ROWS)  # the words of a mask, for each size of tile
# For each round of a transpose: how far its bits move, and the bits that stay.
ROUNDS = (1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)
IN_A_ROW = 0, 8, 16, 24, 32, 40, 48, 56  # the first words of eight vectors that lie end to end
LOOKAHEAD = 12  # steps; a large model's condition masks lie beyond the nearer caches


def make_steps(target: Any, condition: Any, passed: Any, failed: Any) -> np.ndarray:
    """Return `(steps, 4)` slot numbers.

    A step sets each row of slot `target` from slot `passed` or `failed`, as slot `condition` says. Every row of
    `failed` must be in `passed`.
    """
    return np.stack(np.broadcast_arrays(target, condition, passed, failed), axis=-1).astype(np.uint32).reshape(-1, 4)


def join_steps(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Put steps end to end, followed by spare ones that are looked ahead to but never run."""
    return np.concatenate([*parts, np.zeros((LOOKAHEAD, 4), np.uint32)])


@inline
def start_tile(masks: np.ndarray, tile_rows: int, rows: int) -> int:
    """Set the two constant masks for the smallest tile that holds `rows` rows, and return the words of its masks."""
    size = tile_rows
    while size > BLOCK_ROWS and rows <= size // 2:
        size //= 2
    words = size // 64
    for word in range(words):
        masks[NO_ROWS * words + word] = 0
        masks[ALL_ROWS * words + word] = ~np.uint64(0)
    return words


@inline
def fence_between(low: Any, high: Any, condition: Any) -> Any:
    """Return `low` where the condition holds, and elsewhere `high`, all of whose rows must be in `low`."""
    return either(high, both(low, condition))


@inline
def run_steps(tile: Any, masks: np.ndarray, steps: np.ndarray, first: int, last: int) -> None:
    """Run steps `first` to `last - 1`. `tile` is `SMALL`, `MEDIUM` or `LARGE`."""
    words = len(tile)
    for number in range(first, last):
        step = np.uint64(number)  # unsigned, so that numba does not test for a negative index
        target = steps[step, 0]
        condition = steps[step, 1]
        passed = steps[step, 2]
        failed = steps[step, 3]
        for line in range(0, 8 * words, 64):
            prefetch(masks.ctypes.data + steps[step + np.uint64(LOOKAHEAD), 1] * 8 * words + line)
        low = load(masks, passed * words, tile)
        high = load(masks, failed * words, tile)
        store(masks, target * words, fence_between(low, high, load(masks, condition * words, tile)))


@inline
def _swap(a: Any, b: Any, distance: int, stay: int) -> tuple[Any, Any]:
    """Exchange the bits of `a` outside `stay` with those of `b` inside it."""
    low = fill(a, stay)
    shift = fill(a, distance)
    if cpu.AVX512:  # which picks bits from two vectors in one instruction
        high = fill(a, ~stay)
        new_a = either(both(a, low), both(shift_up(b, shift), high))
        new_b = either(both(shift_down(a, shift), low), both(b, high))
        return new_a, new_b
    change = both(differ(shift_down(a, shift), b), low)
    return differ(a, shift_up(change, shift)), differ(b, change)


@inline
def _transpose(source: Any, starts: Any, target: Any, first: int, stride: int, count: int = 8) -> None:
    """Transpose squares of 8 x 8 bits, each of which lies across eight vectors. It is its own inverse.

    That turns a block's bytes into eight bit planes, or the planes back into bytes.
    Eight vectors of 64 bytes are read from the words `starts`, and eight written `stride` words apart from `first`.
    With a `count` of 4 or 6, the other vectors are taken to be zeros, and LLVM drops the work on them.
    """
    near, middling, far = ROUNDS
    for word in range(0, BLOCK_WORDS, len(REGISTER)):  # eight whole vectors would not fit narrower registers
        a, b = _swap(load(source, starts[0] + word, REGISTER), load(source, starts[1] + word, REGISTER), *near)
        c, d = _swap(load(source, starts[2] + word, REGISTER), load(source, starts[3] + word, REGISTER), *near)
        e = f = g = h = fill(a, 0)
        if count > 4:
            e, f = _swap(load(source, starts[4] + word, REGISTER), load(source, starts[5] + word, REGISTER), *near)
        if count > 6:
            g, h = _swap(load(source, starts[6] + word, REGISTER), load(source, starts[7] + word, REGISTER), *near)
        a, c = _swap(a, c, *middling)
        b, d = _swap(b, d, *middling)
        e, g = _swap(e, g, *middling)
        f, h = _swap(f, h, *middling)
        a, e = _swap(a, e, *far)
        b, f = _swap(b, f, *far)
        c, g = _swap(c, g, *far)
        d, h = _swap(d, h, *far)
        store(target, first + word, a)
        store(target, first + word + stride, b)
        store(target, first + word + 2 * stride, c)
        store(target, first + word + 3 * stride, d)
        store(target, first + word + 4 * stride, e)
        store(target, first + word + 5 * stride, f)
        store(target, first + word + 6 * stride, g)
        store(target, first + word + 7 * stride, h)


@subkernel
def bytes_to_planes(row_bytes: np.ndarray, masks: np.ndarray, words: int, slot: int) -> None:
    """Bit b of each row's byte becomes its bit of the mask in `slot + b`."""
    for word in range(0, words, BLOCK_WORDS):
        block = pointer(row_bytes.ctypes.data + 64 * word, np.uint64)
        _transpose(block, IN_A_ROW, masks, slot * words + word, words)


@inline
def _block_to_bytes(count: int, masks: np.ndarray, words: int, slots: Any, word: int, address: int) -> None:
    """Transpose the block at `word` of the first `count` slots, into its place among the bytes at `address`."""
    low = slots[0] * words, slots[1] * words, slots[2] * words, slots[3] * words
    high = slots[4] * words, slots[5] * words, slots[6] * words, slots[7] * words
    source = pointer(masks.ctypes.data + 8 * word, np.uint64)
    _transpose(source, low + high, pointer(address, np.uint64), 8 * word, BLOCK_WORDS, count)


@subkernel
def planes_to_bytes(masks: np.ndarray, words: int, slots: Any, row_bytes: np.ndarray, first: int) -> None:
    """Each row's bit of the mask in `slots[b]` becomes bit b of its byte. The bytes start at `first`."""
    for word in range(0, words, BLOCK_WORDS):
        _block_to_bytes(np.intp(8), masks, words, slots, word, row_bytes.ctypes.data + first)


@subkernel
def six_planes_to_bytes(
    masks: np.ndarray, words: int, slots: Any, row_bytes: np.ndarray, first: int, next_slots: Any
) -> None:
    """As `planes_to_bytes`, where the upper two bits of every byte are clear. It fetches `next_slots` meanwhile."""
    for word in range(0, words, BLOCK_WORDS):
        for bit in range(6):
            prefetch(masks.ctypes.data + 8 * (next_slots[bit] * words + word))
        _block_to_bytes(np.intp(6), masks, words, slots, word, row_bytes.ctypes.data + first)


@subkernel
def four_planes_to_bytes(masks: np.ndarray, words: int, slots: Any, row_bytes: np.ndarray, first: int) -> None:
    """As `planes_to_bytes`, in half the work, where the upper four bits of every byte are clear."""
    for word in range(0, words, BLOCK_WORDS):
        _block_to_bytes(np.intp(4), masks, words, slots, word, row_bytes.ctypes.data + first)
