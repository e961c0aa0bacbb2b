"""Finds the live files that a path into a Delta or Iceberg table means."""

import glob
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from hedgerow.errors import DataError
from hedgerow.tables.hive import HIVE_NULL, hive_keys, with_plus_as_space
from hedgerow.tables.live_files import DELTA, ICEBERG, Table
from hedgerow.tables.snapshots import LiveFile, Snapshot

EXTRAS = {DELTA.kind: "delta", ICEBERG.kind: "iceberg"}


class Lakes:
    """Reads each table's log once, so that several folders of one table come from one snapshot."""

    def __init__(self) -> None:
        self._logs: dict[tuple[Table, str | None], tuple[Snapshot, list[LiveFile]]] = {}

    def files_within(self, table: Table, names: Sequence[str], globs: Sequence[str]) -> tuple[Snapshot, list[LiveFile]]:
        """The `names`, and then the `globs`, lead from the table's root down to the input."""
        metadata_name = None
        if table.kind == ICEBERG.kind:
            if len(names) == 2 and names[0] == ICEBERG.folder and not globs:
                metadata_name = names[1]
                names = []
            names = with_plus_as_space(names[1:] if names and names[0] == "data" else names)
            globs = with_plus_as_space(globs)
        try:
            if not all("=" in name for name in (*names, *globs)):
                raise ValueError("its log decides which files are live; name the table, or a key=value folder in it")
            if (table, metadata_name) not in self._logs:
                self._logs[table, metadata_name] = _read_log(table, metadata_name)
            snapshot, files = self._logs[table, metadata_name]
            return snapshot, _chosen(files, names, globs)
        except ModuleNotFoundError as error:
            needed = f"{error.name}, which hedgerow's `{EXTRAS[table.kind]}` extra installs"
            raise DataError(f"an input reads from {table}, which needs {needed}") from None
        except ValueError as error:
            raise DataError(f"an input reads from {table}, which cannot be used: {error}") from None


def _read_log(table: Table, metadata_name: str | None) -> tuple[Snapshot, list[LiveFile]]:
    """The libraries are optional, and slow to import."""
    if table.kind == DELTA.kind:
        from hedgerow.tables import delta

        return delta.read_log(table.root)
    from hedgerow.tables import iceberg

    return iceberg.read_log(table.root, metadata_name)


def _chosen(files: Sequence[LiveFile], names: Sequence[str], globs: Sequence[str]) -> list[LiveFile]:
    patterns = {key: value and glob.escape(value) for key, value in hive_keys(tuple(names)).items()}
    patterns |= hive_keys(tuple(globs))
    chosen = [file for file in files if _is_within(file, patterns)]
    for file in chosen:
        if file.fault:
            raise ValueError(f"{file.path} is live, but {file.fault}")
    return chosen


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
