"""Makes the feature vectors that several bound forests test, each one once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from hedgerow.engines.combinations import KeyIndex
from hedgerow.features.columns import ColumnReader, Counts
from hedgerow.forests.forest import Column, Combination, Feature, Forest, Number, Statistic


class Features:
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

    @cached_property
    def _indexes(self) -> dict[tuple[Combination, tuple[int, ...]], KeyIndex]:
        keys = {(own.rule.combination, own.columns) for own in self._features if isinstance(own.rule, Statistic)}
        return {key: KeyIndex(key[0]) for key in keys}

    def vectors(self, data: Mapping[str, pa.Array | np.ndarray], counts: Counts) -> list[np.ndarray]:
        values = [reader.numbers(data[reader.name], counts) for reader in self._readers]
        positions = {key: index.positions([values[at] for at in key[1]]) for key, index in self._indexes.items()}
        return [
            own.rule.values.take(positions[own.rule.combination, own.columns])
            if isinstance(own.rule, Statistic)
            else _apply(own.rule, values[own.columns[0]])
            for own in self._features
        ]


def _apply(rule: Number, values: np.ndarray) -> np.ndarray:
    if rule.missing:
        low, high = np.array(rule.missing)  # NumPy would round Python floats to a float32 column's precision
        values = np.where((values >= low) & (values <= high), np.nan, values)
    if rule.zero:
        values = np.where(np.abs(values) <= np.float64(rule.zero), 0, values)
    if rule.whole == "down from float32":
        with np.errstate(over="ignore"):
            return np.floor(values.astype(np.float32))
    return np.trunc(values) if rule.whole else values
