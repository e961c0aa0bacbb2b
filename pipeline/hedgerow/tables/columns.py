"""Checks the columns that a job needs against every file's schema, or a frame's."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from hedgerow.errors import ConfigError, DataError, Problems, some_of, suggestion
from hedgerow.joins.fetching import LookupFiles, lookups_for
from hedgerow.joins.lookups import Lookup, LookupShape
from hedgerow.tables.footers import Footer
from hedgerow.values.arrays import is_text, plain_type
from hedgerow.values.promotion import promote

FindFault = Callable[[pa.DataType], str | None]


def no_fault(kind: pa.DataType) -> None:
    return None


def order_fault(kind: pa.DataType) -> str | None:
    return f"is {kind}, which has no order" if pa.types.is_nested(plain_type(kind)) or kind == pa.float16() else None


class TableColumns:
    """Each column's type in each of a table's files."""

    def __init__(self, schemas: Sequence[tuple[pa.Schema, Sequence[object]]], declared: Collection[str] = ()) -> None:
        """Each schema comes with the places that have it."""
        self._schemas, self.declared = schemas, declared
        self.places = sum(len(places) for _, places in schemas)
        # For binding by name: the first type met that says anything.
        self.types: dict[str, pa.DataType] = {}
        for schema, _ in schemas:
            self.types |= {own.name: own.type for own in schema if self.types.get(own.name, pa.null()) == pa.null()}

    @classmethod
    def of_files(cls, footers: Sequence[Footer], declared: Collection[str] = ()) -> "TableColumns":
        """A file without rows often has no true schema, so it counts only if all are so."""
        alike = defaultdict(list)
        for footer in [footer for footer in footers if footer.row_groups] or footers:
            alike[id(footer.schema)].append(footer)
        return cls([(own[0].schema, [footer.file.path for footer in own]) for own in alike.values()], declared)

    def require(self, name: str, user: str, fault_of: FindFault, problems: Problems, filled: bool = False) -> None:
        """Note where the column is missing, repeated, or of a type in which `fault_of` finds a fault.

        A `filled` column may be missing from some files, though not from all.
        """
        faults: dict[str, list[object]] = defaultdict(list)
        for schema, places in self._schemas:
            found = schema.get_all_field_indices(name)
            if not found and not (filled and name in self.types):
                faults[f"is missing{'' if name in self.types else suggestion(name, self.types)}"] += places
            elif found and (fault := "appears twice" if len(found) > 1 else fault_of(self._usable(schema[found[0]]))):
                faults[fault] += places
        for fault, places in faults.items():
            where = f"all {len(places):,} files" if len(places) == self.places > 1 else some_of(places)
            problems.add(DataError(f"in {where}, column '{name}' ({user}) {fault}"))

    def _usable(self, field: pa.Field) -> pa.DataType:
        """A time in a declared unit is as good as a whole number."""
        return pa.int64() if field.name in self.declared and pa.types.is_temporal(field.type) else field.type

    def types_of(self, name: str) -> dict[pa.DataType, object]:
        """Each type that the column has, and one place where it has it."""
        return {schema.field(name).type: own[0] for schema, own in self._schemas if schema.names.count(name) == 1}


def common_type(
    name: str, places: Mapping[pa.DataType, object], is_key: bool, is_declared: bool = False
) -> pa.DataType:
    """One type that holds the column's values from every place."""
    kinds = [kind for kind in places if kind != pa.null()] or [pa.null()]
    if len(kinds) == 1 and not pa.types.is_dictionary(kinds[0]):
        return kinds[0]
    promoted = promote(kinds, exactly=is_key, naive_is_utc=is_declared)
    if promoted is None:
        listing = some_of(f"{kind} in {place}" for kind, place in places.items())
        raise DataError(f"column '{name}' needs one type, but is {listing}; declare one in input.types")
    if pa.uuid() in kinds:
        return pa.uuid()
    are_coded = all(pa.types.is_dictionary(kind) and is_text(kind) for kind in kinds)
    return pa.dictionary(pa.int32(), promoted) if are_coded else promoted


@dataclass(frozen=True)
class LookupTable:
    name: str
    key: str
    columns: TableColumns
    source: LookupFiles | pa.Table


class JoinedColumns:
    """The candidates' columns and their lookups' together. It notes which of each lookup's are required."""

    def __init__(self, candidates: TableColumns, lookups: Sequence[LookupTable]) -> None:
        self._candidates, self._lookups = candidates, lookups
        self._required: dict[str, TableColumns] = {}
        self.types = {name: kind for own in lookups for name, kind in own.columns.types.items()} | candidates.types
        self.declared = candidates.declared
        # Otherwise some table could not be read, and a column that seems to be missing may be there.
        self.are_known = bool(candidates.places) and all(own.columns.places for own in lookups)

    def require(self, name: str, user: str, fault_of: FindFault, problems: Problems, filled: bool = False) -> None:
        homes = {"the candidates": self._candidates} if name in self._candidates.types else {}
        homes |= {own.name: own.columns for own in self._lookups if name in own.columns.types and name != own.key}
        if len(homes) > 1:
            problems.add(ConfigError(f"column '{name}' ({user}) is in {' and in '.join(homes)}; keep it in just one"))
        self._required[name] = next(iter(homes.values()), self._candidates)
        self._required[name].require(name, user, fault_of, problems, filled)

    def common_type(self, name: str, is_key: bool = False) -> pa.DataType:
        return common_type(name, self._required[name].types_of(name), is_key, name in self.declared)

    def lookups(self, key_fault: FindFault, problems: Problems) -> list[Lookup]:
        """Each with just the columns that have been required."""
        tables = []
        for lookup in self._lookups:
            key = lookup.key
            for table in self._candidates, lookup.columns:
                table.require(key, f"the key of the lookup {lookup.name}", key_fault, problems)
            with problems.gather():
                places = lookup.columns.types_of(key) | self._candidates.types_of(key)
                key_type = common_type(key, places, is_key=True, is_declared=key in self.declared)
                names = [name for name, home in self._required.items() if home is lookup.columns]
                shape = LookupShape(lookup.name, key, key_type, {name: self.common_type(name) for name in names})
                tables.append((shape, lookup.source))
        if not problems.errors:
            with problems.gather():
                return lookups_for(tables)
        return []
