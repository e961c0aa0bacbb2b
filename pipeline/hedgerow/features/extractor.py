"""Makes the feature vectors that several bound forests test, each one once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.features.columns import ColumnReader, MatchCounts
from hedgerow.features.ctr_tables import CtrTables
from hedgerow.features.inputs import Rows, column_to_read, values_within
from hedgerow.features.list_features import ListFeatures, features_in_lists
from hedgerow.features.number_columns import NumberColumns, is_plain_number, point_at_rows
from hedgerow.features.rules import apply_rule
from hedgerow.forests.forest import Column, Feature, Forest, Number, Product, Statistic
from hedgerow.kernels.vectors import Vectors, entry_for

MOST_BATCH_ROWS = 1 << 18
MOST_BATCH_ELEMENTS = 1 << 23  # of CTRs, and of lists, which may have to be converted or spread out
FEWEST_WIDE_BATCH_ROWS = 1 << 8
AS_IT_IS = Number()
RECENT_SCHEMAS = 4  # a catalogue has three: its users', its items' and its pairs'


class _Sources(NamedTuple):
    """Where each feature comes from, for data of one schema."""

    schema: pa.Schema | np.dtype
    number_columns: NumberColumns  # the features that are just a column's numbers
    lists: list[ListFeatures]
    columns_to_read: list[int]  # those that the other features are made from, unless they are in lists
    rules: list[tuple[int, Number | Product, tuple[int, ...]]]  # each a feature's number, its rule, and its columns
    ctrs: CtrTables | None


class FeatureExtractor:
    """Numbers the columns and features of some forests together, so that what they share is worked out once.

    `forests` holds them renumbered. `as_stored` lists the features that are just a column's numbers, each with that
    column's name, and `converted_columns` the columns that all other features are made from. `nested_columns` has the
    features of each column of lists or structs, unless one of them needs another column too.
    """

    def __init__(self, forests: Sequence[Forest]) -> None:
        columns: dict[Column, int] = {}
        features: dict[Feature, int] = {}
        renumbered_trees = []
        for forest in forests:
            new_position = {old: columns.setdefault(forest.columns[old], len(columns)) for old in forest.used_columns}
            new_numbers = []
            for feature in forest.features:
                shared = Feature(tuple([new_position[old] for old in feature.columns]), feature.rule)
                new_numbers.append(features.setdefault(shared, len(features)))
            renumbered_trees.append(forest.trees.renumbered(new_numbers))
        self.columns = tuple(columns)
        self._features = tuple(features)
        self.forests = [
            replace(forest, columns=self.columns, features=self._features, trees=trees)
            for forest, trees in zip(forests, renumbered_trees, strict=True)
        ]
        self._recent_sources: list[_Sources] = []
        self._ctr_tables: dict[tuple[int, ...], CtrTables] = {}
        names = [column.name for column in self.columns]
        self.column_names = list(dict.fromkeys(names))
        self.columns_of_features = [[names[position] for position in feature.columns] for feature in self._features]

        as_stored = []
        self.converted_columns: set[str] = set()
        for number, feature in enumerate(self._features):
            first_column = self.columns[feature.columns[0]]
            if feature.rule == AS_IT_IS and first_column == Column(first_column.name):
                as_stored.append((number, first_column.name))
            else:
                self.converted_columns.update(self.columns_of_features[number])
        self.as_stored = tuple(as_stored)
        self.nested_columns = self._features_of_nested_columns()
        self._lists = features_in_lists(self.columns, self._features)

    @cached_property
    def _readers(self) -> list[ColumnReader]:
        """Columns of plain numbers need none."""
        return [ColumnReader(column, position) for position, column in enumerate(self.columns)]

    def _features_of_nested_columns(self) -> dict[str, np.ndarray]:
        features: dict[str, list[int]] = {column.name: [] for column in self.columns if column.path or column.element}
        if not features:
            return {}
        for number, names in enumerate(self.columns_of_features):
            if len(set(names)) > 1:
                for name in names:
                    features.pop(name, None)
            elif names[0] in features:
                features[names[0]].append(number)
        return {name: np.array(numbers, int) for name, numbers in features.items()}

    @property
    def batch_rows(self) -> int:
        """Large, since the Python around a batch runs with cold caches; less so where its columns must be converted."""
        rows = MOST_BATCH_ROWS // 2 if self.converted_columns else MOST_BATCH_ROWS
        statistics = sum(isinstance(feature.rule, Statistic) for feature in self._features)
        if statistics:
            rows = MOST_BATCH_ROWS // 8
        floats_per_row = statistics + sum(lists.floats_per_row for lists in self._lists)
        while rows * floats_per_row > MOST_BATCH_ELEMENTS and rows > FEWEST_WIDE_BATCH_ROWS:
            rows //= 2
        return rows

    def vectors(self, data: Rows, counts: MatchCounts, weights: np.ndarray | None = None) -> Vectors:
        """Every feature of these rows. The columns of a matrix are named by their position.

        A feature whose columns the data lacks is left blank, for the caller to take from elsewhere. `weights` may say
        how many candidates each row stands for.
        """
        sources = self._sources(data)
        table, owner = sources.number_columns.locate(data)
        owners = [owner]
        numbers_of = {}
        for lists in sources.lists:
            assert not isinstance(data, np.ndarray)
            elements, owner = lists.locate(data.column(lists.name), table, weights)
            owners.append(owner)
            for position, stored in elements.items():
                numbers_of[position] = self._readers[position].numbers(stored, counts, weights)
        for position in sources.columns_to_read:
            stored = column_to_read(self.columns[position], data)
            numbers_of[position] = self._readers[position].numbers(stored, counts, weights)
        for number, rule, positions in sources.rules:
            values = apply_rule(rule, [numbers_of[position] for position in positions])
            table[number] = entry_for(values)
            owners.append(values)
        if sources.ctrs:
            statistics = sources.ctrs.look_up([numbers_of[position] for position in sources.ctrs.columns])
            point_at_rows(table, sources.ctrs.features, statistics, np.arange(len(statistics)))
            owners.append(statistics)
        return Vectors(table, len(data), owners)

    def count_categories(self, columns: Mapping[str, pa.Array], counts: MatchCounts) -> None:
        """Count the values of these columns that the models know, and do not, as `vectors` would."""
        for column, reader in zip(self.columns, self._readers, strict=True):
            if column.name in columns and column.is_category:
                reader.numbers(values_within(column, columns[column.name]), counts)

    def _sources(self, data: Rows) -> _Sources:
        schema = data.dtype if isinstance(data, np.ndarray) else data.schema
        for known in self._recent_sources:
            if type(known.schema) is type(schema) and known.schema == schema:
                return known
        sources = self._sources_for(schema)
        self._recent_sources = [sources, *self._recent_sources[: RECENT_SCHEMAS - 1]]
        return sources

    def _sources_for(self, schema: pa.Schema | np.dtype) -> _Sources:
        if isinstance(schema, np.dtype):
            stored = {name: (int(name), schema) for name in self.column_names}
        else:
            stored = {field.name: (position, field.type) for position, field in enumerate(schema)}
        absent = set(self.column_names).difference(stored)
        to_make = {
            number: feature
            for number, feature in enumerate(self._features)
            if absent.isdisjoint(self.columns_of_features[number])
        }
        positions = np.full(len(self._features), -1)
        for number, name in self.as_stored:
            if name in stored and is_plain_number(stored[name][1]):
                positions[number] = stored[name][0]
                del to_make[number]
        stored_lists = [lists for lists in self._lists if lists.name in stored]
        for lists in stored_lists:
            for number in lists.plain_features:
                del to_make[number]
        to_read = {position for feature in to_make.values() for position in feature.columns}

        rules = []
        statistics = {}
        for number, feature in to_make.items():
            if isinstance(feature.rule, Statistic):
                statistics[number] = feature
            else:
                rules.append((number, feature.rule, feature.columns))
        return _Sources(
            schema=schema,
            number_columns=NumberColumns(positions, schema),
            lists=stored_lists,
            columns_to_read=sorted(position for position in to_read if not self.columns[position].element),
            rules=rules,
            ctrs=self._ctr_tables_for(statistics) if statistics else None,
        )

    def _ctr_tables_for(self, features: Mapping[int, Feature]) -> CtrTables:
        """Data of several schemas may need the same tables, which can be large."""
        numbers = tuple(features)
        if numbers not in self._ctr_tables:
            self._ctr_tables[numbers] = CtrTables(features)
        return self._ctr_tables[numbers]
