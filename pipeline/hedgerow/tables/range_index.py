"""A named pandas index of evenly spaced integers. pandas stores no column for it, only a note in the footer."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.tables.opening import ParsedFooter
from hedgerow.values.arrays import from_numpy

_INT64 = range(-(2**63), 2**63)


class RangeIndex(NamedTuple):
    """The name and values of a file's index, from which its column can be made."""

    name: str
    values: range  # one for each row of the file

    @classmethod
    def of(cls, footer: ParsedFooter) -> "RangeIndex | None":
        """The index of the file with this footer, if it has one.

        Tools that filter or split a file often copy the note as it is. One that does not fit the rows is ignored.
        """
        try:
            (index,) = json.loads((footer.schema.metadata or {})[b"pandas"])["index_columns"]
            values = range(index["start"], index["stop"], index["step"])
            if index["kind"] != "range" or index["name"] is None or len(values) != footer.first_rows[-1]:
                return None
        except (KeyError, TypeError, ValueError, OverflowError):  # no note, or one about another kind of index
            return None
        name = str(index["name"])
        fits_int64 = all(number in _INT64 for number in (*values[:1], *values[-1:], values.step))
        if name in footer.schema.names or not fits_int64:
            return None
        return cls(name, values)

    def values_for(self, rows: np.ndarray) -> pa.Array:
        """The values for these rows of the file."""
        return from_numpy(self.values.start + self.values.step * rows.astype(np.int64))
