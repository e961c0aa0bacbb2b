"""Reads a pandas frame without a Python object for each column, which would cost far more than scoring a few rows.

pandas keeps columns of one dtype together, as the rows of a 2-D array that it calls a *block*. Its public methods give
columns one at a time, or copy them all to one dtype, so this file asks the frame's block manager instead.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.features.block_rows import BlockRows, Encoded
from hedgerow.features.labels import wanted_columns
from hedgerow.values.arrays import whole

RECENT_LAYOUTS = 16


def pandas_rows(frame: Any, rough_names: frozenset[str] | None) -> BlockRows:
    """Takes the columns that are `roughly` among any names given. A named level of the index is a column too."""
    stored = [block.values for block in frame._mgr.blocks]
    layout = _layout(
        labels=tuple(frame.columns.tolist()),
        label_dtype=frame.columns.dtype,
        level_labels=tuple(frame.index.names),
        block_numbers=frame._mgr.blknos.tobytes(),
        block_places=frame._mgr.blklocs.tobytes(),
        block_dtypes=tuple(map(_plain_dtype, stored)),
        rough_names=rough_names,
    )
    others = [_as_block(name, frame._get_column_array(position)) for name, position in layout.other_columns]
    others += [as_arrow(name, frame.index.get_level_values(level)) for name, level in layout.levels]
    schema = _schema(layout, tuple([column.type for column in others]))
    blocks = [stored[number] for number in layout.number_blocks] + others
    return BlockRows(schema, len(frame), blocks, layout.block_of, layout.place_of)


def as_arrow(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    """Converts a NumPy or pandas array, or an index. `name` is its column's, for an error."""
    try:
        if isinstance(values.dtype, np.dtype) and values.dtype.kind == "f":
            return pa.array(np.asarray(values))  # NaN stays NaN, which saves a pass
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise DataError(f"column '{name}' does not hold one kind of value: {error}") from None


def _as_block(name: str, values: Any) -> pa.Array | pa.ChunkedArray | Encoded:
    """Converts a column that is not plain numbers. A categorical one stays in its parts, as it will be read."""
    if type(values).__name__ != "Categorical":
        return as_arrow(name, values)
    codes = values.codes
    dtype = values.dtype
    dictionary = whole(as_arrow(name, dtype.categories._values))
    is_null = codes < 0
    kind = _dictionary_type(codes.dtype, dictionary.type, bool(dtype.ordered))
    return Encoded(kind, dictionary, codes, is_null if np.count_nonzero(is_null) else None)


@lru_cache
def _dictionary_type(code_dtype: np.dtype, entry_type: pa.DataType, is_ordered: bool) -> pa.DataType:
    """Arrow hashes and compares a type far more quickly once it has met that very object."""
    return pa.dictionary(pa.from_numpy_dtype(code_dtype), entry_type, is_ordered)


def _plain_dtype(block: Any) -> np.dtype | None:
    """The dtype of a block of NumPy numbers or booleans that Arrow could hold as they are, and None for any other."""
    if isinstance(block, np.ndarray) and block.dtype.kind in "biuf" and block.dtype.isnative and block.itemsize <= 8:
        return block.dtype
    return None


@dataclass(frozen=True, eq=False)
class _Layout:
    """Where the wanted columns are, in any frame that has the same labels and blocks."""

    names: list[str]
    number_blocks: list[int]  # those of the frame's blocks that hold wanted plain numbers
    number_types: list[pa.DataType]  # of each of those
    other_columns: list[tuple[str, int]]  # the name and position of each column that must be converted
    levels: list[tuple[str, int]]  # the name and number of each wanted level of the index
    block_of: np.ndarray  # as in `BlockRows`, whose blocks are the three kinds above, in that order
    place_of: np.ndarray


@lru_cache(RECENT_LAYOUTS)
def _layout(
    labels: tuple[object, ...],
    label_dtype: object,  # only so that the cache tells the label 1 from 1.0
    level_labels: tuple[object, ...],
    block_numbers: bytes,
    block_places: bytes,
    block_dtypes: tuple[np.dtype | None, ...],
    rough_names: Collection[str] | None,
) -> _Layout:
    columns, levels = wanted_columns(labels, level_labels, rough_names)
    positions = [position for _, position in columns]
    stored_blocks = np.frombuffer(block_numbers, np.intp)[positions]
    is_number = np.array([block_dtypes[number] is not None for number in stored_blocks], bool)
    number_blocks, block_of_numbers = np.unique(stored_blocks[is_number], return_inverse=True)

    numbers = np.flatnonzero(is_number)
    block_of = np.full(len(columns) + len(levels), -1)
    block_of[numbers] = block_of_numbers
    others = np.flatnonzero(block_of < 0)
    block_of[others] = len(number_blocks) + np.arange(len(others))
    place_of = np.zeros_like(block_of)
    place_of[numbers] = np.frombuffer(block_places, np.intp)[positions][numbers]
    return _Layout(
        names=[name for name, _ in columns + levels],
        number_blocks=number_blocks.tolist(),
        number_types=[pa.from_numpy_dtype(block_dtypes[number]) for number in number_blocks],
        other_columns=[columns[number] for number in np.flatnonzero(~is_number)],
        levels=levels,
        block_of=block_of,
        place_of=place_of,
    )


@lru_cache(RECENT_LAYOUTS)
def _schema(layout: _Layout, other_types: tuple[pa.DataType, ...]) -> pa.Schema:
    """It is apart from the layout, since the type of a column of objects depends on its values."""
    block_types = [*layout.number_types, *other_types]
    return pa.schema([(name, block_types[block]) for name, block in zip(layout.names, layout.block_of, strict=True)])
