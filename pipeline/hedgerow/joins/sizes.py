"""Works out the memory that a lookup or an exclusion would take if a worker loaded it."""

from functools import partial

import pyarrow as pa

from hedgerow.joins.shapes import TableFiles, TableShape
from hedgerow.tables.batches import read_batches
from hedgerow.tables.partitions import Piece, pieces_within
from hedgerow.tables.retries import with_retries
from hedgerow.values.numbers import FLOATS
from hedgerow.values.widths import fixed_bytes, row_bytes

# For each row and each part of the key:
INDEX_BYTES = 12  # its slots in a hash table
INDEXING_BYTES = 32  # those, with the hashes and numbers that it takes to fill them
NUMBER_BYTES = 8  # that a part of fixed width takes at least

IDLE_BYTES = 48 << 20  # that scoring will need, and that indexing may use until then
VARYING_COPIES = 3  # while text is loaded, it is held as read, as joined, and in a dictionary


def loaded_bytes(shape: TableShape, source: TableFiles, room: int) -> int:
    """Counting stops once it is over `room`. Footers do not give the size of text or lists, so those are read."""
    widths = [fixed_bytes(kind) for kind in shape.key.types]
    key_bytes = source.rows * sum(max(NUMBER_BYTES, width) for width in widths if width is not None)
    column_bytes = source.rows * sum(map(_fixed_column_bytes, shape.columns.values()))
    varying_keys = [name for name, width in zip(shape.key.theirs, widths, strict=True) if width is None]
    varying = [name.removeprefix(shape.prefix) for name, kind in shape.columns.items() if fixed_bytes(kind) is None]

    def spare_bytes() -> int:
        return room - _total_bytes(shape, source.rows, key_bytes, column_bytes)

    key_bytes += _decoded_bytes(source, varying_keys, spare_bytes())
    column_bytes += VARYING_COPIES * _decoded_bytes(source, varying, spare_bytes() // VARYING_COPIES)
    return room - spare_bytes()


def _total_bytes(shape: TableShape, rows: int, key_bytes: int, column_bytes: int) -> int:
    parts = len(shape.key.ours)
    while_indexing = 2 * key_bytes + rows * parts * INDEXING_BYTES  # the key is held as read, and as joined
    if not shape.is_unique:  # an exclusion is indexed when it is first searched, which is amid scoring
        return while_indexing
    return max(key_bytes + rows * parts * INDEX_BYTES + column_bytes, while_indexing - IDLE_BYTES)


def _fixed_column_bytes(kind: pa.DataType) -> int:
    """A feature is also held as its bin, which is a byte, and as a float unless it is one."""
    width = fixed_bytes(kind) or 0
    if kind in FLOATS:
        return width + 1
    return width + (4 if width <= 2 else 8) + 1


def _decoded_bytes(source: TableFiles, names: list[str], most_bytes: int) -> int:
    """The size of these columns, or some size over `most_bytes`."""
    total = 0

    def total_after(piece: Piece) -> int:
        size = total
        for batch in read_batches([piece], names, names, source.types):
            size += int(row_bytes(batch.columns, len(batch)).sum())
            if size > most_bytes:
                break
        return size

    for piece in pieces_within(source.footers, None) if names else ():
        if total > most_bytes:
            break
        total = with_retries(partial(total_after, piece))
    return total
