"""Checks the columns that a job needs against every file's schema."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import pyarrow as pa

from hedgerow.arrays import is_text, plain_type
from hedgerow.errors import DataError, Problems, some_of, suggestion
from hedgerow.storage.footers import Footer


class InputColumns:
    """Each column's type in each file that has rows. A file without rows often has no true schema."""

    def __init__(self, footers: Sequence[Footer], declared: Collection[str] = ()) -> None:
        self._declared = declared
        alike = defaultdict(list)
        for footer in [footer for footer in footers if footer.row_groups] or footers:
            alike[id(footer.schema)].append(footer)
        self._schemas = [(own[0].schema, [footer.file.path for footer in own]) for own in alike.values()]
        self.file_count = sum(len(files) for _, files in self._schemas)
        # For binding by name: the first type met that says anything.
        self.types: dict[str, pa.DataType] = {}
        for schema, _ in self._schemas:
            self.types |= {own.name: own.type for own in schema if self.types.get(own.name, pa.null()) == pa.null()}

    def require(
        self,
        name: str,
        user: str,
        fault_of: Callable[[pa.DataType], str | None],
        problems: Problems,
        filled: bool = False,
    ) -> None:
        """Note where the column is missing, repeated, or of a type in which `fault_of` finds a fault.

        A `filled` column may be missing from some files, though not from all.
        """
        faults: dict[str, list[Path]] = defaultdict(list)
        for schema, files in self._schemas:
            found = schema.get_all_field_indices(name)
            if not found and filled and name in self.types:
                continue
            if not found:
                hint = "" if name in self.types else suggestion(name, self.types)
                faults[f"is missing{hint}"] += files
            elif fault := "appears twice" if len(found) > 1 else fault_of(self._usable(schema.field(found[0]))):
                faults[fault] += files
        for fault, files in faults.items():
            problems.add(DataError(f"in {self._name(files)}, column '{name}' ({user}) {fault}"))

    def _usable(self, field: pa.Field) -> pa.DataType:
        """A time in a declared unit is as good as a whole number."""
        return pa.int64() if field.name in self._declared and pa.types.is_temporal(field.type) else field.type

    def common_type(self, name: str, is_key: bool) -> pa.DataType:
        """One type that holds the column's values from every file."""
        files = {schema.field(name).type: own[0] for schema, own in self._schemas if schema.names.count(name) == 1}
        kinds = [kind for kind in files if kind != pa.null()] or [pa.null()]
        if all(pa.types.is_dictionary(kind) and is_text(kind) for kind in kinds):
            return pa.dictionary(pa.int32(), self._promoted(name, files))
        # Large integers would merge as floats.
        if is_key and len({pa.types.is_floating(plain_type(kind)) for kind in kinds}) > 1:
            raise self._mismatch(name, files)
        return kinds[0] if len(kinds) == 1 and not pa.types.is_dictionary(kinds[0]) else self._promoted(name, files)

    def _promoted(self, name: str, files: dict[pa.DataType, Path]) -> pa.DataType:
        try:
            schemas = [pa.schema([(name, plain_type(kind))]) for kind in files]
            return pa.unify_schemas(schemas, promote_options="permissive").field(name).type
        except pa.ArrowException:
            raise self._mismatch(name, files) from None

    def _mismatch(self, name: str, files: dict[pa.DataType, Path]) -> DataError:
        kinds = some_of(f"{kind} in {file}" for kind, file in files.items())
        return DataError(f"column '{name}' needs one type, but is {kinds}; rewrite the odd files")

    def _name(self, files: Sequence[Path]) -> str:
        return f"all {len(files):,} input files" if len(files) == self.file_count > 1 else some_of(files)
