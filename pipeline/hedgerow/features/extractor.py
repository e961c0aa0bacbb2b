"""Makes the feature vectors that several bound forests test, each one once."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.features.arrow_buffers import locate_columns
from hedgerow.features.columns import ColumnReader, MatchCounts
from hedgerow.features.ctr_tables import CombinationTable
from hedgerow.features.inputs import matrix_column
from hedgerow.forests.forest import Column, Combination, Feature, Forest, Number, Statistic
from hedgerow.joins.lookups import Join
from hedgerow.kernels.vectors import VECTOR, Vectors, entry_for
from hedgerow.values.numbers import without_band

MOST_BATCH_ROWS = 1 << 18
_FLOAT_SIZES = {pa.float32(): 4, pa.float64(): 8}


class _Sources(NamedTuple):
    """For data of one schema, each feature that is a float column as it stands, and can be scored in place."""

    schema: pa.Schema | np.dtype
    positions: np.ndarray  # -1 for the others
    table: np.ndarray
    others: list[int]


class FeatureExtractor:
    def __init__(self, forests: Sequence[Forest]) -> None:
        columns: dict[Column, int] = {}
        features: dict[Feature, int] = {}
        numbers = []
        for forest in forests:
            shared = {at: columns.setdefault(forest.columns[at], len(columns)) for at in forest.used_columns}
            own = [replace(feature, columns=tuple(shared[at] for at in feature.columns)) for feature in forest.features]
            numbers.append([features.setdefault(feature, len(features)) for feature in own])
        self.columns, self._features = tuple(columns), tuple(features)
        self.forests = [
            replace(forest, columns=self.columns, features=self._features, trees=forest.trees.renumbered(own))
            for forest, own in zip(forests, numbers, strict=True)
        ]
        self._readers = [ColumnReader(column, at) for at, column in enumerate(self.columns)]
        self._last_sources: _Sources | None = None
        # The features that are just a column's numbers, with its name; and the columns that the rest are made from.
        names = [
            (at, self.columns[feature.columns[0]]) for at, feature in enumerate(features) if feature.rule == Number()
        ]
        self.as_stored = tuple((at, column.name) for at, column in names if column == Column(column.name))
        made = set(range(len(features))).difference(at for at, _ in self.as_stored)
        self.converted_columns = {self.columns[column].name for at in made for column in self._features[at].columns}

    @property
    def batch_rows(self) -> int:
        """Large, since the Python around a batch runs with cold caches; less so where its columns must be converted."""
        return MOST_BATCH_ROWS // (8 if self._combinations else 2 if self.converted_columns else 1)

    def vectors(self, data: pa.RecordBatch | np.ndarray, counts: MatchCounts, joins: Sequence[Join] = ()) -> Vectors:
        """The columns of a matrix are named by their position. Features that are `as_stored` may come from joins."""
        sources = self._sources(data)
        table, owner = sources.table.copy(), data
        if isinstance(data, np.ndarray):
            table["address"], table["stride"] = data.ctypes.data + sources.positions * data.strides[1], data.strides[0]
        elif (sources.positions >= 0).any():
            owner = locate_columns(data, sources.positions, table)
        made = self._make(sources.others, data, counts) if sources.others else []
        for at, array in zip(sources.others, made, strict=True):
            table[at] = entry_for(array)
        vectors = Vectors(table, len(data), (owner, made))
        for rows, index in joins:
            vectors = vectors.joined(rows.side_for(self.as_stored), index)
        return vectors

    def count_categories(self, data: pa.RecordBatch, counts: MatchCounts, names: Collection[str]) -> None:
        """Count the values of these columns that the models know, and do not, as `vectors` would."""
        for reader in self._readers:
            if reader.name in names:
                reader.numbers(data.column(reader.name), counts)

    def _sources(self, data: pa.RecordBatch | np.ndarray) -> _Sources:
        is_matrix = isinstance(data, np.ndarray)
        schema: Any = data.dtype if isinstance(data, np.ndarray) else data.schema
        last = self._last_sources
        if last and type(last.schema) is type(schema) and last.schema == schema:
            return last
        positions, table = np.full(len(self._features), -1), np.zeros(len(self._features), VECTOR)
        others = set(range(len(self._features)))
        for at, name in self.as_stored:
            if is_matrix:
                position, size = int(name), schema.itemsize * (schema in (np.float32, np.float64))
            elif (position := schema.get_field_index(name)) >= 0:
                size = _FLOAT_SIZES.get(schema.field(position).type, 0)
            else:
                others.remove(at)  # a join has it
                continue
            if size:
                positions[at], table["itemsize"][at] = position, size
                others.remove(at)
        self._last_sources = last = _Sources(schema, positions, table, sorted(others))
        return last

    @cached_property
    def _combinations(self) -> list[tuple[CombinationTable, tuple[int, ...], list[int]]]:
        """Each with its columns, and the features that it gives."""
        statistics: dict[tuple[Combination, tuple[int, ...]], dict[int, np.ndarray]] = {}
        for at, own in enumerate(self._features):
            if isinstance(own.rule, Statistic):
                statistics.setdefault((own.rule.combination, own.columns), {})[at] = own.rule.values
        return [(CombinationTable(key[0], list(own.values())), key[1], list(own)) for key, own in statistics.items()]

    def _make(self, wanted: Sequence[int], data: pa.RecordBatch | np.ndarray, counts: MatchCounts) -> list[np.ndarray]:
        features, values = [self._features[at] for at in wanted], {}
        for at in sorted({at for feature in features for at in feature.columns}):
            column = self.columns[at]
            stored = matrix_column(column, data) if isinstance(data, np.ndarray) else data.column(column.name)
            values[at] = self._readers[at].numbers(stored, counts)
        made = {
            at: _apply(own.rule, values[own.columns[0]])
            for at, own in zip(wanted, features, strict=True)
            if isinstance(own.rule, Number)
        }
        for table, columns, gives in self._combinations:
            made.update(zip(gives, table.look_up([values[at] for at in columns]), strict=True))
        return [made[at] for at in wanted]


def _apply(rule: Number, values: np.ndarray) -> np.ndarray:
    if rule.missing:
        values = without_band(values, rule.missing)
    if rule.zero:
        values = np.where(np.abs(values) <= np.float64(rule.zero), 0, values)
    if rule.whole == "down from float32":
        with np.errstate(over="ignore"):
            return np.floor(values.astype(np.float32))
    return np.trunc(values) if rule.whole else values
