"""Takes NumPy, pandas, Arrow and Polars data to the forms that a pipeline reads, and cuts it into batches."""

import math
import sys
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.features.block_rows import BlockRows, Encoded, Stored
from hedgerow.features.columns import type_fault, value_type
from hedgerow.features.list_columns import ListReader
from hedgerow.features.pandas_rows import as_arrow, pandas_rows
from hedgerow.features.polars_rows import polars_rows, polars_table
from hedgerow.features.structs import field_values
from hedgerow.forests.forest import Column
from hedgerow.values.arrays import from_numpy, whole

FEWEST_BATCH_ROWS = 1 << 13
LARGEST_EXACT = 2**53 - 1  # a float64 tells the whole numbers up to this from all others

# The rows of one batch. Only `predict` takes the last two, since other steps need their columns in Arrow.
Rows: TypeAlias = pa.RecordBatch | BlockRows | np.ndarray


def as_frame(data: Any, rough_names: frozenset[str] | None) -> pa.Table | pa.RecordBatch | BlockRows | None:
    """As `as_table`, but quicker. Columns may stay out of Arrow and change their order, and null floats become NaN."""
    if _is_frame_of("pandas", data):
        return pandas_rows(data, rough_names)
    if _is_frame_of("polars", data) and (rows := polars_rows(data, rough_names)) is not None:
        return rows
    return as_table(data, rough_names)


def as_table(data: Any, rough_names: frozenset[str] | None) -> pa.Table | pa.RecordBatch | None:
    """None if it is not a frame. It may lack the columns that are not `roughly` among any names given."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data
    if _is_frame_of("pandas", data):
        return pandas_rows(data, rough_names).as_table()
    if _is_frame_of("polars", data):
        return polars_table(data, rough_names)
    return pa.table(data) if hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2 else None


def _is_frame_of(library: str, data: Any) -> bool:
    module = sys.modules.get(library)  # which is never imported here
    return module is not None and isinstance(data, module.DataFrame)


def only_columns(data: pa.Table | pa.RecordBatch, names: Collection[str]) -> pa.Table | pa.RecordBatch:
    """If none is wanted the first stays, since Arrow may lose count of rows that have no column."""
    return data.select(list(names)) if names else data.select([0])


def as_matrix(data: Any, width: int) -> np.ndarray:
    """The data as a 2-D array of so many columns, without a copy where possible."""
    if hasattr(type(data), "columns"):  # by position, columns in another order would give wrong scores
        raise DataError(f"a {type(data).__name__} cannot be bound by name; give a pandas, Arrow, Polars or Dask frame")
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    matrix = np.array(data, object) if isinstance(data, list) else np.asarray(data)
    if matrix.ndim != 2 or matrix.shape[1] != width:
        raise DataError(f"the model takes a dense array of shape (rows, {width}), not {matrix.shape}")
    return matrix


def batches_of(data: pa.Table | Rows, most_rows: int, threads: int) -> list[Rows]:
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


def values_within(column: Column, stored: pa.Array) -> pa.Array | np.ndarray:
    """The data for one of a model's columns, given the stored column that it is, or is a field or an element of."""
    if column.element is None:
        return field_values(stored, column.path)
    floats, place_of = ListReader([column]).read(stored)
    return element_values(column, floats[:, place_of[column.element.position]], stored.type)


def element_values(column: Column, floats: np.ndarray, stored_type: pa.DataType) -> pa.Array | np.ndarray:
    """The data for an element of lists, given its floats. A category gets back the type that it was stored in."""
    if not column.is_category:
        return floats
    kind = value_type(column, stored_type)
    values = from_numpy(floats)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return values
    if pa.types.is_null(kind):
        return pa.nulls(len(values))
    if (np.abs(floats) > LARGEST_EXACT).any():
        raise DataError(f"'{column.label}' holds a category beyond {LARGEST_EXACT:,}, which needs a column of its own")
    return pc.if_else(from_numpy(np.isnan(floats)), pa.nulls(len(values), values.type), values).cast(kind)


def column_to_read(column: Column, data: Rows) -> Stored:
    """As `stored_column`, for a `ColumnReader`, which need not have numbers or a dictionary put in Arrow."""
    if isinstance(data, BlockRows) and not (column.path or column.element):
        held = data.as_held(column.name)
        is_category_in_numpy = column.is_category and isinstance(held, np.ndarray)
        is_number_in_dictionary = not column.is_category and isinstance(held, Encoded)
        if not (is_category_in_numpy or is_number_in_dictionary):
            return held
    return stored_column(column, data)


def stored_column(column: Column, data: pa.Table | Rows) -> pa.Array | np.ndarray:
    """The data for one of a model's columns. In a bare array, a column's name is its position."""
    if not isinstance(data, np.ndarray):
        return values_within(column, whole(data.column(column.name)))
    values = data[:, int(column.name)]
    if column.is_category:
        array = as_arrow(column.name, values)
        if fault := type_fault(column, array.type):
            raise DataError(f"column {column.name} of the array {fault}")
        return array
    try:
        return values if values.dtype.kind in "biuf" else values.astype(object).astype(np.float64)
    except (TypeError, ValueError):
        raise DataError(f"column {column.name} is not numbers; give an array of numbers, or a frame") from None
