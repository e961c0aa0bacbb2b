"""One version of a Delta or Iceberg table: its live files, and how its columns are found in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.tables.urls import Location

FIELD_ID = b"PARQUET:field_id"
FAULT = b"hedgerow:fault"  # in a field's metadata: why a job that needs the column is refused


class SnapshotColumn(NamedTuple):
    """A column of the table. Files keep the name that they were written with, so it is found by any id it has."""

    name: str
    field_id: int | None
    stored_names: Sequence[str]  # in a file that has no ids
    fault: str = ""  # why it cannot be read, if it cannot

    def as_field(self, kind: pa.DataType) -> pa.Field:
        return pa.field(self.name, kind, metadata={FAULT: self.fault} if self.fault else None)


@dataclass(frozen=True, eq=False)
class Snapshot:
    root: Location
    version: str  # such as "Delta version 12"
    columns: Sequence[SnapshotColumn]
    ignores_case: bool = False  # of the names in its files

    def stored_names(self, stored: pa.Schema) -> dict[str, str]:
        """For each of the table's columns that a file of this schema holds, its name there."""
        by_id = {int(field.metadata[FIELD_ID]): field.name for field in stored if FIELD_ID in (field.metadata or {})}
        spelling = str.lower if self.ignores_case else str
        by_name = {spelling(name): name for name in stored.names}
        names = {}
        for column in self.columns:
            if by_id and column.field_id is not None:
                name = by_id.get(column.field_id)
            else:
                name = next((by_name[name] for name in map(spelling, column.stored_names) if name in by_name), None)
            if name is not None:
                names[column.name] = name
        if not names:
            raise DataError(f"it has none of the columns of {self.root}, by their ids or their recorded names")
        return names

    def schema_of(self, stored: pa.Schema, constants: Mapping[str, pa.Scalar]) -> pa.Schema:
        """The table's columns as one file gives them. Any that was added after it was written is null."""
        types = {name: value.type for name, value in constants.items()}
        types |= {name: stored.field(stored_name).type for name, stored_name in self.stored_names(stored).items()}
        return pa.schema([column.as_field(types.get(column.name, pa.null())) for column in self.columns])


class LiveFile(NamedTuple):
    """A data file that a snapshot lists."""

    path: Location
    folders: Mapping[str, str | None]  # its partition, as the text of `key=value` folders, wherever it really lies
    constants: Mapping[str, pa.Scalar]  # the columns whose one value is in the log
    fault: str = ""  # why its live rows cannot be read, if they cannot


RENAMED_FIELDS = "the fields within it are renamed in its files; copy those that are needed to columns of their own"
