"""A column of a table that many candidates share, which is copied for each of them only when it must be."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.values.arrays import from_numpy, without_views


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
        viewless = without_views(kind)
        if viewless == kind:
            return self.values.take(from_numpy(self.rows))
        return self.values.cast(viewless).take(from_numpy(self.rows)).cast(kind)
