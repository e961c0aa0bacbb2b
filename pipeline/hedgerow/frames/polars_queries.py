"""Looks into a Polars LazyFrame without running its query."""

import sys
from collections.abc import Collection
from typing import Any


def is_lazy_polars(frame: Any) -> bool:
    """Says whether it is a Polars LazyFrame."""
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(frame, polars.LazyFrame)


def no_rows_of(lazy_frame: Any) -> Any:
    """An empty Polars DataFrame with a LazyFrame's columns. The query is not run."""
    return lazy_frame.collect_schema().to_frame()


def selectors(lazy_frame: Any, names: Collection[str]) -> list[Any]:
    """The expressions that select these columns of a LazyFrame, or with none its first, by which to count its rows."""
    import polars

    positions = [position for position, name in enumerate(lazy_frame.collect_schema()) if name in names]
    return [polars.nth(position) for position in positions or [0]]  # Polars would take some names for patterns
