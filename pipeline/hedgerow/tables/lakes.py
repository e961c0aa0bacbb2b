"""Finds the live files that a path into a Delta or Iceberg table means."""

import glob
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from hedgerow.errors import DataError
from hedgerow.tables.hive import HIVE_NULL, hive_keys, with_plus_as_space
from hedgerow.tables.live_files import DELTA, ICEBERG, Table
from hedgerow.tables.snapshots import LiveFile, Snapshot

EXTRAS = {DELTA.kind: "delta", ICEBERG.kind: "iceberg"}


def files_within(table: Table, names: Sequence[str], globs: Sequence[str]) -> tuple[Snapshot, list[LiveFile]]:
    """The files of one snapshot. The `names`, and then the `globs`, lead from the table's root down to the input."""
    try:
        snapshot, files, names = _read_log(table, names)
        if not all("=" in name for name in (*names, *globs)):
            raise ValueError("its log decides which files are live; name the table, or a key=value folder in it")
        if table.kind == ICEBERG.kind:
            names = with_plus_as_space(names)
            globs = with_plus_as_space(globs)
        patterns = {key: value and glob.escape(value) for key, value in hive_keys(tuple(names)).items()}
        patterns |= hive_keys(tuple(globs))
        files = [file for file in files if _is_within(file, patterns)]
        for file in files:
            if file.fault:
                raise ValueError(f"{file.path} is live, but {file.fault}")
    except ModuleNotFoundError as error:
        needed = f"{error.name}, which hedgerow's `{EXTRAS[table.kind]}` extra installs"
        raise DataError(f"an input reads from {table}, which needs {needed}") from None
    except ValueError as error:
        raise DataError(f"an input reads from {table}, which cannot be used: {error}") from None
    return snapshot, files


def _read_log(table: Table, names: Sequence[str]) -> tuple[Snapshot, list[LiveFile], Sequence[str]]:
    """Also gives the names that are left to choose partitions. The libraries are optional, and slow to import."""
    if table.kind == DELTA.kind:
        from hedgerow.tables import delta

        return *delta.read_log(table.root), names
    from hedgerow.tables import iceberg

    match names:
        case ["metadata", name] if iceberg.METADATA_NAME.fullmatch(name):
            return *iceberg.read_log(table.root, name), []
        case ["data", *partitions]:
            return *iceberg.read_log(table.root), partitions
    return *iceberg.read_log(table.root), names


def _is_within(file: LiveFile, patterns: Mapping[str, str | None]) -> bool:
    """A folder stands for the partitions with its value, wherever their files lie."""
    for key, pattern in patterns.items():
        if key not in file.folders:
            raise ValueError(f"{file.path} is not partitioned by {key}; name the whole table, and use `filter`")
        value = file.folders[key]
        matches = value is None if pattern is None else fnmatchcase(HIVE_NULL if value is None else value, pattern)
        if not matches:
            return False
    return True
