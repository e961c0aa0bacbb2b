"""`output.shape: lists`: folds ranked rows into one row for each user."""

import numpy as np
import pyarrow as pa

from hedgerow.ranking.result import RANK, ResultSpec
from hedgerow.values.arrays import from_numpy, to_numpy, whole
from hedgerow.values.indexed import Indexed


def shaped_schema(schema: pa.Schema, result: ResultSpec) -> pa.Schema:
    """The schema that `shaped` gives for rows of this one."""
    if not result.as_lists:
        return schema
    fields = [field for field in schema if field.name != RANK]
    return pa.schema(
        [field if field.name == result.group else field.with_type(pa.list_(field.type)) for field in fields]
    )


def shaped(rows: pa.Table, result: ResultSpec) -> pa.Table:
    """Output rows in the shape that the job asks for. They must be whole lists, each in rank order."""
    if not result.as_lists:
        return rows
    starts = np.flatnonzero(to_numpy(whole(rows[RANK])) == 1)
    offsets = from_numpy(np.append(starts, len(rows)).astype(np.int32))
    columns = {}
    for name in rows.drop_columns(RANK).column_names:
        values = whole(rows[name])
        if name == result.group:
            columns[name] = Indexed(values, starts).copied()
        else:
            columns[name] = pa.ListArray.from_arrays(offsets, values)
    return pa.table(columns)
