"""A column of a table that many candidates share, which is copied for each of them only when it must be."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.values.arrays import from_numpy, plain_type


class Indexed(NamedTuple):
    """Candidate `i` has the value `values[rows[i]]`."""

    values: pa.Array  # a column of the table
    rows: np.ndarray  # integers from 0, with shape (candidates,)

    def copied(self) -> pa.Array:
        """Returns each candidate's value, in the type of `values`."""
        kind = self.values.type
        if pa.types.is_run_end_encoded(kind):
            decoded = Indexed(pc.run_end_decode(self.values), self.rows).copied()
            return pc.run_end_encode(decoded, run_end_type=kind.run_end_type)
        viewless = _without_views(kind)
        if viewless == kind:
            return self.values.take(from_numpy(self.rows))
        return self.values.cast(viewless).take(from_numpy(self.rows)).cast(kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Returns the type with plain text in place of each view of text, at any depth. Arrow cannot take from views."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_without_views(field.type))

    if kind in (pa.string_view(), pa.binary_view()):
        return plain_type(kind)
    if isinstance(kind, pa.BaseExtensionType):
        storage = _without_views(kind.storage_type)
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
