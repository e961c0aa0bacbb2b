"""Gives results back in the kind of frame that came in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.features import inputs
from hedgerow.ranking.result import RANK
from hedgerow.values.arrays import plain, rows_where, to_numpy, whole


def library_of(frame: Any) -> str:
    """The library whose frame this is, told without importing any; empty if it is none of those that we take."""
    for kind in type(frame).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in ("pandas", "polars", "dask", "pyarrow"):
            return library
    return ""


def with_scores(frame: Any, scores: pa.Table, passed: np.ndarray) -> Any:
    """The frame's rows that passed the filter, with more columns."""
    if library_of(frame) == "pandas":
        added = {name: to_numpy(whole(scores[name])).copy() for name in scores.column_names}
        return (frame if passed.all() else frame[passed]).assign(**added)
    if library_of(frame) == "polars":
        return (frame if passed.all() else frame.filter(passed)).hstack(like(frame, scores, {}))
    table = frame if isinstance(frame, pa.Table | pa.RecordBatch) else pa.table(frame)
    table = table if passed.all() else rows_where(table, passed)
    for name in scores.column_names:
        table = table.append_column(name, whole(scores[name]))
    return table


def like(frame: Any, rows: pa.Table, copied: Mapping[str, pa.DataType]) -> Any:
    """The rows as the frame's library holds them. Only the `copied` columns take their types from the frame."""
    rows = rows.cast(pa.schema([field.with_type(copied.get(field.name, field.type)) for field in rows.schema]))
    if library_of(frame) == "pandas":
        columns = inputs.pandas_columns(frame, set(map(inputs.roughly, copied)))
        return to_pandas(rows, {name: values.dtype for name, values in columns if name in copied})
    if library_of(frame) == "polars":
        import polars

        return polars.DataFrame(rows).cast({name: dtype for name, dtype in frame.schema.items() if name in copied})
    return rows


def to_pandas(rows: pa.Table, dtypes: Mapping[str, Any]) -> Any:
    import pandas

    return pandas.DataFrame({name: _series(name, rows[name], dtypes.get(name)) for name in rows.column_names})


def _series(name: str, column: pa.ChunkedArray, dtype: Any) -> Any:
    """Integers never pass through floats. A lookup's may be null, so without a dtype they become nullable."""
    import pandas

    if isinstance(dtype, pandas.ArrowDtype):
        return column.cast(dtype.pyarrow_dtype).to_pandas(types_mapper=pandas.ArrowDtype)
    is_whole = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    if not is_whole or name == RANK:
        values = pa.chunked_array([plain(whole(column))]) if pa.types.is_dictionary(column.type) else column
        return values.to_pandas() if dtype is None else values.to_pandas().astype(dtype)
    exact = column.to_pandas(types_mapper=pandas.ArrowDtype)
    return exact.convert_dtypes(dtype_backend="numpy_nullable") if dtype is None else exact.astype(dtype)
