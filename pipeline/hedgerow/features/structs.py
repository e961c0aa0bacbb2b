"""Finds the fields of struct columns. A field's *path* is the names that lead to it, from the column down."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.values.arrays import plain, plain_type


def paths_in(kind: pa.DataType) -> Iterator[tuple[str, ...]]:
    """Yields the path of each field, at any depth. A type that is not a struct has none."""
    kind = plain_type(kind)
    if pa.types.is_struct(kind):
        for field in kind:
            yield (field.name,)
            yield from ((field.name, *path) for path in paths_in(field.type))


def field_type(kind: pa.DataType, path: Sequence[str]) -> pa.DataType | None:
    """Returns the type of the field, or None if there is no such field. The type of only nulls has every field."""
    for name in path:
        kind = plain_type(kind)
        if pa.types.is_null(kind):
            break
        if not pa.types.is_struct(kind) or kind.get_field_index(name) < 0:
            return None
        kind = kind.field(name).type
    return kind


def field_values(column: pa.Array, path: Sequence[str]) -> pa.Array:
    """Returns each row's value of the field. It is null where a struct on the way is null, or lacks the field."""
    for name in path:
        column = plain(column)
        position = column.type.get_field_index(name) if pa.types.is_struct(column.type) else -1
        if position < 0:
            return pa.nulls(len(column))
        column = pc.struct_field(column, [position])
    return column
