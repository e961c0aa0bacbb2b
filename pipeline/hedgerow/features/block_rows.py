"""Named columns, of which the plain numbers lie together in 2-D arrays, and so need no Python object each."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hedgerow.values.arrays import from_numpy, whole


@dataclass(frozen=True, eq=False)
class BlockRows:
    """Has the `schema`, `len`, slices and `column` of a record batch, so that either can be read alike."""

    schema: pa.Schema
    rows: int
    # Plain numbers are NumPy arrays of shape (columns, rows). Each other column is in Arrow, as a block of its own.
    blocks: list[np.ndarray | pa.Array | pa.ChunkedArray]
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

    def as_table(self) -> pa.Table:
        """Returns all the columns, in Arrow."""
        if not len(self.schema):
            return pa.table({"": pa.nulls(self.rows)})  # Arrow may lose count of rows that have no column
        columns = list(map(self._in_arrow, self.block_of.tolist(), self.place_of.tolist()))
        return pa.Table.from_arrays(columns, schema=self.schema)

    def _in_arrow(self, block_number: int, place: int) -> pa.Array | pa.ChunkedArray:
        block = self.blocks[block_number]
        return from_numpy(block[place]) if isinstance(block, np.ndarray) else block
