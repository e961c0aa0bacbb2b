"""The columns of the candidates and of their lookups, taken together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from hedgerow.config.job_file import LookupSpec
from hedgerow.errors import ConfigError, Problems
from hedgerow.joins.loaded import LookupFiles, lookups_for
from hedgerow.joins.lookups import Lookup, LookupShape
from hedgerow.tables.columns import FindFault, TableColumns, common_type, order_fault
from hedgerow.tables.stored import StoredTable, open_table


@dataclass(frozen=True)
class LookupTable:
    """A lookup as the user gave it, before it is known which of its columns are used."""

    name: str
    key: str
    columns: TableColumns
    source: LookupFiles | pa.Table


def open_lookup(spec: LookupSpec, types: Mapping[str, str], problems: Problems) -> tuple[LookupTable, StoredTable]:
    table = open_table(spec.path, spec.key, types, problems)
    return LookupTable(str(spec.path[0]), spec.key, table.columns, LookupFiles(table.footers, types)), table


class JoinedColumns:
    """Finds the one table that has each required column, and so learns which of each lookup's columns to read."""

    def __init__(self, candidates: TableColumns, lookups: Sequence[LookupTable]) -> None:
        self._candidates = candidates
        self._lookups = lookups
        self._home_of: dict[str, TableColumns] = {}
        self.declared = candidates.declared
        self.types: dict[str, pa.DataType] = {}
        for table in *(lookup.columns for lookup in lookups), candidates:
            self.types |= table.types
        # Otherwise some table could not be read, and a column that seems to be missing may be there.
        self.are_known = bool(candidates.places) and all(lookup.columns.places for lookup in lookups)

    def require(self, name: str, purpose: str, fault_of: FindFault, problems: Problems, filled: bool = False) -> None:
        """As `TableColumns.require`, and also note a column that more than one table has."""
        homes = {"the candidates": self._candidates} if name in self._candidates.types else {}
        for lookup in self._lookups:
            if name in lookup.columns.types and name != lookup.key:
                homes[lookup.name] = lookup.columns
        if len(homes) > 1:
            tables = " and in ".join(homes)
            problems.add(ConfigError(f"column '{name}' ({purpose}) is in {tables}; keep it in just one"))
        self._home_of[name] = next(iter(homes.values()), self._candidates)
        self._home_of[name].require(name, purpose, fault_of, problems, filled)

    def common_type(self, name: str, is_key: bool = False) -> pa.DataType:
        """The type that holds a required column's values from all of its table's files."""
        return common_type(name, self._home_of[name].types_of(name), is_key, name in self.declared)

    def lookups(self, problems: Problems) -> list[Lookup]:
        """Each lookup, with just the columns that have been required. There are none if there is any problem."""
        tables = []
        for lookup in self._lookups:
            key = lookup.key
            for table in self._candidates, lookup.columns:
                table.require(key, f"the key of the lookup {lookup.name}", order_fault, problems)
            with problems.gather():
                places = lookup.columns.types_of(key) | self._candidates.types_of(key)
                key_type = common_type(key, places, is_key=True, is_declared=key in self.declared)
                names = [name for name, home in self._home_of.items() if home is lookup.columns]
                shape = LookupShape(lookup.name, key, key_type, {name: self.common_type(name) for name in names})
                tables.append((shape, lookup.source))
        if not problems.errors:
            with problems.gather():
                return lookups_for(tables)
        return []
