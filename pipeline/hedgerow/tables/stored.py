"""Lists a table's files and reads their footers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hedgerow.errors import DataError, Problems
from hedgerow.tables.columns import TableColumns
from hedgerow.tables.footers import Footer, read_footers
from hedgerow.tables.listing import InputFile, Source, list_files
from hedgerow.tables.urls import Location


@dataclass(frozen=True)
class StoredTable:
    """A table in Parquet: where it was looked for, the files that were found, and what their footers say."""

    sources: list[Source]
    files: list[InputFile]
    footers: list[Footer]  # of the files that could be read
    columns: TableColumns

    @property
    def rows(self) -> int:
        return sum(footer.rows for footer in self.footers)

    @property
    def snapshots(self) -> dict[str, str]:
        """The version that is read of each Delta or Iceberg table, by its root."""
        return {str(file.snapshot.root): file.snapshot.version for file in self.files if file.snapshot}

    @property
    def skipped(self) -> list[str]:
        return sorted(str(file.path) for file in set(self.files) - {footer.file for footer in self.footers})


def open_table(
    paths: Sequence[Location],
    key: str | None,
    types: Mapping[str, str],
    problems: Problems,
    skip_damaged: bool = False,
    may_be_empty: bool = False,
) -> StoredTable:
    """List the files and read their footers, noting the range of the `key` column in each row group."""
    sources = [Source.of(path) for path in paths]
    files = list_files(sources, problems)
    footers = read_footers(files, key, types, skip_damaged, problems)
    table = StoredTable(sources, files, footers, TableColumns.of_files(footers, types))
    if files and not table.rows and not may_be_empty and (skip_damaged or not table.skipped):
        problems.add(DataError(f"the input {sources[0]} has no rows"))
    return table
