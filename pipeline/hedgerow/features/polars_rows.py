"""Reads Polars frames. A short, wide one's floats are quicker to copy than to hand to Arrow a column at a time."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.features.block_rows import BlockRows
from hedgerow.features.labels import column_name

MOST_ROWS = 4096  # copying so many floats takes about as long as exporting their column
FEWEST_FLOATS_FOR_EACH_OTHER = 8  # any other column costs more as a block of its own than in a record batch
RECENT_LAYOUTS = 16

_FLOATS = {"Float32": pa.float32(), "Float64": pa.float64()}  # by the names of Polars's types
_SHARED_WITH_ARROW = {*_FLOATS, "Int32", "Int64", "Boolean", "String"}


def polars_table(frame: Any, rough_names: frozenset[str] | None) -> pa.Table:
    """The frame in Arrow, without the unwanted columns that would be costly to convert."""
    left_out = _left_out(tuple(frame.columns), tuple(map(type, frame.dtypes)), rough_names)
    if 0 < len(left_out) < frame.width:  # selecting no columns would lose the number of rows
        frame = frame[[name for name in frame.columns if name not in left_out]]
    return pa.table(frame)


@lru_cache(RECENT_LAYOUTS)
def _left_out(names: tuple[str, ...], types: tuple[type, ...], rough_names: frozenset[str] | None) -> frozenset[str]:
    """The unwanted columns, some of which are slow or impossible to convert.

    Those that cost nothing stay, so that an error can suggest one for a mistyped name.
    """
    costly = [name for name, kind in zip(names, types, strict=True) if kind.__name__ not in _SHARED_WITH_ARROW]
    return frozenset(name for name in costly if column_name(name, rough_names) is None)


def polars_rows(frame: Any, rough_names: frozenset[str] | None) -> BlockRows | None:
    """None if the frame is better read through Arrow. A null float becomes NaN."""
    if len(frame) > MOST_ROWS:
        return None
    layout = _layout(tuple(frame.columns), tuple(map(type, frame.dtypes)), rough_names)
    float_count = sum(map(len, layout.floats.values()))
    if float_count < FEWEST_FLOATS_FOR_EACH_OTHER * (1 + len(layout.others)):
        return None
    floats = [frame[names].to_numpy().T for names in layout.floats.values()]
    others = [pa.chunked_array(frame[name]) for name in layout.others]
    schema = _schema(layout, tuple([column.type for column in others]))
    return BlockRows(schema, len(frame), floats + others, layout.block_of, layout.place_of)


@dataclass(frozen=True, eq=False)
class _Layout:
    """The columns' names, by block: one for each type of float, and then one for each other column."""

    floats: dict[pa.DataType, list[str]]
    others: list[str]
    block_of: np.ndarray  # as in `BlockRows`, for the columns in that order
    place_of: np.ndarray


@lru_cache(RECENT_LAYOUTS)
def _layout(names: tuple[str, ...], types: tuple[type, ...], rough_names: frozenset[str] | None) -> _Layout:
    left_out = _left_out(names, types, rough_names)
    floats: dict[pa.DataType, list[str]] = {}
    others = []
    for name, kind in zip(names, types, strict=True):
        if kind.__name__ in _FLOATS:
            floats.setdefault(_FLOATS[kind.__name__], []).append(name)
        elif name not in left_out:
            others.append(name)
    sizes = [*map(len, floats.values()), *[1] * len(others)]
    block_of = np.repeat(np.arange(len(sizes)), sizes)
    place_of = np.array([place for size in sizes for place in range(size)])
    return _Layout(floats, others, block_of, place_of)


@lru_cache(RECENT_LAYOUTS)
def _schema(layout: _Layout, other_types: tuple[pa.DataType, ...]) -> pa.Schema:
    floats = [(name, kind) for kind, names in layout.floats.items() for name in names]
    return pa.schema([*floats, *zip(layout.others, other_types, strict=True)])
