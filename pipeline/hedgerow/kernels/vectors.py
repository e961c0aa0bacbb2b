"""A batch's feature vectors, as a table of addresses: one compiled kernel then serves any mix of dtypes and layouts."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hedgerow.kernels.jit import inline, kernel, record
from hedgerow.kernels.lanes import pointer

# `itemsize` is 4 or 8, for float32 or float64. Unless `validity` is 0, it is the address of an Arrow bitmap that
# starts at `first_bit`, in which a clear bit makes the value missing. Unless `index` is 0, it is the address of an
# int32 for each row, which says where the row's value is.
VECTOR = record("address", "stride", "itemsize", "validity", "first_bit", "index")


@dataclass(frozen=True, eq=False)
class TableFeatures:
    """Features from a lookup table, whose rows many candidates share. An engine may keep its work on them here."""

    features: np.ndarray  # their numbers among the batch's
    values: "Vectors"  # one vector for each, with the lookup's rows
    prepared: dict[object, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Vectors:
    """The values of a batch's features: one vector of `rows` floats for each, read where it lies."""

    table: np.ndarray  # a VECTOR for each feature
    rows: int
    owners: object  # keeps the memory alive
    lookups: tuple[tuple[TableFeatures, np.ndarray], ...] = ()  # each with its row for each of ours

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray], rows: int) -> "Vectors":
        """Point at one-dimensional arrays of float32 or float64, without copying them."""
        return cls(addresses_of(arrays), rows, arrays)

    def joined(self, lookup: TableFeatures, index: np.ndarray) -> "Vectors":
        """Return vectors that read the lookup's features from its table, at row `index[r]` for our row r."""
        table = self.table.copy()
        index = np.ascontiguousarray(index, np.int32)
        table[lookup.features] = lookup.values.table
        table["index"][lookup.features] = index.ctypes.data
        return replace(self, table=table, lookups=(*self.lookups, (lookup, index)))

    def with_blanks_from(self, other: "Vectors") -> "Vectors":
        """Return these vectors, with the other's in place of each that is blank."""
        table = np.where(self.table["itemsize"] == 0, other.table, self.table)
        return replace(self, table=table, owners=(self.owners, other.owners))

    def between(self, first: int, last: int) -> "Vectors":
        """Return rows `first` to `last - 1`, or to the end, without copying their values."""
        table = self.table.copy()
        is_indexed = table["index"] != 0
        table["address"] += np.where(is_indexed, 0, first * table["stride"])
        table["first_bit"] += np.where(is_indexed, 0, first)
        table["index"] += np.where(is_indexed, 4 * first, 0)
        lookups = tuple((lookup, index[first:last]) for lookup, index in self.lookups)
        return Vectors(table, min(last, self.rows) - first, self.owners, lookups)

    def take(self, rows: np.ndarray) -> "Vectors":
        """Return some rows, without copying their values."""
        table = self.table.copy()
        indexes = {}  # by the address of the index that each replaces
        for address in set(self.table["index"].tolist()):
            indexes[address] = _index_at(address, self.rows)[rows] if address else rows.astype(np.int32)
            table["index"][self.table["index"] == address] = indexes[address].ctypes.data
        lookups = []
        for lookup, index in self.lookups:
            taken_index = indexes.get(index.ctypes.data)
            lookups.append((lookup, index[rows] if taken_index is None else taken_index))
        return Vectors(table, len(rows), (self.owners, indexes), tuple(lookups))

    def matrix(self) -> np.ndarray:
        """Return a `(rows, features)` copy, as float64."""
        matrix = np.empty((self.rows, len(self.table)))
        _fill(self.table, matrix)
        return matrix

    def repeated_to(self, rows: int) -> "Vectors":
        """Return the first so many rows, repeated if there are too few."""
        if self.rows >= rows:
            return self.between(0, rows)
        columns = zip(self.matrix().T, self.table["itemsize"], strict=True)
        return Vectors.of([np.resize(column, rows).astype(f"f{size}") for column, size in columns], rows)


def _index_at(address: int, rows: int) -> np.ndarray:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_int32)), (rows,))


def addresses_of(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return a VECTOR for each array, by which a kernel finds it. Of a matrix, the stride is that between its rows."""
    return np.array([entry_for(array) for array in arrays], VECTOR)


def entry_for(array: np.ndarray) -> tuple[int, ...]:
    """Return the `VECTOR` fields for an array that has no bitmap and no index."""
    return array.ctypes.data, array.strides[0], array.itemsize, 0, 0, 0


@inline
def value_at(vector: Any, row: int) -> float:
    """Return one row's value as a float64, or NaN if it is null."""
    position = pointer(vector.index, np.int32)[row] if vector.index else row
    bit = vector.first_bit + position
    address = vector.address + position * vector.stride
    if vector.validity and not (pointer(vector.validity, np.uint8)[bit >> 3] >> (bit & 7)) & 1:
        return np.nan
    return pointer(address, np.float32)[0] if vector.itemsize == 4 else pointer(address, np.float64)[0]


@kernel
def _fill(table: np.ndarray, matrix: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column, vector in enumerate(table):
            matrix[row, column] = value_at(vector, row)
