"""The hash by which CatBoost knows a category: the low half of Google's CityHash64, as its 1.0 series defines it.

Later series give other values. The hash has one recipe for each range of lengths, and its constants and turns have no
meaning beyond mixing well. All arithmetic is modulo 2**64, and words are little-endian. A text is given as its address
and its length in bytes.
"""

from typing import Any, TypeAlias

import numpy as np

from hedgerow.kernels.jit import inline, kernel, subkernel
from hedgerow.kernels.lanes import pointer

Word: TypeAlias = Any  # a uint64

K0 = np.uint64(0xC3A5C85C97CB3127)
K1 = np.uint64(0xB492B66FBE98F273)
K2 = np.uint64(0x9AE16A3B2F90404F)
K3 = np.uint64(0xC949D7C7509E6557)
MERGING_FACTOR = np.uint64(0x9DDFEA08EB382D69)
CHUNK_BYTES = 64


def city_hashes(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return each text's hash, a signed 32-bit number, as int64. Text i is `data[offsets[i] : offsets[i + 1]]`."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    _hash_each(data, offsets, hashes)
    return hashes


@kernel
def _hash_each(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for number in range(len(hashes)):
        text = np.int64(data.ctypes.data) + offsets[number]
        length = offsets[number + 1] - offsets[number]
        if length <= 16:
            full_hash = _up_to_16_bytes(text, length)
        elif length <= 32:
            full_hash = _up_to_32_bytes(text, length)
        elif length <= CHUNK_BYTES:
            full_hash = _up_to_64_bytes(text, length)
        else:
            full_hash = _in_chunks(text, length)
        hashes[number] = np.int32(full_hash)


@inline
def _word(address: int) -> Word:
    return pointer(address, np.uint64)[0]


@inline
def _turned(word: Word, bits: int) -> Word:
    """Rotate a word to the right, by 1 to 63 bits."""
    return (word >> np.uint64(bits)) | (word << np.uint64(64 - bits))


@inline
def _folded(word: Word) -> Word:
    """Mix a word's high bits into its low ones."""
    return word ^ (word >> np.uint64(47))


@inline
def _merged(first: Word, second: Word) -> Word:
    """Hash two words to one."""
    mixed = _folded((first ^ second) * MERGING_FACTOR)
    return _folded((second ^ mixed) * MERGING_FACTOR) * MERGING_FACTOR


@inline
def _up_to_16_bytes(text: int, length: int) -> Word:
    size = np.uint64(length)
    if length > 8:
        last_word = _word(text + length - 8)
        return _merged(_word(text), _turned(last_word + size, length)) ^ last_word
    if length >= 4:
        first_half = np.uint64(pointer(text, np.uint32)[0])
        last_half = np.uint64(pointer(text + length - 4, np.uint32)[0])
        return _merged(size + (first_half << np.uint64(3)), last_half)
    if length > 0:
        text_bytes = pointer(text, np.uint8)
        front = np.uint64(text_bytes[0] + 256 * text_bytes[length // 2])
        back = np.uint64(length + 4 * text_bytes[length - 1])
        return _folded((front * K2) ^ (back * K3)) * K2
    return K2


@inline
def _up_to_32_bytes(text: int, length: int) -> Word:
    first = _word(text) * K1
    second = _word(text + 8)
    next_to_last = _word(text + length - 16) * K0
    last = _word(text + length - 8) * K2
    return _merged(
        _turned(first - second, 43) + _turned(last, 30) + next_to_last,
        first + _turned(second ^ K3, 20) - last + np.uint64(length),
    )


@subkernel
def _up_to_64_bytes(text: int, length: int) -> Word:
    """The first 32 bytes and the last 32, which may overlap, each give a sum and a mix."""
    end = text + length
    front_sum, front_mix = _sum_and_mix(text, (np.uint64(length) + _word(end - 16)) * K0)
    back_sum, back_mix = _sum_and_mix(end - 32, _word(text + 16))
    both = _folded((front_sum + back_mix) * K2 + (back_sum + front_mix) * K0)
    return _folded(both * K0 + front_mix) * K2


@inline
def _sum_and_mix(words: int, seed: Word) -> tuple[Word, Word]:
    """Return the sum of a seed and the four words at an address, and a mix of the sums on the way."""
    with_one = seed + _word(words)
    with_two = with_one + _word(words + 8)
    with_three = with_two + _word(words + 16)
    last = _word(words + 24)
    mix = _turned(with_one + last, 52) + _turned(with_one, 37) + _turned(with_two, 7) + _turned(with_three, 31)
    return with_three + last, mix


@inline
def _sum_and_quick_mix(words: int, sum_seed: Word, mix_seed: Word) -> tuple[Word, Word]:
    """As `_sum_and_mix`, with fewer turns and a seed for each result."""
    with_one = sum_seed + _word(words)
    with_three = with_one + _word(words + 8) + _word(words + 16)
    last = _word(words + 24)
    return with_three + last, _turned(mix_seed + with_one + last, 21) + _turned(with_three, 44) + with_one


@subkernel
def _in_chunks(text: int, length: int) -> Word:
    """The last 64 bytes seed the state, which then takes in each chunk that ends before the text does.

    The state is a sum and a mix of each half of a chunk, and the three words `x`, `y` and `z`.
    """
    end = text + length
    y = _word(end - 16) ^ K1
    front_sum, front_mix = _sum_and_quick_mix(end - 64, np.uint64(length), y)
    back_sum, back_mix = _sum_and_quick_mix(end - 32, np.uint64(length) * K1, K0)
    z = (_word(end - 56) ^ K0) + _folded(front_mix) * K1
    x = _turned(z + _word(text), 39) * K1
    y = _turned(y, 33) * K1
    for chunk in range(text, end - CHUNK_BYTES, CHUNK_BYTES):
        next_z = (_turned(x + y + front_sum + _word(chunk + 16), 37) * K1) ^ back_mix
        y = (_turned(y + front_mix + _word(chunk + 48), 42) * K1) ^ front_sum
        x = _turned(z ^ back_sum, 33)
        z = next_z
        front_sum, front_mix = _sum_and_quick_mix(chunk, front_mix * K1, z + back_sum)
        back_sum, back_mix = _sum_and_quick_mix(chunk + 32, x + back_mix, y)
    return _merged(_merged(front_sum, back_sum) + _folded(y) * K1 + z, _merged(front_mix, back_mix) + x)
