"""A batch's feature vectors, as a table of addresses: one compiled kernel then serves any mix of dtypes and layouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.engines.jit import inline, kernel, record
from hedgerow.engines.lanes import pointer

# `itemsize` is 4 or 8, for float32 or float64. Unless `validity` is 0, it is the address of an Arrow bitmap that
# starts at `first_bit`, in which a clear bit makes the value missing.
VECTOR = record("address", "stride", "itemsize", "validity", "first_bit")


@dataclass(frozen=True)
class Vectors:
    table: np.ndarray
    rows: int
    owners: object  # keeps the memory alive

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray], rows: int) -> "Vectors":
        return cls(np.array([entry_for(array) for array in arrays], VECTOR), rows, arrays)

    def between(self, first: int, last: int) -> "Vectors":
        table = self.table.copy()
        table["address"] += first * table["stride"]
        table["first_bit"] += first
        return Vectors(table, min(last, self.rows) - first, self.owners)

    def matrix(self) -> np.ndarray:
        """A copy as float64, a row for each row."""
        matrix = np.empty((self.rows, len(self.table)))
        _fill(self.table, matrix)
        return matrix

    def repeated_to(self, rows: int) -> "Vectors":
        """The first so many rows, repeated if there are too few."""
        if self.rows >= rows:
            return self.between(0, rows)
        columns = zip(self.matrix().T, self.table["itemsize"], strict=True)
        return Vectors.of([np.resize(column, rows).astype(f"f{size}") for column, size in columns], rows)


def entry_for(array: np.ndarray) -> tuple[int, ...]:
    return array.ctypes.data, array.strides[0], array.itemsize, 0, 0


@inline
def is_valid(vector: Any, row: int) -> bool:
    bit = vector.first_bit + row
    return vector.validity == 0 or pointer(vector.validity, np.uint8)[bit >> 3] >> (bit & 7) & 1 == 1


@inline
def value_at(vector: Any, row: int) -> float:
    address = vector.address + row * vector.stride
    value = pointer(address, np.float32)[0] if vector.itemsize == 4 else pointer(address, np.float64)[0]
    return value if is_valid(vector, row) else np.nan


@kernel
def _fill(table: np.ndarray, matrix: np.ndarray) -> None:
    for row in range(len(matrix)):
        for at, vector in enumerate(table):
            matrix[row, at] = value_at(vector, row)
