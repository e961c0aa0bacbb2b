"""What is wanted of a table that is joined to the candidates: its key, and some of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.tables.footers import Footer
from hedgerow.tables.keys import as_key, in_common_type


class JoinKey(NamedTuple):
    """The columns by which rows match, as parallel tuples with an entry for each part of the key."""

    ours: tuple[str, ...]  # the candidates' names, which may be those of an earlier table's columns
    theirs: tuple[str, ...]  # the table's
    types: tuple[pa.DataType, ...]  # each holds the values of both

    def __str__(self) -> str:
        return ", ".join(self.ours)

    def of(self, columns: Sequence[pa.Array]) -> list[pa.Array]:
        """The candidates' key columns in the key's types. A row with a null in any part matches nothing."""
        parts = zip(self.ours, columns, self.types, strict=True)
        return [as_key(name, column, kind, may_be_null=True) for name, column, kind in parts]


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
