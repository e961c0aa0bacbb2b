"""The columns of the candidates, of the tables that are joined to them, and those derived from any, taken together."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from hedgerow.errors import ConfigError, DataError, Problems, suggestion
from hedgerow.joins.shapes import JoinKey, TableShape
from hedgerow.joins.tables import JoinedTable
from hedgerow.tables.columns import FindFault, TableColumns, common_type, order_fault


class _Home(NamedTuple):
    """A table in which a column may be found."""

    name: str
    columns: TableColumns


class JoinedColumns:
    """Finds the one table that has each required column, and so learns which of each table's columns to read."""

    def __init__(self, candidates: TableColumns, tables: Sequence[JoinedTable]) -> None:
        """`tables` are any catalogue and then the lookups, in the order in which they are joined."""
        self._tables = tables
        self._homes = [_Home("the candidates", candidates)]
        self._homes += [_Home(table.name, table.supplied_columns()) for table in tables]
        self._home_of: dict[str, _Home] = {}
        self.declared = {name for home in self._homes for name in home.columns.declared}
        self.types: dict[str, pa.DataType] = {}
        for home in reversed(self._homes):
            self.types |= home.columns.types
        # Otherwise some table could not be read, and a column that seems to be missing may be there.
        self.are_known = all(home.columns.places for home in self._homes)

    def add_derived(self, name: str, kind: pa.DataType, counts_time: bool) -> None:
        """`counts_time` says that it is picked from times whose unit is declared."""
        if counts_time:
            self.declared.add(name)
        columns = TableColumns([(pa.schema([(name, kind)]), ["derive"])], self.declared)
        self._homes.append(_Home("derive", columns))
        self.types[name] = kind

    def require(self, name: str, purpose: str, fault_of: FindFault, problems: Problems, filled: bool = False) -> None:
        """As `TableColumns.require`, and also note a column that more than one table has."""
        self._require_among(self._homes, name, purpose, fault_of, problems, filled)

    def _require_among(
        self, homes: Sequence[_Home], name: str, purpose: str, fault_of: FindFault, problems: Problems, filled: bool
    ) -> None:
        having = [home for home in homes if name in home.columns.types]
        if len(having) > 1:
            tables = " and in ".join(home.name for home in having)
            remedy = "keep it in just one, or give a table a `prefix`"
            problems.add(ConfigError(f"column '{name}' ({purpose}) is in {tables}; {remedy}"))
        home = self._home_of[name] = having[0] if having else homes[0]
        if having or len(homes) == 1:
            home.columns.require(name, purpose, fault_of, problems, filled)
        else:
            hint = suggestion(name, [known for home in homes for known in home.columns.types])
            tables = ", ".join(dict.fromkeys(home.name for home in homes))
            problems.add(DataError(f"column '{name}' ({purpose}) is missing{hint}; it is in none of {tables}"))

    def common_type(self, name: str, is_key: bool = False) -> pa.DataType:
        """The type that holds a required column's values from all of its table's files."""
        return common_type(name, self._home_of[name].columns.types_of(name), is_key, name in self.declared)

    def unambiguous(self) -> list[str]:
        """The columns that the joined tables and `derive` add, leaving out any name that two tables have."""
        names = [name for home in self._homes for name in home.columns.types]
        return [name for home in self._homes[1:] for name in home.columns.types if names.count(name) == 1]

    def required_of_candidates(self) -> list[str]:
        return list(self._required_in(self._homes[0]))

    def key_of(self, table: JoinedTable, role: str, problems: Problems) -> JoinKey:
        """Require the columns by which a table is joined. Ours must be in the candidates or an earlier table."""
        position = self._position_of(table)
        earlier = self._homes if position is None else self._homes[:position]
        purpose = f"the key of {role} {table.name}"
        types = []
        for ours, theirs in table.key.items():
            if ours in self.types and not any(ours in home.columns.types for home in earlier):
                remedy = "a key must come from the candidates, or from a table that is listed before this one"
                problems.add(ConfigError(f"column '{ours}' ({purpose}) is not there yet: {remedy}"))
                continue
            self._require_among(earlier, ours, purpose, order_fault, problems, filled=False)
            table.columns.require(theirs, purpose, order_fault, problems)
            with problems.gather():
                places = table.columns.types_of(theirs) | self._home_of[ours].columns.types_of(ours)
                types.append(common_type(ours, places, is_key=True, is_declared=ours in self.declared))
        return JoinKey(tuple(table.key), tuple(table.key.values()), tuple(types))

    def shape_of(self, table: JoinedTable, key: JoinKey, is_unique: bool) -> TableShape:
        """The table with just the columns that have been required, so call it once they all are."""
        position = self._position_of(table)
        names = () if position is None else self._required_in(self._homes[position])
        return TableShape(table.name, key, {name: self.common_type(name) for name in names}, table.prefix, is_unique)

    def _position_of(self, table: JoinedTable) -> int | None:
        """Among the homes. An exclusion supplies no column, and so has none."""
        return next((number + 1 for number, known in enumerate(self._tables) if known is table), None)

    def _required_in(self, home: _Home) -> Iterable[str]:
        return (name for name, found in self._home_of.items() if found is home)
