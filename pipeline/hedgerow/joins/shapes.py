"""What is wanted of a table that is joined to the candidates: its key, and some of its columns."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.tables.footers import Footer
from hedgerow.tables.keys import as_key, in_common_type
from hedgerow.values.indexed import Indexed


class JoinKey(NamedTuple):
    """The columns by which rows match, as parallel tuples with an entry for each part of the key."""

    ours: tuple[str, ...]  # the candidates' names, which may be those of an earlier table's columns
    theirs: tuple[str, ...]  # the table's
    types: tuple[pa.DataType, ...]  # each holds the values of both

    def __str__(self) -> str:
        return ", ".join(self.ours)

    def of(self, columns: Sequence[pa.Array | Indexed]) -> list[pa.Array | Indexed]:
        """The candidates' key columns in the key's types. A row with a null in any part matches nothing."""
        return [_as_part(*part) for part in zip(self.ours, columns, self.types, strict=True)]

    def only(self, names: Collection[str]) -> "JoinKey":
        """The parts that have these names of ours, in the key's order."""
        chosen = [position for position, name in enumerate(self.ours) if name in names]
        return JoinKey(
            ours=tuple(self.ours[position] for position in chosen),
            theirs=tuple(self.theirs[position] for position in chosen),
            types=tuple(self.types[position] for position in chosen),
        )


def _as_part(name: str, column: pa.Array | Indexed, kind: pa.DataType) -> pa.Array | Indexed:
    """A column stays indexed if that leaves fewer values to look up."""
    if not isinstance(column, Indexed):
        return as_key(name, column, kind, may_be_null=True)
    if len(column.values) < len(column.rows):
        with suppress(DataError):  # the value that does not fit may be no candidate's
            return Indexed(as_key(name, column.values, kind, may_be_null=True), column.rows)
    return as_key(name, column.copied(), kind, may_be_null=True)


@dataclass(frozen=True)
class TableShape:
    name: str  # for messages: its path, or its place among a `Ranker`'s tables
    key: JoinKey
    columns: Mapping[str, pa.DataType]  # by the names that the job knows them by, which start with the prefix
    prefix: str = ""
    is_unique: bool = True  # as a lookup: no key may repeat or be null

    @property
    def stored_columns(self) -> list[str]:
        """The columns to read, by the table's own names."""
        return list(dict.fromkeys([*self.key.theirs, *(name.removeprefix(self.prefix) for name in self.columns)]))

    def rows_of(self, stored: pa.RecordBatch) -> pa.Table:
        """The key's parts under our names, then the wanted columns, each in the one type that all batches share."""
        columns = {}
        try:
            for ours, theirs, kind in zip(*self.key, strict=True):
                columns[ours] = as_key(theirs, stored[theirs], kind, may_be_null=not self.is_unique)
            for name, kind in self.columns.items():
                columns[name] = in_common_type(name, stored[name.removeprefix(self.prefix)], kind)
        except DataError as error:
            raise DataError(f"the {'lookup' if self.is_unique else 'table'} {self.name}: {error}") from None
        return pa.table(columns or {"": pa.nulls(len(stored))})

    def no_rows(self) -> pa.Table:
        return self.rows_of(pa.record_batch({name: pa.nulls(0) for name in self.stored_columns}))


class TableFiles(NamedTuple):
    """A joined table in Parquet."""

    footers: Sequence[Footer]
    types: Mapping[str, str]  # as the job declares them, by the table's own names

    @property
    def rows(self) -> int:
        return sum(row_group.rows for footer in self.footers for row_group in footer.row_groups)
