"""The tables that a `Ranker` is given: each by the keys of a job file, with `table` in place of `path` for a frame."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from hedgerow.config.job_file import CatalogueSpec, JoinedPath, LookupSpec
from hedgerow.config.loader import validated
from hedgerow.errors import ConfigError, Problems
from hedgerow.features import inputs
from hedgerow.frames.polars_queries import is_lazy_polars, no_rows_of, selectors
from hedgerow.frames.results import library_of
from hedgerow.joins.tables import JoinedTable, open_joined_table
from hedgerow.tables.columns import TableColumns

Given = Mapping[str, Any]


class FallbackTables(NamedTuple):
    items: JoinedTable
    users: JoinedTable | None


class GivenTables:
    """Opens each table, and notes its problems. Frames have no path, so messages number them."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._count = 0

    def lookups(self, given: Given | Sequence[Given]) -> list[JoinedTable]:
        return self._each(LookupSpec, "lookups", given)

    def exclusions(self, given: Given | Sequence[Given]) -> list[JoinedTable]:
        return self._each(JoinedPath, "exclude", given)

    def catalogue(self, given: Any) -> JoinedTable | None:
        """It may also be just a path, or just a frame."""
        if given is None:
            return None
        if not isinstance(given, Mapping):
            given = {"table" if library_of(given) else "path": given}
        return next(iter(self._each(CatalogueSpec, "catalogue", given)), None)

    def fallback(self, given: Given) -> FallbackTables | None:
        """Each of its tables is given as a catalogue is, but with no key."""
        if not isinstance(given, Mapping) or "items" not in given or given.keys() - {"items", "users"}:
            raise ConfigError("fallback: give a dict of `items` and any `users`, each a frame or a path")
        items = self._whole_table("fallback.items", given["items"])
        users = None if given.get("users") is None else self._whole_table("fallback.users", given["users"])
        return FallbackTables(items, users) if items else None

    def _whole_table(self, section: str, given: Any) -> JoinedTable | None:
        if not isinstance(given, Mapping):
            given = {"table" if library_of(given) else "path": given}
        if given.keys() - {"table", "path"}:
            raise ConfigError(f"{section}: it takes only a `path` or a `table`")
        return next(iter(self._each(CatalogueSpec, section, given)), None)

    def _each(self, kind: type[JoinedPath], section: str, given: Given | Sequence[Given]) -> list[JoinedTable]:
        tables = []
        for keys in [given] if isinstance(given, Mapping) else given:
            self._count += 1
            with self._problems.gather():
                tables.append(self._open(kind, section, keys))
        return tables

    def _open(self, kind: type[JoinedPath], section: str, keys: Given) -> JoinedTable:
        if not isinstance(keys, Mapping) or "table" not in keys:
            spec = validated(kind, section, keys)
            table, _ = open_joined_table(spec, {}, self._problems, may_be_empty=kind is JoinedPath)
            return table
        name = f"table {self._count}"
        frame = keys["table"]
        rows = frame_as_table(no_rows_of(frame) if is_lazy_polars(frame) else frame, section)
        if "path" in keys:
            raise ConfigError(f"{section}: give either `path` or `table`, not both")
        spec = validated(kind, section, {key: value for key, value in keys.items() if key != "table"} | {"path": name})
        source = _CollectedColumns(frame) if is_lazy_polars(frame) else rows
        return JoinedTable(name, spec.key, getattr(spec, "prefix", ""), TableColumns([(rows.schema, [name])]), source)


class _CollectedColumns:
    """Collects a Polars LazyFrame's columns when they are first needed, and keeps them."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._held: pa.Table | None = None

    def __call__(self, names: Sequence[str]) -> pa.Table:
        held = self._held  # read once, since another thread may replace it
        held_names = set() if held is None else set(held.column_names)
        if held is None or not held_names.issuperset(names):
            # All are collected again, since a query may give its rows in another order each time that it runs.
            wanted = selectors(self._frame, held_names.union(names))
            held = self._held = pa.table(self._frame.select(wanted).collect())
        return held


def frame_as_table(frame: Any, section: str) -> pa.Table:
    rows = None if library_of(frame) == "dask" else inputs.as_table(frame, None)
    if rows is None:
        raise ConfigError(f"{section}: `table` must be a pandas, Arrow or Polars frame; for Parquet, give `path`")
    return pa.table(rows)
