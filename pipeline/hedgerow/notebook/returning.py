"""Gives results back in the kind of frame that came in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.arrays import rows_where, to_numpy, whole


def library_of(frame: Any) -> str:
    known = {"pandas", "polars", "dask", "pyarrow"}
    return next((name for kind in type(frame).__mro__ if (name := kind.__module__.partition(".")[0]) in known), "")


def with_scores(frame: Any, scores: pa.Table, passed: np.ndarray) -> Any:
    """The frame's rows that passed the filter, with more columns."""
    if library_of(frame) == "pandas":
        added = {name: to_numpy(whole(scores[name])).copy() for name in scores.column_names}
        return (frame if passed.all() else frame[passed]).assign(**added)
    if library_of(frame) == "polars":
        return (frame if passed.all() else frame.filter(passed)).hstack(like(frame, scores))
    table = frame if isinstance(frame, pa.Table | pa.RecordBatch) else pa.table(frame)
    table = table if passed.all() else rows_where(table, passed)
    for name in scores.column_names:
        table = table.append_column(name, whole(scores[name]))
    return table


def like(frame: Any, rows: pa.Table) -> Any:
    """Columns that the frame also has keep its types."""
    if library_of(frame) == "pandas":
        return to_pandas(rows, {str(name): dtype for name, dtype in frame.dtypes.items()})
    if library_of(frame) == "polars":
        import polars

        return polars.DataFrame(rows).cast(
            {name: own for name, own in frame.schema.items() if name in rows.column_names}
        )
    return rows


def to_pandas(rows: pa.Table, dtypes: Mapping[str, Any]) -> Any:
    """Integers never pass through floats. A lookup's may be null, so those without a dtype here become nullable."""
    import pandas

    def series(name: str, column: pa.ChunkedArray) -> Any:
        is_whole = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
        if not is_whole or (name == "rank" and not column.null_count):
            return column.to_pandas().astype(dtypes[name]) if name in dtypes else column.to_pandas()
        exact = column.to_pandas(types_mapper=pandas.ArrowDtype)
        return exact.astype(dtypes[name]) if name in dtypes else exact.convert_dtypes(dtype_backend="numpy_nullable")

    return pandas.DataFrame(dict(zip(rows.column_names, map(series, rows.column_names, rows.columns), strict=True)))
