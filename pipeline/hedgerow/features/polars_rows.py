"""Reads a short, wide Polars frame. Its floats are quicker to copy than to hand to Arrow a column at a time."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.features.block_rows import BlockRows

MOST_ROWS = 4096  # copying so many floats takes about as long as exporting their column
FEWEST_FLOATS_FOR_EACH_OTHER = 8  # any other column costs more as a block of its own than in a record batch
RECENT_LAYOUTS = 16

_FLOATS = {"Float32": pa.float32(), "Float64": pa.float64()}  # by the names of Polars's types


def polars_rows(frame: Any) -> BlockRows | None:
    """None if the frame is better read through Arrow. A null float becomes NaN."""
    if len(frame) > MOST_ROWS:
        return None
    layout = _layout(tuple(frame.columns), tuple(map(type, frame.dtypes)))
    float_count = frame.width - len(layout.others)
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
def _layout(names: tuple[str, ...], types: tuple[type, ...]) -> _Layout:
    floats: dict[pa.DataType, list[str]] = {}
    others = []
    for name, kind in zip(names, types, strict=True):
        if kind.__name__ in _FLOATS:
            floats.setdefault(_FLOATS[kind.__name__], []).append(name)
        else:
            others.append(name)
    sizes = [*map(len, floats.values()), *[1] * len(others)]
    block_of = np.repeat(np.arange(len(sizes)), sizes)
    place_of = np.array([place for size in sizes for place in range(size)])
    return _Layout(floats, others, block_of, place_of)


@lru_cache(RECENT_LAYOUTS)
def _schema(layout: _Layout, other_types: tuple[pa.DataType, ...]) -> pa.Schema:
    floats = [(name, kind) for kind, names in layout.floats.items() for name in names]
    return pa.schema([*floats, *zip(layout.others, other_types, strict=True)])
