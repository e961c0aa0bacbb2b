"""Checks that every reader makes on a model's file."""

from collections.abc import Collection, Iterable
from typing import Any

MOST_COLUMNS, MOST_OUTPUTS = 1 << 21, 1 << 16


def checked_count(count: Any, what: str, most: int) -> int:
    """For a count that no data backs, and that would otherwise be allocated as claimed."""
    if not 1 <= int(count) <= most:
        raise ValueError(f"it claims {count} {what}; the limit is {most:,}")
    return int(count)


def refuse_unknown(what: str, found: Iterable[Any], known: Collection[Any]) -> None:
    """Whatever a newer trainer adds to its format may change the scores, so no reader passes over it."""
    for name in found:
        if name not in known:
            raise ValueError(f"it has the {what} {name!r}, which is not supported; a newer trainer may have added it")
