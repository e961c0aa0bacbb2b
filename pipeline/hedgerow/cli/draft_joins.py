"""Guesses how some tables fit together to supply the models' features, for `hedgerow init`."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

import pyarrow as pa

from hedgerow.cli.draft_tables import DraftTable, can_name_things
from hedgerow.features.places import places_of
from hedgerow.forests.forest import Forest
from hedgerow.values.promotion import promote

GROUP_WORDS = "user|customer|member|account|query|qid|session|visitor|group"
ITEM_WORDS = "item|product|candidate|doc|article|post|sku|video|offer|movie|song|listing"
MOST_KEY_PARTS = 3
MOST_SHARED_COLUMNS = 6  # that are tried as parts of a key; each trial reads the table


class Features:
    """The names of the columns that the models use."""

    def __init__(self, forests: Iterable[Forest]) -> None:
        self._forests = list(forests)
        self._names = {name for forest in self._forests if forest.named for name in used_names(forest)}

    def among(self, types: Mapping[str, pa.DataType]) -> list[str]:
        """Those of these columns that some feature is read from."""
        read: set[str] = set()
        for forest in self._forests:
            places = places_of(forest, types)
            read.update(place[0] for name in used_names(forest) for place in places[name] if forest.named)
        return [name for name in types if name in read]

    def prefixes_of(self, columns: Collection[str]) -> list[str]:
        """Whatever a feature's name has in front of one of these, such as `author_`."""
        pairs = product(self._names, columns)
        prefixes = {name[: -len(column)] for name, column in pairs if name.lower().endswith(column.lower())}
        return sorted(prefix for prefix in prefixes if prefix.endswith(("_", ".")))

    def are_all_in(self, types: Mapping[str, pa.DataType]) -> bool:
        return not any(lacking_features(forest, types) for forest in self._forests)


def used_names(forest: Forest) -> list[str]:
    return list(dict.fromkeys(forest.columns[position].name for position in forest.used_columns))


def lacking_features(forest: Forest, types: Mapping[str, pa.DataType]) -> list[str]:
    places = places_of(forest, types)
    return [name for name in used_names(forest) if not places[name]]


class _Column(NamedTuple):
    """A column that the job has so far."""

    name: str  # with any prefix
    kind: pa.DataType
    subjects: set[str]


@dataclass(frozen=True)
class Join:
    table: DraftTable
    key: dict[str, str]  # our column: the table's. It is empty for a catalogue, and where no key was found.
    prefix: str = ""

    @property
    def columns(self) -> list[_Column]:
        """Those that it adds to the job."""
        return [
            _Column(self.prefix + name, kind, self.table.subjects_of(name))
            for name, kind in self.table.types.items()
            if name not in self.key.values()
        ]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def types(self) -> dict[str, pa.DataType]:
        return {column.name: column.kind for column in self.columns}


class Layout:
    """The first table is the input. Each other becomes the catalogue, a lookup, or is left out as of no use."""

    def __init__(self, tables: Sequence[DraftTable], features: Features) -> None:
        self.features = features
        self.input = Join(tables[0], {})
        self.catalogue: Join | None = None
        self.lookups: list[Join] = []
        self.group = next(iter(self._columns_naming(GROUP_WORDS, tables[0])), None)
        self.item = next((name for name in self._columns_naming(ITEM_WORDS, tables[0]) if name != self.group), None)

        others = list(tables[1:])
        if others and self._input_is_of_users(others):
            self._find_catalogue(others)
        self._find_lookups([table for table in others if not self.catalogue or table is not self.catalogue.table])
        self._drop_idle_lookups()
        self.left_out = [table for table in others if all(join.table is not table for join in self.joins)]

    @property
    def joins(self) -> list[Join]:
        return [self.input, *([self.catalogue] if self.catalogue else []), *self.lookups]

    @property
    def names(self) -> list[str]:
        """Of every column that the job has. One that is in two tables is listed twice."""
        return [name for join in self.joins for name in join.names]

    @property
    def types(self) -> dict[str, pa.DataType]:
        """Of every column that the job has."""
        return {name: kind for join in self.joins for name, kind in join.types.items()}

    def _columns_naming(self, words: str, table: DraftTable) -> list[str]:
        """The columns whose names suggest one of these things. Those that are not features come first, then ids."""
        names = [name for name, kind in table.types.items() if can_name_things(kind)]
        names = [name for name in names if re.search(words, " ".join([name.lower(), *table.subjects_of(name)]))]
        features = self.features.among(table.types)
        return sorted(names, key=lambda name: (name in features, not name.lower().endswith("id")))

    def _input_is_of_users(self, others: Sequence[DraftTable]) -> bool:
        """A table of users may well have a column such as `items_bought`, which names no item in another table."""
        if self.group is None or self.item is None:
            return self.group is not None
        item_is_a_key = any(self.item in self.shared_columns(table) for table in others)
        return not item_is_a_key and self.input.table.is_unique([self.group])

    def _find_catalogue(self, tables: Sequence[DraftTable]) -> None:
        """Of the tables with a row for each item, take the one that supplies the most features."""
        choices = []
        for table in tables:
            item = next(iter(self._columns_naming(ITEM_WORDS, table)), None)
            if item and self.group not in self.shared_columns(table) and table.is_unique([item]):
                join = self._with_best_prefix(table, {}, subjects=table.subjects_of(item))
                if join.prefix + item in self.names:  # as when both tables have an `id`
                    join = Join(table, {}, "item_")
                choices.append((join, join.prefix + item))
        if choices:
            self.catalogue, self.item = max(choices, key=lambda choice: len(self._new_features(choice[0])))

    def _find_lookups(self, tables: list[DraftTable]) -> None:
        """A table may have to wait for another to supply a part of its key."""
        while tables:
            keyed = ((table, key) for table in tables if (key := self._key_of(table)))
            table, key = next(keyed, (tables[0], {}))
            subjects = {subject for name in key.values() for subject in table.subjects_of(name)}
            self.lookups.append(self._with_best_prefix(table, key, subjects))
            tables.remove(table)

    def shared_columns(self, table: DraftTable) -> dict[str, str]:
        """Each of our columns that seems to be in the table too, with its name there. Likelier keys come first."""
        ours = [column for join in self.joins for column in join.columns]
        shared: dict[str, str] = {}
        for theirs, kind in table.types.items():
            if not can_name_things(kind) and not pa.types.is_temporal(kind):
                continue
            subjects = table.subjects_of(theirs)
            alike = [column for column in ours if column.subjects & subjects and _can_match(column.kind, kind)]
            best = next((column for column in alike if column.name == theirs), alike[0] if alike else None)
            if best and (best.name == theirs or best.name not in shared):
                shared[best.name] = theirs
        order = sorted(shared, key=lambda name: (name not in (self.group, self.item), not name.lower().endswith("id")))
        return {name: shared[name] for name in order}

    def _key_of(self, table: DraftTable) -> dict[str, str]:
        """The fewest shared columns that are unique in the table, or none."""
        shared = list(self.shared_columns(table).items())[:MOST_SHARED_COLUMNS]
        if not shared or not table.is_unique([theirs for _, theirs in shared]):
            return {}
        keys = (dict(parts) for count in range(1, MOST_KEY_PARTS + 1) for parts in combinations(shared, count))
        return next((key for key in keys if table.is_unique(list(key.values()))), {})

    def _with_best_prefix(self, table: DraftTable, key: dict[str, str], subjects: set[str]) -> Join:
        """A prefix must recall the table or its key, as `u_` does a user. `log_price` is no price with a prefix."""
        words = {*table.words, *subjects}
        prefixes = [
            prefix
            for prefix in self.features.prefixes_of(table.types)
            if any(word.startswith(re.sub(r"[\W_]", "", prefix.lower()).removesuffix("s")) for word in words)
        ]
        joins = [Join(table, key, prefix) for prefix in ("", *prefixes)]
        return max(joins, key=lambda join: len(self._new_features(join)))

    def _new_features(self, join: Join) -> set[str]:
        return set(self.features.among(join.types)) - set(self.names)

    def _drop_idle_lookups(self) -> None:
        """While a feature is lacking, any table that can be joined may hold what it is to be derived from."""
        is_complete = self.features.are_all_in(self.types)
        for join in reversed(list(self.lookups)):
            others = [other for other in self.joins if other is not join]
            elsewhere = {name for other in others for name in other.names}
            only_here = set(join.names) - elsewhere
            gives_key = any(only_here.intersection(other.key) for other in others)
            may_help = not is_complete and join.key and only_here
            if not (only_here.intersection(self.features.among(self.types)) or gives_key or may_help):
                self.lookups.remove(join)


def _can_match(ours: pa.DataType, theirs: pa.DataType) -> bool:
    return promote([ours, theirs], exactly=True) is not None
