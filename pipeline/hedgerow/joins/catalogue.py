"""The catalogue: a table of items, with which each row of the input is paired."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.joins.index import Keys, are_whole, hashes_of
from hedgerow.joins.loaded import read_rows
from hedgerow.joins.shapes import TableFiles, TableShape
from hedgerow.tables.partitions import Span, pieces_within, rows_within

GATHERED_BYTES = 4 << 20
MOST_COUNTED_KEYS = 1 << 20


@dataclass(frozen=True)
class Catalogue:
    shape: TableShape  # without a key, every input row is paired with every item
    source: TableFiles | pa.Table

    @property
    def rows(self) -> int:
        if isinstance(self.source, pa.Table):
            return len(self.source)
        return sum(row_group.rows for footer in self.source.footers for row_group in footer.row_groups)

    def blocks(self, most_rows: int, span: Span | None = None) -> Iterator[pa.RecordBatch]:
        """The items, or those of one span, in order. Blocks are as near to `most_rows` as the reader allows."""
        if isinstance(self.source, pa.Table):
            tables: Iterable[pa.Table] = [self.shape.rows_of(batch) for batch in self.source.to_batches()]
        elif span:
            tables = rows_within(read_rows(self.shape, self.source.types, span.partition.pieces), span)
        else:
            tables = read_rows(self.shape, self.source.types, pieces_within(self.source.footers, None))
        for table in _gathered(tables, most_rows):
            block_count = -(-len(table) // most_rows)
            yield from table.to_batches(-(-len(table) // block_count))

    def no_items(self) -> pa.RecordBatch:
        schema = self.shape.no_rows().schema if self.shape.stored_columns else pa.schema([("", pa.null())])
        return pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema)

    def count_pairs(self, user_keys: Iterable[Keys]) -> int:
        """How many pairs users with these keys make. Past a million distinct keys, it is estimated from a sample."""
        keys_only = Catalogue(TableShape(self.shape.name, self.shape.key, {}, is_unique=False), self.source)
        items = _KeyCounts(block.columns for block in keys_only.blocks(MOST_COUNTED_KEYS))
        users = _KeyCounts(user_keys)
        _, among_items, among_users = np.intersect1d(items.hashes, users.hashes, return_indices=True)
        pairs = np.dot(items.counts[among_items], users.counts[among_users])
        return int(pairs) << max(items.halvings, users.halvings)


def _gathered(tables: Iterable[pa.Table], most_rows: int) -> Iterator[pa.Table]:
    """Joins neighbouring tables, as from many small files, until they have half a block's rows or are large."""
    held: list[pa.Table] = []
    for table in filter(len, tables):
        held.append(table)
        if sum(map(len, held)) >= most_rows // 2 or sum(part.nbytes for part in held) > GATHERED_BYTES:
            yield pa.concat_tables(held).combine_chunks()
            held = []
    if held:
        yield pa.concat_tables(held).combine_chunks()


class _KeyCounts:
    """The rows for each distinct key's hash. Whenever there are too many, it keeps only the lower half."""

    def __init__(self, batches: Iterable[Keys]) -> None:
        self.hashes = np.empty(0, np.uint64)
        self.counts: np.ndarray = np.empty(0)
        self.halvings = 0
        for keys in batches:
            hashes = hashes_of(keys)[are_whole(keys)]
            self.hashes, position = np.unique(np.append(self.hashes, hashes), return_inverse=True)
            self.counts = np.bincount(position, np.append(self.counts, np.ones(len(hashes))))
            while self._kept > MOST_COUNTED_KEYS:
                self.halvings += 1
            self.counts = self.counts[: self._kept]
            self.hashes = self.hashes[: self._kept]

    @property
    def _kept(self) -> int:
        highest = np.uint64(2**64 - 1 >> self.halvings)
        return int(self.hashes.searchsorted(highest, "right"))
