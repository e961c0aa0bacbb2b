"""Moves between Arrow and NumPy by their buffers. pyarrow's own conversions import pandas, which costs a job 0.3 s."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DTYPES = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "bhiqBHIQefd"}
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_TEXT_IDS = {kind.id for kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())}
_LIST_TYPES = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType


def to_numpy(array: pa.Array) -> np.ndarray:
    """Returns the values of a numeric or boolean array, without a copy where possible. A null's value is arbitrary."""
    if pa.types.is_boolean(array.type):
        first_byte, first_bit = divmod(array.offset, 8)
        packed = np.frombuffer(array.buffers()[1] or b"", np.uint8)[first_byte:]
        return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(bool)
    dtype = _DTYPES[array.type]
    first_byte = array.offset * dtype.itemsize if len(array) else 0
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), first_byte)


def filled(array: pa.Array, for_null: float) -> np.ndarray:
    """Returns the values of a numeric or boolean array, with `for_null`, which its type must hold, for each null."""
    values = to_numpy(array)
    if not array.null_count:
        return values
    filler = from_numpy(np.array([for_null], values.dtype))[0]
    return to_numpy(array.fill_null(filler))


def is_missing(array: pa.Array) -> np.ndarray:
    """Returns whether each value is null or NaN. NumPy finds a NaN several times as fast as Arrow does."""
    if not pa.types.is_floating(array.type):
        return to_numpy(array.is_null(nan_is_null=True))
    return np.isnan(to_numpy(array)) | to_numpy(array.is_null())


def from_numpy(values: np.ndarray) -> pa.Array:
    """Returns numbers or booleans of shape (rows,) as an Arrow array, without a copy where possible."""
    if values.dtype == bool:
        buffer = pa.py_buffer(np.packbits(values, bitorder="little"))
    else:
        buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_texts(texts: Sequence[str]) -> pa.Array:
    """Returns Python strings as an Arrow array of large strings."""
    encoded = [text.encode("utf-8", "replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def whole(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Returns a column as one array, without a copy unless it has several chunks."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Returns the type that holds the same values without a dictionary, view, extension or narrow decimal.

    Arrow's compute functions lack those.
    """
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return _VIEWS.get(kind, kind)


def plain(array: pa.Array) -> pa.Array:
    """Returns the same values in their `plain_type`."""
    if pa.types.is_dictionary(array.type):
        if array.dictionary.type in _VIEWS and len(array.dictionary) > len(array):
            return plain(_taken_views(array.dictionary, array.indices))  # or each batch would copy all the entries
        return plain(array.dictionary).take(array.indices)
    kind = plain_type(array.type)
    return array if kind == array.type else array.cast(kind)


def _taken_views(views: pa.Array, rows: pa.Array) -> pa.Array:
    """Arrow cannot take from views, but each is 16 plain bytes that point into the buffers after them."""
    validity, pointers, *texts = views.buffers()
    taken = pa.Array.from_buffers(pa.binary(16), len(views), [validity, pointers], offset=views.offset).take(rows)
    return pa.Array.from_buffers(views.type, len(taken), [*taken.buffers(), *texts])


def without_views(kind: pa.DataType) -> pa.DataType:
    """Returns the type with plain text in place of each view of text, at any depth. Arrow cannot take from views."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(without_views(field.type))

    if kind in _VIEWS:
        return _VIEWS[kind]
    if isinstance(kind, pa.BaseExtensionType):
        storage = without_views(kind.storage_type)
        return kind if storage == kind.storage_type else storage
    if pa.types.is_struct(kind):
        return pa.struct([inner(field) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    return kind


def reordered(data: pa.Table | pa.RecordBatch, order: np.ndarray) -> pa.Table | pa.RecordBatch:
    """Returns the rows at positions that a sort gave. Arrow is spared checking them again for each column."""
    return pc.take(data, from_numpy(order), boundscheck=False)


def rows_where(data: pa.Table | pa.RecordBatch, chosen: np.ndarray) -> pa.Table | pa.RecordBatch:
    """Returns the rows for which `chosen`, a boolean array of shape (rows,), is true.

    Arrow cannot filter views, so a column that has any goes there and back through a type without them.
    """
    if not any(kind in _VIEWS or (kind.num_fields and without_views(kind) != kind) for kind in data.schema.types):
        return data.filter(from_numpy(chosen))
    schema = pa.schema([field.with_type(without_views(field.type)) for field in data.schema])
    return data.cast(schema).filter(from_numpy(chosen)).cast(data.schema)


def is_list(kind: pa.DataType) -> bool:
    """Says whether a type is any of Arrow's lists. A map is not."""
    return isinstance(kind, _LIST_TYPES) and not pa.types.is_map(kind)


def is_text(kind: pa.DataType) -> bool:
    """Says whether a type holds strings or bytes. Bytes count, since some writers leave strings marked as such."""
    return plain_type(kind).id in _TEXT_IDS
