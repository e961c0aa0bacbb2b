"""Counts the bytes that rows take once they are decoded, so that batches can be cut by size and not just by rows."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.values.arrays import filled, is_text, plain, plain_type, to_numpy

OFFSET_BYTES = 8  # what a string or a list costs besides its content
SHORT_BYTES = 64  # values up to this size are not worth measuring one by one
LONG_COPIES = 5  # how many times a longer value counts in `working_bytes`


def fixed_bytes(kind: pa.DataType) -> int | None:
    """Returns the bytes that every value of this type takes, or None for text, lists and others whose values vary."""
    kind = plain_type(kind)
    if pa.types.is_null(kind):
        return 0
    if is_text(kind) or pa.types.is_nested(kind):
        return None
    return max(1, kind.bit_width // 8)


def value_bytes(array: pa.Array) -> np.ndarray:
    """Returns each value's size, with shape (rows,). One in a dictionary counts in full, as it will once copied out."""
    kind = array.type
    if (width := fixed_bytes(kind)) is not None:
        return np.broadcast_to(np.int64(width), len(array))
    if isinstance(kind, pa.BaseExtensionType):
        return value_bytes(array.storage)
    if pa.types.is_dictionary(kind):
        entry_bytes = np.append(value_bytes(array.dictionary), OFFSET_BYTES)  # the last stands for a null
        return entry_bytes[filled(array.indices.cast(pa.int64()), -1)]
    if is_text(kind):
        return filled(pc.binary_length(plain(array)), 0).astype(np.int64) + OFFSET_BYTES
    if pa.types.is_struct(kind):
        return row_bytes(array.flatten(), len(array))
    return _list_bytes(array) + OFFSET_BYTES


def row_bytes(columns: Iterable[pa.Array | pa.ChunkedArray], rows: int) -> np.ndarray:
    """Returns the size of each row of these columns, with shape (rows,)."""
    total = np.zeros(rows, np.int64)
    fixed = 0
    for column in columns:
        if (width := fixed_bytes(column.type)) is not None:
            fixed += width
        elif isinstance(column, pa.Array):
            total += value_bytes(column)
        elif rows:
            total += np.concatenate([value_bytes(chunk) for chunk in column.chunks])
    return total + fixed


def working_bytes(rows: pa.Table) -> int:
    """What holding these rows counts for. Long values count several times: sorting and writing them makes copies."""
    sizes = [column.nbytes for column in rows.columns]
    long_bytes = sum(size for size in sizes if size > SHORT_BYTES * len(rows))
    return sum(sizes) + (LONG_COPIES - 1) * long_bytes


def cuts_within(sizes: np.ndarray, most_bytes: int) -> list[int]:
    """Where to cut rows of these sizes into even runs, from 0 to their number. None is over by more than one row."""
    total_bytes = int(sizes.sum())
    if total_bytes <= most_bytes:
        return [0, len(sizes)]
    count = -(-total_bytes // most_bytes)
    bytes_before = np.cumsum(sizes) - sizes
    cuts = np.searchsorted(bytes_before, np.arange(count) * (total_bytes / count))
    return np.unique(np.append(cuts, len(sizes))).tolist()


def slices_within(batch: pa.RecordBatch, sizes: np.ndarray, most_bytes: int) -> Iterator[pa.RecordBatch]:
    """Cuts a batch whose rows have these sizes as `cuts_within` says."""
    for first, last in pairwise(cuts_within(sizes, most_bytes)):
        yield batch if last - first == len(batch) else batch.slice(first, last - first)


def _list_bytes(lists: pa.Array) -> np.ndarray:
    """Returns the total size of the elements in each list or map."""
    if not len(lists):
        return np.zeros(0, np.int64)
    if pa.types.is_fixed_size_list(lists.type):
        starts = (lists.offset + np.arange(len(lists))) * lists.type.list_size
        ends = starts + lists.type.list_size
    elif pa.types.is_list_view(lists.type) or pa.types.is_large_list_view(lists.type):
        starts = to_numpy(lists.offsets)
        ends = starts + to_numpy(lists.sizes)
    else:
        offsets = to_numpy(lists.offsets)
        starts = offsets[:-1]
        ends = offsets[1:]
    if (width := fixed_bytes(lists.values.type)) is not None:
        return (ends - starts).astype(np.int64) * width
    bytes_before = np.append(0, np.cumsum(value_bytes(lists.values)))
    return bytes_before[ends] - bytes_before[starts]
