"""Makes the feature vectors that several bound forests test, each one once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.features.arrow_buffers import locate_columns
from hedgerow.features.columns import ColumnReader, MatchCounts
from hedgerow.features.ctr_tables import CombinationTable
from hedgerow.features.inputs import matrix_column
from hedgerow.forests.forest import Column, Combination, Feature, Forest, Number, Statistic
from hedgerow.kernels.vectors import VECTOR, Vectors, entry_for
from hedgerow.values.numbers import without_band

MOST_BATCH_ROWS = 1 << 18
RECENT_SCHEMAS = 4  # a catalogue has three: its users', its items' and its pairs'
_FLOAT_SIZES = {pa.float32(): 4, pa.float64(): 8, np.dtype(np.float32): 4, np.dtype(np.float64): 8}


class _Sources(NamedTuple):
    """Where each feature comes from, for data of one schema."""

    schema: pa.Schema | np.dtype
    positions: np.ndarray  # for each feature, the float column that can be scored in place as it, or -1
    table: np.ndarray  # the vectors, with just those columns' item sizes filled in
    to_make: list[int]  # the features that must be worked out


class _CtrGroup(NamedTuple):
    """The features that are looked up by one combination of columns."""

    table: CombinationTable
    columns: tuple[int, ...]
    features: list[int]


class FeatureExtractor:
    """Numbers the columns and features of some forests together, so that what they share is worked out once.

    `forests` holds them renumbered. `as_stored` lists the features that are just a column's numbers, each with that
    column's name, and `converted_columns` the columns that all other features are made from.
    """

    def __init__(self, forests: Sequence[Forest]) -> None:
        columns: dict[Column, int] = {}
        features: dict[Feature, int] = {}
        renumbered_trees = []
        for forest in forests:
            new_position = {old: columns.setdefault(forest.columns[old], len(columns)) for old in forest.used_columns}
            new_numbers = []
            for feature in forest.features:
                shared = replace(feature, columns=tuple(new_position[old] for old in feature.columns))
                new_numbers.append(features.setdefault(shared, len(features)))
            renumbered_trees.append(forest.trees.renumbered(new_numbers))
        self.columns = tuple(columns)
        self._features = tuple(features)
        self.forests = [
            replace(forest, columns=self.columns, features=self._features, trees=trees)
            for forest, trees in zip(forests, renumbered_trees, strict=True)
        ]
        self._readers = [ColumnReader(column, position) for position, column in enumerate(self.columns)]
        self._recent_sources: list[_Sources] = []
        self.column_names = list(dict.fromkeys(column.name for column in self.columns))
        self.columns_of_features = [
            [self.columns[position].name for position in feature.columns] for feature in self._features
        ]

        as_stored = []
        self.converted_columns: set[str] = set()
        for number, feature in enumerate(self._features):
            first_column = self.columns[feature.columns[0]]
            if feature.rule == Number() and first_column == Column(first_column.name):
                as_stored.append((number, first_column.name))
            else:
                self.converted_columns.update(self.columns[position].name for position in feature.columns)
        self.as_stored = tuple(as_stored)

    @property
    def batch_rows(self) -> int:
        """Large, since the Python around a batch runs with cold caches; less so where its columns must be converted."""
        if self._ctr_groups:
            return MOST_BATCH_ROWS // 8
        return MOST_BATCH_ROWS // 2 if self.converted_columns else MOST_BATCH_ROWS

    def vectors(
        self, data: pa.RecordBatch | np.ndarray, counts: MatchCounts, weights: np.ndarray | None = None
    ) -> Vectors:
        """Every feature of these rows. The columns of a matrix are named by their position.

        A feature whose columns the data lacks is left blank, for the caller to take from elsewhere. `weights` may say
        how many candidates each row stands for.
        """
        sources = self._sources(data)
        table = sources.table.copy()
        owner: object = data
        if isinstance(data, np.ndarray):
            table["address"] = data.ctypes.data + sources.positions * data.strides[1]
            table["stride"] = data.strides[0]
        elif (sources.positions >= 0).any():
            owner = locate_columns(data, sources.positions, table)
        made = self._make(sources.to_make, data, counts, weights) if sources.to_make else []
        for number, values in zip(sources.to_make, made, strict=True):
            table[number] = entry_for(values)
        return Vectors(table, len(data), (owner, made))

    def count_categories(self, columns: Mapping[str, pa.Array], counts: MatchCounts) -> None:
        """Count the values of these columns that the models know, and do not, as `vectors` would."""
        for reader in self._readers:
            if reader.name in columns:
                reader.numbers(columns[reader.name], counts)

    def _sources(self, data: pa.RecordBatch | np.ndarray) -> _Sources:
        schema = data.dtype if isinstance(data, np.ndarray) else data.schema
        for known in self._recent_sources:
            if type(known.schema) is type(schema) and known.schema == schema:
                return known
        positions = np.full(len(self._features), -1)
        table = np.zeros(len(self._features), VECTOR)
        present = set(self.column_names if isinstance(schema, np.dtype) else schema.names)
        to_make = {number for number, names in enumerate(self.columns_of_features) if present.issuperset(names)}
        for number, name in self.as_stored:
            if name not in present:
                continue
            if isinstance(schema, np.dtype):
                position, kind = int(name), schema
            else:
                position = schema.get_field_index(name)
                kind = schema.field(position).type
            if size := _FLOAT_SIZES.get(kind):
                positions[number] = position
                table["itemsize"][number] = size
                to_make.remove(number)
        sources = _Sources(schema, positions, table, sorted(to_make))
        self._recent_sources = [sources, *self._recent_sources[: RECENT_SCHEMAS - 1]]
        return sources

    @cached_property
    def _ctr_groups(self) -> list[_CtrGroup]:
        values_by_key: dict[tuple[Combination, tuple[int, ...]], dict[int, np.ndarray]] = {}
        for number, feature in enumerate(self._features):
            if isinstance(feature.rule, Statistic):
                key = feature.rule.combination, feature.columns
                values_by_key.setdefault(key, {})[number] = feature.rule.values
        return [
            _CtrGroup(CombinationTable(combination, list(values.values())), columns, list(values))
            for (combination, columns), values in values_by_key.items()
        ]

    def _make(
        self, wanted: Sequence[int], data: pa.RecordBatch | np.ndarray, counts: MatchCounts, weights: np.ndarray | None
    ) -> list[np.ndarray]:
        """The values of the wanted features, each column being read once."""
        features = {number: self._features[number] for number in wanted}
        numbers_of = {}
        for position in sorted({position for feature in features.values() for position in feature.columns}):
            column = self.columns[position]
            stored = matrix_column(column, data) if isinstance(data, np.ndarray) else data.column(column.name)
            numbers_of[position] = self._readers[position].numbers(stored, counts, weights)
        made = {}
        for number, feature in features.items():
            if isinstance(feature.rule, Number):
                made[number] = _apply(feature.rule, numbers_of[feature.columns[0]])
        for group in self._ctr_groups:
            if group.features[0] not in features:
                continue
            statistics = group.table.look_up([numbers_of[position] for position in group.columns])
            made.update(zip(group.features, statistics, strict=True))
        return [made[number] for number in wanted]


def _apply(rule: Number, values: np.ndarray) -> np.ndarray:
    if rule.missing:
        values = without_band(values, rule.missing)
    if rule.zero:
        values = np.where(np.abs(values) <= np.float64(rule.zero), 0, values)
    if rule.whole == "down from float32":
        with np.errstate(over="ignore"):
            return np.floor(values.astype(np.float32))
    return np.trunc(values) if rule.whole else values
