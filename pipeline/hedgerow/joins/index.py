"""Finds rows by a key of one or more columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.kernels.hashing import SPREAD
from hedgerow.kernels.key_tables import DirectTable, HashedTable, paired_numbers, table_of
from hedgerow.kernels.key_values import key_values
from hedgerow.values.arrays import from_numpy, is_missing, to_numpy
from hedgerow.values.indexed import Indexed

Keys = Sequence[pa.Array | Indexed]  # a column for each part of the key, all of one length


class KeyIndex:
    """Numbers the distinct keys of a table in the order in which they first appear. A null in any part is no key.

    Each part's values are numbered on their own. Each part after the first is then paired with the number so far, and
    the pairs are numbered in turn. So a part that many candidates share is looked up only once.
    """

    def __init__(self, keys: Sequence[pa.Array]) -> None:
        rows = len(keys[0])
        is_whole = are_whole(keys)
        if not is_whole.all():
            keys = [part.filter(from_numpy(is_whole)) for part in keys]
        index, numbers = _numbered(keys[0])
        self._parts = [index]
        self._pairs = []
        for part in keys[1:]:
            part_index, part_numbers = _numbered(part)
            self._parts.append(part_index)
            index, numbers = _numbered(from_numpy(paired_numbers(numbers, part_numbers, part_index.absent + 1)))
            self._pairs.append(index)
        self.absent = index.absent
        self._numbers = None  # each row's, unless that is simply its position
        if self.absent < rows:
            self._numbers = np.full(rows, self.absent, np.int32)
            self._numbers[is_whole] = numbers

    @property
    def number_of_row(self) -> np.ndarray:
        """The number of each of the table's own keys, as int32, or `absent`."""
        return np.arange(self.absent, dtype=np.int32) if self._numbers is None else self._numbers

    def find(self, keys: Keys) -> np.ndarray:
        """The number of each key, as int32, or `absent`."""
        numbers = self._parts[0].find(keys[0])
        for part, part_index, pair_index in zip(keys[1:], self._parts[1:], self._pairs, strict=True):
            pairs = paired_numbers(numbers, part_index.find(part), part_index.absent + 1)
            numbers = pair_index.find(from_numpy(pairs))
        return numbers


class _ColumnIndex(NamedTuple):
    """Finds a value's row in a column that has no repeat, null or NaN."""

    table: DirectTable | HashedTable
    absent: int

    def find(self, column: pa.Array | Indexed) -> np.ndarray:
        if isinstance(column, Indexed):
            return self.find(column.values).take(column.rows, mode="clip")
        found = self.table.find(key_values(column))
        if column.null_count:
            found[to_numpy(column.is_null())] = self.absent
        return found


def _numbered(column: pa.Array) -> tuple[_ColumnIndex, np.ndarray]:
    """An index of the column's distinct values, and each row's number in it."""
    table, first_rows = table_of(key_values(column))
    is_first = first_rows == np.arange(len(column), dtype=np.int32)
    if is_first.all():
        return _ColumnIndex(table, len(column)), first_rows
    numbers = np.cumsum(is_first, dtype=np.int32)
    numbers -= 1
    distinct = column.filter(from_numpy(is_first))
    table, _ = table_of(key_values(distinct))
    return _ColumnIndex(table, len(distinct)), numbers[first_rows]


def are_whole(keys: Keys) -> np.ndarray:
    """Which rows have no null or NaN in any part."""

    def lacks_value(part: pa.Array | Indexed) -> np.ndarray:
        if isinstance(part, Indexed):
            return is_missing(part.values)[part.rows]
        return is_missing(part)

    return ~np.logical_or.reduce([lacks_value(part) for part in keys])


def hashes_of(keys: Keys) -> np.ndarray:
    """A well mixed uint64 for each key, the same in every process. That of a key with a null is arbitrary."""

    def of_part(part: pa.Array | Indexed) -> np.ndarray:
        return of_part(part.values)[part.rows] if isinstance(part, Indexed) else key_values(part).hashes()

    hashes = of_part(keys[0])
    for part in keys[1:]:
        hashes *= SPREAD
        hashes += of_part(part)
    return hashes


def short_hashes_of(keys: Keys) -> np.ndarray:
    """The upper half of `hashes_of`, as uint32."""
    hashes = hashes_of(keys)
    hashes >>= np.uint64(32)
    return hashes.astype(np.uint32)
