"""Makes the feature vectors that several bound forests test, each one once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hedgerow.arrays import is_text
from hedgerow.features.categories import UNSEEN, CategoryCoder
from hedgerow.features.numbers import as_floats, is_number
from hedgerow.forests.forest import Column, Feature, Forest, Number


@dataclass
class CategoryCounts:
    """How many values were and were not in a category list, by position in `Features.columns`."""

    matched: Counter[int] = field(default_factory=Counter)
    unseen: Counter[int] = field(default_factory=Counter)

    def add(self, other: "CategoryCounts") -> None:
        self.matched.update(other.matched)
        self.unseen.update(other.unseen)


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
        self._coders = {at: CategoryCoder(own.categories) for own, at in columns.items() if own.categories is not None}

    def vectors(self, data: Mapping[str, pa.Array | np.ndarray], counts: CategoryCounts) -> list[np.ndarray]:
        values = [
            self._codes(at, data[column.name], counts) if at in self._coders else as_floats(data[column.name])
            for at, column in enumerate(self.columns)
        ]
        return [_apply(feature.rule, values[feature.columns[0]]) for feature in self._features]

    def _codes(self, at: int, column: pa.Array, counts: CategoryCounts) -> np.ndarray:
        codes = self._coders[at].codes(column)
        counts.matched[at] += int(np.count_nonzero(codes >= 0))
        counts.unseen[at] += int(np.count_nonzero(codes == UNSEEN))
        return np.where(codes >= 0, codes.astype(np.float32), np.nan)


def _apply(rule: Number, values: np.ndarray) -> np.ndarray:
    if rule.missing:
        low, high = np.array(rule.missing)  # NumPy would round Python floats to a float32 column's precision
        values = np.where((values >= low) & (values <= high), np.nan, values)
    return np.trunc(values) if rule.truncate else values


def type_fault(column: Column, kind: pa.DataType) -> str | None:
    """Why a model cannot take data of this type for the column, if it cannot."""
    if is_number(kind) or (is_text(kind) and column.categories is not None):
        return None
    if is_text(kind):
        return "holds strings, but the model has no category list for it; give one as `categories`, or store numbers"
    return f"has the type {kind}, but the model needs numbers or categories"
