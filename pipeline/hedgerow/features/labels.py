"""Picks a pandas frame's columns by their labels, which may be of any type, and have several levels."""

from collections.abc import Collection, Iterable
from typing import Any


def roughly(name: object) -> str:
    """A spelling that a column's name shares with any name that a trainer may have stored it under."""
    return str(name).lower().replace(" ", "_")


def rough_spellings(names: Iterable[str]) -> frozenset[str]:
    """How `roughly` spells each column that a name could need. For `a.b`, that may be the column of structs `a`."""
    spellings = set()
    for name in map(roughly, names):
        spellings.add(name)
        while "." in name:
            name, _, _ = name.rpartition(".")
            spellings.add(name)
    return frozenset(spellings)


def column_name(label: object, rough_names: Collection[str] | None) -> str | None:
    """The name under which a pandas column is wanted, if it is. XGBoost joins a label's levels with spaces."""
    spellings = [str(label)]
    if isinstance(label, tuple):
        joined = " ".join(map(str, label))
        spellings = [joined.strip(), joined, *spellings]
    return next((name for name in spellings if rough_names is None or roughly(name) in rough_names), None)


def wanted_columns(
    labels: Iterable[object], level_labels: Iterable[object], rough_names: Collection[str] | None
) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
    """The name and position of each wanted column, and then of each wanted level of the index.

    A named level counts as a column, unless a column has its name.
    """
    names = [column_name(label, rough_names) for label in labels]
    columns = [(name, position) for position, name in enumerate(names) if name is not None]
    levels = []
    for level, label in enumerate(level_labels):
        name = None if label is None else column_name(label, rough_names)
        if name is not None and name not in names:
            levels.append((name, level))
    return columns, levels


def wanted_labels(frame: Any, names: Iterable[str]) -> list[object]:
    """The labels of a pandas or Dask frame's columns that could be meant by these names."""
    rough_names = set(map(roughly, names))
    return [label for label in frame.columns.tolist() if column_name(label, rough_names) is not None]


def pandas_dtypes(frame: Any, names: Iterable[str]) -> dict[str, Any]:
    """The dtype of each column or index level that could be meant by these names."""
    columns, levels = wanted_columns(frame.columns.tolist(), frame.index.names, set(map(roughly, names)))
    column_dtypes = frame.dtypes.tolist()
    dtypes = {name: column_dtypes[position] for name, position in columns}
    return dtypes | {name: frame.index.get_level_values(level).dtype for name, level in levels}
