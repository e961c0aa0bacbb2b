"""Gives results back in the kind of frame that came in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.features.labels import pandas_dtypes
from hedgerow.ranking.result import RANK, ResultSpec
from hedgerow.ranking.shapes import shaped
from hedgerow.values.arrays import filled, plain, whole
from hedgerow.values.indexed import Indexed


def library_of(frame: Any) -> str:
    """The library whose frame this is, told without importing any; empty if it is none of those that we take."""
    for kind in type(frame).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in ("pandas", "polars", "dask", "pyarrow"):
            return library
    return ""


def with_columns(frame: Any, index: np.ndarray, added: pa.Table) -> Any:
    """Some rows of the frame, with more columns. The index has their positions, or a truth for each of its rows."""
    is_mask = index.dtype == bool
    is_whole = is_mask and index.all()
    if library_of(frame) == "pandas":
        columns = {name: _values_to_assign(name, added[name]) for name in added.column_names}
        return (frame if is_whole else frame.iloc[index]).assign(**columns)
    if library_of(frame) == "polars":
        if not is_whole:
            frame = frame.filter(index) if is_mask else frame[index]
        return frame.hstack(like(frame, added, {})) if added.num_columns else frame
    table = frame if isinstance(frame, pa.Table | pa.RecordBatch) else pa.table(frame)
    if not is_whole:
        rows = np.flatnonzero(index) if is_mask else index
        copies = [Indexed(whole(column), rows).copied() for column in table.columns]
        table = type(table).from_arrays(copies, schema=table.schema)
    for name in added.column_names:
        table = table.append_column(name, added[name] if isinstance(table, pa.Table) else whole(added[name]))
    return table


def like(frame: Any, rows: pa.Table, copied: Mapping[str, pa.DataType]) -> Any:
    """The rows as the frame's library holds them. Only the `copied` columns take their types from the frame."""
    rows = in_types(rows, copied)
    if library_of(frame) == "pandas":
        return to_pandas(rows, {name: dtype for name, dtype in pandas_dtypes(frame, copied).items() if name in copied})
    if library_of(frame) == "polars":
        import polars

        converted = polars.DataFrame(rows)
        frame_columns = set(frame.columns)
        dtypes = {name: frame[name].dtype for name in converted.columns if name in copied and name in frame_columns}
        changes: dict[Any, Any] = {name: dtype for name, dtype in dtypes.items() if dtype != converted[name].dtype}
        return converted.cast(changes) if changes else converted  # even a cast that changes nothing plans a query
    return rows


def output_like(
    frame: Any, rows: pa.Table, copied: Mapping[str, pa.DataType], result: ResultSpec, is_filled: bool
) -> Any:
    """Ranked rows in the result's shape, as the frame's library holds them. `is_filled` says that it has a fallback."""
    names = [name for name in result.output_columns if name in copied and (name == result.group or not result.as_lists)]
    if is_filled:  # the frame's dtypes may have no room for a null, or for a key that the frame does not have
        closed = _with_closed_categories(frame, names)
        names = [name for name in names if name in result.keys and name not in closed]
    as_in_frame = {name: copied[name] for name in names}
    rows = shaped(in_types(rows, copied), result)
    if not result.as_lists or library_of(frame) != "pandas":
        return like(frame, rows, as_in_frame)
    import pandas

    # As NumPy arrays, a list of integers with a null in it would pass through floats.
    lists = rows.to_pandas(types_mapper=pandas.ArrowDtype)
    if result.group is not None:
        lists[result.group] = like(frame, rows.select([result.group]), as_in_frame)[result.group]
    return lists


def _with_closed_categories(frame: Any, names: Sequence[str]) -> list[str]:
    """Those of the columns whose dtype lists all the values that it can hold."""
    if library_of(frame) == "pandas":
        return [name for name, dtype in pandas_dtypes(frame, names).items() if dtype.name == "category"]
    if library_of(frame) == "polars":
        import polars

        return [name for name, dtype in frame.schema.items() if isinstance(dtype, polars.Enum)]
    return []


def in_types(rows: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    """The rows, with each column that is among `types` cast to its type there."""
    schema = pa.schema([field.with_type(types.get(field.name, field.type)) for field in rows.schema])
    return rows if schema == rows.schema else rows.cast(schema)


def to_pandas(rows: pa.Table, dtypes: Mapping[str, Any]) -> Any:
    import pandas

    return pandas.DataFrame({name: _series(name, rows[name], dtypes.get(name)) for name in rows.column_names})


def _values_to_assign(name: str, column: pa.ChunkedArray) -> Any:
    """A column as an array that pandas may write to. It has no index, so it is not aligned with the frame's."""
    if pa.types.is_floating(column.type):
        return filled(whole(column), np.nan).copy()
    return _series(name, column, None).array.copy()


def _series(name: str, column: pa.ChunkedArray, dtype: Any) -> Any:
    """Integers never pass through floats. A lookup's may be null, so without a dtype they become nullable."""
    import pandas

    if isinstance(dtype, pandas.ArrowDtype):
        return column.cast(dtype.pyarrow_dtype).to_pandas(types_mapper=pandas.ArrowDtype)
    is_whole = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    is_in_numpy = isinstance(dtype, np.dtype) and not column.null_count
    if not is_whole or is_in_numpy or name == RANK:
        values = pa.chunked_array([plain(whole(column))]) if pa.types.is_dictionary(column.type) else column
        return values.to_pandas() if dtype is None else values.to_pandas().astype(dtype)
    exact = column.to_pandas(types_mapper=pandas.ArrowDtype)
    return exact.convert_dtypes(dtype_backend="numpy_nullable") if dtype is None else exact.astype(dtype)
