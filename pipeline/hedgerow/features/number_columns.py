"""Points feature vectors at columns of plain numbers, many columns at a time.

Floats are read where they lie. Other numbers are first converted, all those of one type in one call.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.features.arrow_buffers import locate_columns
from hedgerow.features.block_rows import BlockRows
from hedgerow.features.inputs import Rows
from hedgerow.kernels.vectors import VECTOR
from hedgerow.values.arrays import whole
from hedgerow.values.numbers import as_floats

_FLOAT_SIZES = {pa.float32(): 4, pa.float64(): 8}
_FLOAT_DTYPES = np.dtype(np.float32), np.dtype(np.float64)


def is_plain_number(kind: pa.DataType | np.dtype) -> bool:
    """Says whether `NumberColumns` takes a column of this type, or the columns of a matrix of this dtype."""
    if isinstance(kind, np.dtype):
        return kind.kind in "biuf"
    return kind in _FLOAT_SIZES or pa.types.is_integer(kind)


class NumberColumns:
    """The features that are just the numbers of a column, for data of one schema.

    `positions` has the position of each feature's column, or -1 for a feature that is not one of these.
    """

    def __init__(self, positions: np.ndarray, schema: pa.Schema | np.dtype) -> None:
        self._positions = positions
        self._features = np.flatnonzero(positions >= 0)
        self._feature_positions = positions[self._features]
        self._float_positions = np.full(len(positions), -1)
        self._float_sizes = np.zeros(len(positions), np.int64)
        self._integer_features: dict[pa.DataType, list[int]] = {}
        if isinstance(schema, pa.Schema):
            types = schema.types
            for feature in self._features.tolist():
                kind = types[positions[feature]]
                if kind in _FLOAT_SIZES:
                    self._float_positions[feature] = positions[feature]
                    self._float_sizes[feature] = _FLOAT_SIZES[kind]
                else:
                    self._integer_features.setdefault(kind, []).append(feature)
        self._has_floats = bool(self._float_sizes.any())

    def locate(self, data: Rows) -> tuple[np.ndarray, object]:
        """Returns a `VECTOR` for every feature, with these features' filled in, and what keeps their memory alive."""
        table = np.zeros(len(self._positions), VECTOR)
        if not len(self._features):
            return table, None
        if isinstance(data, np.ndarray):
            return table, self._in_matrix(data, table)
        if isinstance(data, BlockRows):
            return table, self._in_blocks(data, table)
        return table, self._in_batch(data, table)

    def _in_matrix(self, matrix: np.ndarray, table: np.ndarray) -> object:
        if _is_read_in_place(matrix):
            # It is quicker to fill in all entries, and a matrix lacks no column, so the others' will be overwritten.
            point_at_rows(table, slice(None), matrix.T, self._positions)
            return matrix
        columns = as_floats(matrix.T[self._feature_positions])
        point_at_rows(table, self._features, columns, np.arange(len(columns)))
        return columns

    def _in_batch(self, batch: pa.RecordBatch, table: np.ndarray) -> object:
        owners = []
        if self._has_floats:
            table["itemsize"] = self._float_sizes
            owners.append(locate_columns(batch, self._float_positions, table))
        for features in self._integer_features.values():
            integers = batch.select(self._positions[features].tolist())
            columns = integers.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
            point_at_rows(table, features, columns, np.arange(len(features)))
            owners.append(columns)
        return owners

    def _in_blocks(self, frame: BlockRows, table: np.ndarray) -> object:
        block_of = frame.block_of[self._feature_positions]
        place_of = frame.place_of[self._feature_positions]
        owners = []
        layouts: list[tuple[int, ...]] = [(0, 0, 0, 0)] * len(frame.blocks)
        for number in np.flatnonzero(np.bincount(block_of)).tolist():
            block = frame.blocks[number]
            if not isinstance(block, np.ndarray):
                block = as_floats(whole(block))[np.newaxis]
            elif not _is_read_in_place(block):
                is_here = block_of == number  # only these columns are converted
                block = as_floats(block[place_of[is_here]])
                place_of[is_here] = np.arange(len(block))
            owners.append(block)
            layouts[number] = block.ctypes.data, *block.strides, block.itemsize
        addresses, column_strides, row_strides, sizes = np.array(layouts)[block_of].T
        table["address"][self._features] = addresses + place_of * column_strides
        table["stride"][self._features] = row_strides
        table["itemsize"][self._features] = sizes
        return owners


def _is_read_in_place(numbers: np.ndarray) -> bool:
    return numbers.dtype in _FLOAT_DTYPES and numbers.flags.aligned


def point_at_rows(table: np.ndarray, features: Any, floats: np.ndarray, places: np.ndarray) -> None:
    """Points each vector in `table[features]` at the row of the 2-D array `floats` whose place is given for it."""
    table["address"][features] = floats.ctypes.data + places * floats.strides[0]
    table["stride"][features] = floats.strides[1]
    table["itemsize"][features] = floats.itemsize
