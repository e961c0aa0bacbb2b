"""Named columns, of which the plain numbers lie together in 2-D arrays, and so need no Python object each."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from hedgerow.values.arrays import from_numpy, to_numpy, whole


@dataclass(frozen=True, eq=False)
class Encoded:
    """A column of a dictionary type, taken apart. It has the `type`, `len` and slices of an Arrow array."""

    type: pa.DictionaryType
    dictionary: pa.Array
    indices: np.ndarray  # of each row's entry
    is_null: np.ndarray | None  # None if no row is. A null's index is arbitrary.

    @classmethod
    def of(cls, column: pa.DictionaryArray) -> "Encoded":
        indices = column.indices
        is_null = to_numpy(indices.is_null()) if indices.null_count else None
        return cls(column.type, column.dictionary, to_numpy(indices), is_null)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: slice) -> "Encoded":
        return replace(self, indices=self.indices[rows], is_null=None if self.is_null is None else self.is_null[rows])

    def in_arrow(self) -> pa.DictionaryArray:
        validity = None if self.is_null is None else pa.py_buffer(np.packbits(~self.is_null, bitorder="little"))
        buffers = [validity, pa.py_buffer(np.ascontiguousarray(self.indices))]
        return pa.DictionaryArray.from_buffers(self.type, len(self), buffers, self.dictionary)


Stored: TypeAlias = pa.Array | np.ndarray | Encoded  # the data for one column


@dataclass(frozen=True, eq=False)
class BlockRows:
    """Has the `schema`, `len`, slices and `column` of a record batch, so that either can be read alike."""

    schema: pa.Schema
    rows: int
    # Plain numbers are NumPy arrays of shape (columns, rows). Each other column is a block of its own.
    blocks: list[Stored | pa.ChunkedArray]
    block_of: np.ndarray  # for each column, the number of its block
    place_of: np.ndarray  # for each column, its place in that block

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: slice) -> "BlockRows":
        blocks = [block[:, rows] if isinstance(block, np.ndarray) else block[rows] for block in self.blocks]
        return replace(self, rows=len(range(self.rows)[rows]), blocks=blocks)

    def column(self, name: str) -> pa.Array:
        """Returns one column, in Arrow."""
        position = self.schema.get_field_index(name)
        return whole(self._in_arrow(self.block_of[position], self.place_of[position]))

    def as_held(self, name: str) -> Stored:
        """Returns one column, without the cost of putting it in Arrow if it is not there."""
        position = self.schema.get_field_index(name)
        block = self.blocks[self.block_of[position]]
        if isinstance(block, np.ndarray):
            return block[self.place_of[position]]
        return block if isinstance(block, Encoded) else whole(block)

    def as_table(self) -> pa.Table:
        """Returns all the columns, in Arrow."""
        if not len(self.schema):
            return pa.table({"": pa.nulls(self.rows)})  # Arrow may lose count of rows that have no column
        columns = list(map(self._in_arrow, self.block_of.tolist(), self.place_of.tolist()))
        return pa.Table.from_arrays(columns, schema=self.schema)

    def _in_arrow(self, block_number: int, place: int) -> pa.Array | pa.ChunkedArray:
        block = self.blocks[block_number]
        if isinstance(block, np.ndarray):
            return from_numpy(block[place])
        return block.in_arrow() if isinstance(block, Encoded) else block
