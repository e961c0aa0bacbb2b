"""Checks that every reader makes on a model's file."""

from collections.abc import Collection, Iterable
from typing import Any

MOST_COLUMNS = 1 << 21
MOST_OUTPUTS = 1 << 16


def checked_count(count: Any, what: str, most: int) -> int:
    """Returns a count that the file claims, or raises `ValueError` unless it is from 1 to `most`.

    Use it for a count that no data backs, and that would otherwise be allocated as claimed.
    """
    if not 1 <= int(count) <= most:
        raise ValueError(f"it claims {count} {what}; the limit is {most:,}")
    return int(count)


def refuse_unknown(what: str, found: Iterable[Any], known: Collection[Any]) -> None:
    """Raises `ValueError` if anything in `found` is not in `known`. The message calls it a `what`.

    Whatever a newer trainer adds to its format may change the scores, so no reader passes over it.
    """
    for name in found:
        if name not in known:
            raise ValueError(f"it has the {what} {name!r}, which is not supported; a newer trainer may have added it")
