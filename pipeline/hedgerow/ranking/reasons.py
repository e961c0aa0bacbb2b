"""`output.reasons`: gives each row of a result its largest contributions.

Explaining a row costs about a hundred times as much as scoring it. So a scored row only carries its features, packed
into one value, and is explained once it is sure to be published.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.kernels.grid import Grid
from hedgerow.kernels.vectors import Vectors
from hedgerow.ranking.explainers import Explainers
from hedgerow.ranking.result import FEATURES, REASONS
from hedgerow.values.arrays import from_numpy, from_texts, to_numpy, whole

REASON = pa.struct([("model", pa.string()), ("feature", pa.string()), ("contribution", pa.float64())])
VALUES_AT_ONCE = 1 << 20  # contributions that are held before the largest are picked


@dataclass(frozen=True)
class Reasons:
    """Packs the features of scored rows, and explains those of published ones. It travels as its fields alone."""

    explainers: Explainers
    count: int  # for each row

    def __reduce__(self) -> tuple[Any, ...]:
        return Reasons, (self.explainers, self.count)

    @property
    def packed_type(self) -> pa.DataType:
        """A row's features as float64. Unlike a list, bytes can be sorted, to settle a tie between a pair's rows."""
        return pa.binary(8 * self._feature_count)

    def packed(self, features: Vectors | Grid) -> pa.Array:
        matrix = features.between(0, features.rows).matrix()
        return pa.Array.from_buffers(self.packed_type, len(matrix), [None, pa.py_buffer(matrix)])

    def added_to(self, rows: pa.Table, threads: int = 1) -> pa.Table:
        """The rows with their reasons in place of their features. A row from the fallback has neither."""
        packed = whole(rows[FEATURES]).cast(self.packed_type)
        step = max(1, VALUES_AT_ONCE // len(self._labels))
        parts = [self._reasons_of(packed.slice(first, step), threads) for first in range(0, len(packed), step)]
        return rows.drop_columns(FEATURES).append_column(REASONS, pa.chunked_array(parts, pa.list_(REASON)))

    @property
    def _feature_count(self) -> int:
        any_model = next(iter(self.explainers.models.values()))
        return len(any_model.forest.features)

    @cached_property
    def _model_names(self) -> pa.Array:
        """The model of each contribution that a row has."""
        return _texts([name for name in self.explainers.models for _ in self.explainers.of(name).columns])

    @cached_property
    def _labels(self) -> pa.Array:
        """The feature of each contribution that a row has."""
        return _texts([label for name in self.explainers.models for label in self.explainers.of(name).columns])

    def _reasons_of(self, packed: pa.Array, threads: int) -> pa.Array:
        features = self._unpacked(packed.drop_null())
        by_model = [self.explainers.of(name).contributions(features, threads) for name in self.explainers.models]
        contributions = np.hstack([values[:, 0, :-1] for values in by_model])  # without the bias
        count = min(self.count, len(self._labels))
        largest = _largest_by_size(contributions, count)

        picks = from_numpy(largest.ravel())
        values = from_numpy(np.take_along_axis(contributions, largest, axis=1).ravel())
        fields = [self._model_names.take(picks), self._labels.take(picks), values]
        offsets = np.append(0, count * np.cumsum(to_numpy(packed.is_valid()))).astype(np.int32)
        reasons = pa.StructArray.from_arrays(fields, fields=list(REASON))
        return pa.ListArray.from_arrays(from_numpy(offsets), reasons, mask=packed.is_null())

    def _unpacked(self, packed: pa.Array) -> Vectors:
        first_byte = packed.offset * self.packed_type.byte_width
        values = np.frombuffer(packed.buffers()[1] or b"", np.float64, len(packed) * self._feature_count, first_byte)
        return Vectors.of(list(values.reshape(len(packed), self._feature_count).T), len(packed))


def with_reasons(rows: pa.Table, reasons: Reasons | None, threads: int = 1) -> pa.Table:
    """Rows that are sure to be in the result, with any reasons that it asks for."""
    return reasons.added_to(rows, threads) if reasons else rows


def _texts(texts: list[str]) -> pa.Array:
    return from_texts(texts).cast(pa.string())


def _largest_by_size(values: np.ndarray, count: int) -> np.ndarray:
    """For each row, the positions of its `count` largest values by size, in order. A tie goes to the first.

    For a few, one pass each is much quicker than a sort.
    """
    sizes = np.abs(values)
    rows = np.arange(len(sizes))
    largest = np.empty((len(sizes), count), np.int64)
    for place in range(count):
        largest[:, place] = sizes.argmax(axis=1)
        sizes[rows, largest[:, place]] = -1
    return largest
