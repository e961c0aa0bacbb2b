"""Reads the names of `key=value` folders."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from hedgerow.tables.urls import normalized

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@lru_cache(maxsize=1024)
def hive_keys(folders: tuple[str, ...]) -> Mapping[str, str | None]:
    """The keys and values of those of a path's folders that are named so."""
    keys = {}
    for folder in normalized(Path(*folders)).parts if ".." in folders else folders:
        if "=" in folder:
            key, value = folder.split("=", 1)
            keys[unquote(key)] = None if value == HIVE_NULL else unquote(value)
    return keys


def with_plus_as_space(folders: Sequence[str]) -> tuple[str, ...]:
    """Iceberg writes a space in a folder's name as a plus. This respells it as other writers do."""
    return tuple(folder.replace("+", "%20") for folder in folders)
