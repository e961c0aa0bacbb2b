"""Gives NumPy, pandas, Arrow and Polars data one face: named columns, in slices of rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.features.columns import type_fault
from hedgerow.forests.forest import Column

SLICE_ROWS = 1 << 17
FEWEST_CHUNK_ROWS = 4096  # smaller chunks are cheaper to copy together than to score apart

Slice = tuple[Mapping[str, pa.Array | np.ndarray], int]


def is_frame(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") or isinstance(data, pa.RecordBatch)


def as_table(frame: Any, wanted: Sequence[str]) -> pa.Table:
    """A table with at least the wanted columns that the frame has, and those spelled nearly like them."""
    names = set(map(_roughly, wanted))
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas would also convert the columns that nobody wants
        own = [(str(name), at) for at, name in enumerate(frame.columns) if _roughly(str(name)) in names]
        arrays = [_from_pandas(name, frame.iloc[:, at]) for name, at in own]
        table = pa.table(arrays, [name for name, _ in own]) if own else pa.table({"": pa.nulls(len(frame))})
    else:
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    for name, count in Counter(table.column_names).items():
        if count > 1 and _roughly(name) in names:
            raise DataError(f"column '{name}' appears twice")
    return table


def _roughly(name: str) -> str:
    return name.lower().replace(" ", "_")


def _from_pandas(name: str, series: Any) -> pa.Array | pa.ChunkedArray:
    try:
        is_float = isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"
        return pa.array(series, from_pandas=not is_float)  # NaN may stay NaN, which saves a copy
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise DataError(f"column '{name}' does not hold one kind of value: {error}") from None


def table_slices(table: pa.Table) -> Iterator[Slice]:
    names = table.column_names
    for first in range(0, len(table), SLICE_ROWS):
        part = table.slice(first, SLICE_ROWS)
        batches = part.to_batches()
        if len(batches) > 2 + len(part) // FEWEST_CHUNK_ROWS:
            batches = part.combine_chunks().to_batches()
        yield from ((dict(zip(names, batch.columns, strict=True)), len(batch)) for batch in batches if len(batch))


def matrix_slices(data: Any, width: int, columns: Sequence[Column]) -> Iterator[Slice]:
    """The columns are named by their position."""
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    matrix = data if type(data) is np.ndarray else np.array(data, object if isinstance(data, list) else None)
    if matrix.ndim != 2 or matrix.shape[1] != width:
        raise DataError(f"the model takes a dense array of shape (rows, {width}), not {matrix.shape}")
    for first in range(0, len(matrix), SLICE_ROWS):
        part = matrix[first : first + SLICE_ROWS]
        yield {column.name: _matrix_column(column, part[:, int(column.name)]) for column in columns}, len(part)


def _matrix_column(column: Column, values: np.ndarray) -> pa.Array | np.ndarray:
    if column.hashed or column.categories is not None:
        array = _from_pandas(column.name, values)
        if fault := type_fault(column, array.type):
            raise DataError(f"column {column.name} of the array {fault}")
        return array
    try:
        return values if values.dtype.kind in "biuf" else values.astype(object).astype(np.float64)
    except (TypeError, ValueError):
        raise DataError(f"column {column.name} is not numbers; give an array of numbers, or a frame") from None
