"""Takes NumPy, pandas, Arrow and Polars data to a matrix or an Arrow table, and cuts it into batches."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.features.columns import type_fault
from hedgerow.forests.forest import Column

FEWEST_BATCH_ROWS = 1 << 13


def roughly(name: object) -> str:
    """A spelling that a column's name shares with any name that a trainer may have stored it under."""
    return str(name).lower().replace(" ", "_")


def as_table(data: Any, rough_names: Collection[str] | None) -> pa.Table | pa.RecordBatch | None:
    """None if it is not a frame. Of a pandas frame, only the columns that are `roughly` among any names given."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data
    if hasattr(data, "iloc") and hasattr(data, "columns") and not hasattr(data, "dask"):
        columns = pandas_columns(data, rough_names)
        arrays = [_as_arrow(name, values) for name, values in columns]
        return pa.table(arrays, [name for name, _ in columns]) if columns else pa.table({"": pa.nulls(len(data))})
    return pa.table(data) if hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2 else None


def pandas_columns(frame: Any, rough_names: Collection[str] | None) -> list[tuple[str, Any]]:
    """The wanted columns with their names. A named level of the index is a column too, unless one has its name."""
    names = [column_name(label, rough_names) for label in frame.columns]
    columns = [(name, values) for name, (_, values) in zip(names, frame.items(), strict=True) if name is not None]
    for level, label in enumerate(frame.index.names):
        if label is not None and (name := column_name(label, rough_names)) is not None and name not in names:
            columns.append((name, frame.index.get_level_values(level)))
    return columns


def column_name(label: object, rough_names: Collection[str] | None) -> str | None:
    """The name under which a pandas column is wanted, if it is. XGBoost joins a label's levels with spaces."""
    spellings = [str(label)]
    if isinstance(label, tuple):
        joined = " ".join(map(str, label))
        spellings = [joined.strip(), joined, *spellings]
    return next((name for name in spellings if rough_names is None or roughly(name) in rough_names), None)


def wanted_labels(frame: Any, rough_names: Collection[str]) -> list[object]:
    """Of a pandas or Dask frame's columns."""
    return [label for label in frame.columns if column_name(label, rough_names) is not None]


def only_columns(data: pa.Table | pa.RecordBatch, names: Collection[str]) -> pa.Table | pa.RecordBatch:
    """If none is wanted the first stays, since Arrow may lose count of rows that have no column."""
    return data.select(list(names)) if names else data.select([0])


def as_matrix(data: Any, width: int) -> np.ndarray:
    """The data as a 2-D array of so many columns, without a copy where possible."""
    if hasattr(type(data), "columns"):  # by position, columns in another order would give wrong scores
        raise DataError(f"a {type(data).__name__} cannot be bound by name; give a pandas, Arrow, Polars or Dask frame")
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    matrix = np.array(data, object) if isinstance(data, list) else np.require(data, requirements=["A", "E"])
    if matrix.ndim != 2 or matrix.shape[1] != width:
        raise DataError(f"the model takes a dense array of shape (rows, {width}), not {matrix.shape}")
    return matrix


def batches_of(
    data: pa.Table | pa.RecordBatch | np.ndarray, most_rows: int, threads: int
) -> list[pa.RecordBatch | np.ndarray]:
    """At least one batch, even of no rows. They are under `most_rows` only to give every thread a share."""
    share = math.ceil(len(data) / threads / FEWEST_BATCH_ROWS) * FEWEST_BATCH_ROWS
    rows = min(most_rows, max(share, FEWEST_BATCH_ROWS))
    if not isinstance(data, pa.Table):
        return [data] if len(data) <= rows else [data[first : first + rows] for first in range(0, len(data), rows)]
    if not len(data):
        return [pa.record_batch([pa.nulls(0, kind) for kind in data.schema.types], data.column_names)]
    batches = data.to_batches(rows)
    if len(batches) > 2 + 2 * len(data) // FEWEST_BATCH_ROWS:  # small chunks are cheaper to copy than to score apart
        batches = data.combine_chunks().to_batches(rows)
    return [batch for batch in batches if len(batch)]


def _as_arrow(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        if isinstance(values.dtype, np.dtype) and values.dtype.kind == "f":
            return pa.array(np.asarray(values))  # NaN stays NaN, which saves a pass
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise DataError(f"column '{name}' does not hold one kind of value: {error}") from None


def matrix_column(column: Column, matrix: np.ndarray) -> pa.Array | np.ndarray:
    """One column of a bare array, whose name is its position."""
    values = matrix[:, int(column.name)]
    if column.hashed or column.categories is not None:
        array = _as_arrow(column.name, values)
        if fault := type_fault(column, array.type):
            raise DataError(f"column {column.name} of the array {fault}")
        return array
    try:
        return values if values.dtype.kind in "biuf" else values.astype(object).astype(np.float64)
    except (TypeError, ValueError):
        raise DataError(f"column {column.name} is not numbers; give an array of numbers, or a frame") from None
