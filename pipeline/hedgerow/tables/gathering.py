"""Joins small batches into larger ones, since the Python around a batch costs as much as scoring thousands of rows."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from hedgerow.tables import decoder
from hedgerow.tables.partitions import Piece


class PieceRows(NamedTuple):
    """A batch, and the pieces that its rows may be from."""

    pieces: list[Piece]
    batch: pa.RecordBatch


def gathered(parts: Iterable[PieceRows], most_bytes: int) -> Iterator[PieceRows]:
    """The same rows in the same order, with neighbours of one schema joined while they stay within `most_bytes`."""
    waiting = _Waiting(most_bytes)
    for part in parts:
        rows = len(part.batch)
        size = part.batch.get_total_buffer_size()
        if not (waiting.has_room_for(rows, size) and waiting.has_schema_of(part.batch)):
            yield from waiting.joined()
            waiting = _Waiting(most_bytes)
        waiting.add(part, size)
        del part
        # The next batch is likely to be as large, and a large one must be let go before the next is read.
        if not waiting.has_room_for(rows, size):
            yield from waiting.joined()
            waiting = _Waiting(most_bytes)
    yield from waiting.joined()


class _Waiting:
    """Batches of one schema that are yet to be joined."""

    def __init__(self, most_bytes: int) -> None:
        self._parts: list[PieceRows] = []
        self._spare_rows = decoder.MOST_BATCH_ROWS
        self._spare_bytes = most_bytes

    def has_room_for(self, rows: int, size: int) -> bool:
        return rows <= self._spare_rows and size <= self._spare_bytes

    def has_schema_of(self, batch: pa.RecordBatch) -> bool:
        return not self._parts or batch.schema.equals(self._parts[0].batch.schema)

    def add(self, part: PieceRows, size: int) -> None:
        self._parts.append(part)
        self._spare_rows -= len(part.batch)
        self._spare_bytes -= size

    def joined(self) -> list[PieceRows]:
        if len(self._parts) < 2:
            return self._parts
        try:
            batch = pa.concat_batches([part.batch for part in self._parts])
        except pa.ArrowInvalid:  # their dictionaries have more entries between them than narrow codes can number
            return self._parts
        pieces = [piece for piece, _ in groupby(piece for part in self._parts for piece in part.pieces)]
        return [PieceRows(pieces, batch)]
