"""Counts distinct keys in bounded memory, by keeping just the lowest of their hashes."""

from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import PlainSerializer, PlainValidator

from hedgerow.joins.index import hashes_of
from hedgerow.kernels.hashing import SPREAD
from hedgerow.values.arrays import to_numpy

EXACT_BELOW = 1 << 16  # this many hashes are kept. A larger count is estimated from them, to about 0.4%.

# Distinct, and in order.
LowestHashes = Annotated[
    np.ndarray,
    PlainValidator(lambda text: np.frombuffer(bytes.fromhex(str(text)), np.uint64)),
    PlainSerializer(lambda hashes: hashes.tobytes().hex(), return_type=str),
]
NO_HASHES = np.empty(0, np.uint64)


def words_for(keys: pa.Array) -> np.ndarray:
    """A uint64 for each key: an integer itself, or else a hash. Different keys hardly ever get the same one."""
    return to_numpy(keys).astype(np.uint64) if pa.types.is_integer(keys.type) else hashes_of([keys])


def lowest_hashes(keys: pa.Array) -> np.ndarray:
    hashes = words_for(keys)
    for _ in range(3):  # each round maps distinct numbers to distinct ones, and spreads them more evenly
        hashes = (hashes ^ hashes >> np.uint64(32)) * SPREAD
    return _lowest(np.sort(hashes))


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if not len(first):
        return second
    if len(first) == EXACT_BELOW:
        second = second[second < first[-1]]
    return _lowest(np.sort(np.concatenate([first, second]), kind="stable"))  # which merges runs that are in order


def distinct_count(hashes: np.ndarray) -> int:
    """How many distinct keys these are the lowest hashes of."""
    if len(hashes) < EXACT_BELOW:
        return len(hashes)
    return max(EXACT_BELOW, (EXACT_BELOW - 1) * 2**64 // int(hashes[-1]))


def _lowest(hashes: np.ndarray) -> np.ndarray:
    """The lowest distinct ones of some sorted hashes."""
    is_first = np.ones(len(hashes), bool)
    is_first[1:] = hashes[1:] != hashes[:-1]
    return hashes[is_first][:EXACT_BELOW].copy()
