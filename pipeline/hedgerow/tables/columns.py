"""Checks the columns that a job needs against every file's schema, or a frame's."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import pyarrow as pa

from hedgerow.errors import DataError, Problems, some_of, suggestion
from hedgerow.tables.footers import Footer
from hedgerow.tables.snapshots import FAULT
from hedgerow.values.arrays import is_text, plain_type
from hedgerow.values.promotion import promote

# Says why a column cannot be of this type, or gives None if it can.
FindFault = Callable[[pa.DataType], str | None]


def no_fault(kind: pa.DataType) -> None:
    return None


def order_fault(kind: pa.DataType) -> str | None:
    return f"is {kind}, which has no order" if pa.types.is_nested(plain_type(kind)) or kind == pa.float16() else None


class TableColumns:
    """Each column's type in each of a table's *places*: its files, or a frame in memory."""

    def __init__(self, schemas: Sequence[tuple[pa.Schema, Sequence[object]]], declared: Collection[str] = ()) -> None:
        """Each schema comes with the places that have it. `declared` names the columns in `input.types`."""
        self._schemas = schemas
        self.declared = declared
        self.places = sum(len(places) for _, places in schemas)
        # For binding by name: the first type met that says anything.
        self.types: dict[str, pa.DataType] = {}
        for schema, _ in schemas:
            for name, kind in zip(schema.names, schema.types, strict=True):
                if name not in self.types or pa.types.is_null(self.types[name]):
                    self.types[name] = kind

    @classmethod
    def of_files(cls, footers: Sequence[Footer], declared: Collection[str] = ()) -> "TableColumns":
        """A file without rows often has no true schema, so it counts only if all are so."""
        with_rows = [footer for footer in footers if footer.row_groups]
        by_schema = defaultdict(list)
        for footer in with_rows or footers:
            by_schema[id(footer.schema)].append(footer)
        return cls(
            [(alike[0].schema, [footer.file.path for footer in alike]) for alike in by_schema.values()], declared
        )

    def prefixed(self, prefix: str, without: Collection[str]) -> "TableColumns":
        """The same columns but for some, each with a prefix to its name."""
        schemas = [
            (pa.schema([field.with_name(prefix + field.name) for field in schema if field.name not in without]), places)
            for schema, places in self._schemas
        ]
        return TableColumns(schemas, [prefix + name for name in self.declared])

    def require(self, name: str, purpose: str, fault_of: FindFault, problems: Problems, filled: bool = False) -> None:
        """Note where the column is missing, repeated, or of a type in which `fault_of` finds a fault.

        `purpose` says in an error what the column is for. A `filled` one may be missing from some files, but not all.
        """
        places_with: dict[str, list[object]] = defaultdict(list)
        for schema, places in self._schemas:
            if fault := self._fault_in(schema, name, fault_of, filled):
                places_with[fault] += places
        for fault, places in places_with.items():
            where = f"all {len(places):,} files" if len(places) == self.places > 1 else some_of(places)
            problems.add(DataError(f"in {where}, column '{name}' ({purpose}) {fault}"))

    def _fault_in(self, schema: pa.Schema, name: str, fault_of: FindFault, filled: bool) -> str | None:
        found = schema.get_all_field_indices(name)
        if len(found) > 1:
            return "appears twice"
        if found:
            field = schema[found[0]]
            if FAULT in (field.metadata or {}):
                return f"cannot be read, since {field.metadata[FAULT].decode()}"
            return fault_of(self._usable(field))
        if name in self.types:
            return None if filled else "is missing"
        return f"is missing{suggestion(name, self.types)}"

    def _usable(self, field: pa.Field) -> pa.DataType:
        """A time in a declared unit is as good as a whole number."""
        return pa.int64() if field.name in self.declared and pa.types.is_temporal(field.type) else field.type

    def types_of(self, name: str) -> dict[pa.DataType, object]:
        """Each type that the column has, and one place where it has it."""
        return {schema.field(name).type: places[0] for schema, places in self._schemas if schema.names.count(name) == 1}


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
