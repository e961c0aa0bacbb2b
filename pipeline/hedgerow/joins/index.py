"""Finds rows by a key of one or more columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.kernels.hashing import SPREAD, HashTable
from hedgerow.tables.keys import hash_keys, runs_of
from hedgerow.values.arrays import filled, from_numpy, to_numpy

Keys = Sequence[pa.Array]  # an array for each part of the key, all of one length


class KeyIndex:
    """Numbers the distinct keys of a table in the order in which they first appear. A null in any part is no key."""

    def __init__(self, keys: Keys) -> None:
        self._seed = 0
        while True:
            self.number_of_row, first_rows = _numbered(hashes_of(keys, self._seed), _are_whole(keys))
            # Each part ends in a null, which stands for an absent key.
            self._keys = [
                pa.concat_arrays([part.take(from_numpy(first_rows)), pa.nulls(1, part.type)]) for part in keys
            ]
            self.absent = len(first_rows)
            if (self._are_equal(keys, self.number_of_row) == (self.number_of_row != self.absent)).all():
                break
            self._seed += 1  # two keys share a hash, and another seed will part them
        self._table = HashTable(hashes_of([part[:-1] for part in self._keys], self._seed))

    def find(self, keys: Keys) -> np.ndarray:
        """The number of each key, as int32, or `absent`."""
        lengths = None
        if len(keys) == 1:
            heads, lengths = runs_of(keys[0])
            keys = [heads]
        found = self._table.positions(hashes_of(keys, self._seed)).astype(np.int32)
        if not _is_one_integer(keys) or keys[0].null_count:
            found[~self._are_equal(keys, found)] = self.absent
        return found if lengths is None else np.repeat(found, lengths)

    def _are_equal(self, keys: Keys, numbers: np.ndarray) -> np.ndarray:
        pairs = zip(keys, self._keys, strict=True)
        truths = [filled(pc.equal(part, known.take(from_numpy(numbers))), False) for part, known in pairs]
        return np.logical_and.reduce(truths)


def hashes_of(keys: Keys, seed: int = 0) -> np.ndarray:
    """A uint64 for each key, the same in every process. That of a single integer is the integer itself."""
    if _is_one_integer(keys):
        return to_numpy(keys[0]).astype(np.uint64)
    hashes = np.zeros(len(keys[0]), np.uint64)
    for part in keys:
        hashes = (hashes ^ hashes >> np.uint64(29)) * SPREAD + hash_keys(part, seed)
    return hashes


def _is_one_integer(keys: Keys) -> bool:
    return len(keys) == 1 and pa.types.is_integer(keys[0].type)


def _are_whole(keys: Keys) -> np.ndarray:
    """Which rows have no null or NaN in any part."""
    return ~np.logical_or.reduce([to_numpy(part.is_null(nan_is_null=True)) for part in keys])


def _numbered(hashes: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the distinct hashes, and each of those's first row. Only rows where `counts` count."""
    rows = np.flatnonzero(counts)
    numbers = to_numpy(pc.dictionary_encode(from_numpy(hashes[rows])).indices)
    first_rows = rows[np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0]
    number_of_row = np.full(len(hashes), len(first_rows), np.int32)
    number_of_row[rows] = numbers
    return number_of_row, first_rows
