"""Chooses each column's bins from a sample, and turns batches into one byte for each row and feature."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.bins.packing import pack
from hedgerow.bins.plan import BinPlanner
from hedgerow.bins.search import MISSING, MOST_CUTS
from hedgerow.errors import DataError
from hedgerow.features.columns import ColumnReader, MatchCounts
from hedgerow.forests.forest import CategoryValue, Column
from hedgerow.forests.lightgbm import ZERO, around_zero
from hedgerow.kernels.vectors import Vectors
from hedgerow.values.arrays import from_numpy, is_text, plain
from hedgerow.values.numbers import as_floats
from hedgerow.values.uuids import is_uuid, uuids_as_text

LARGEST = 1e300  # so that a cut beside an infinite value is finite


class Quantised(NamedTuple):
    """A value's bin is the number of cuts that it exceeds. A category's value is its code."""

    column: Column
    cuts: np.ndarray
    span: tuple[float, float] = (0, 0)  # of the numbers in the sample

    @property
    def is_category(self) -> bool:
        return self.column.categories is not None


def comparable(column: pa.Array, is_category: bool, rows: pa.Array) -> pa.Array | np.ndarray:
    """Some rows, in a form that is alike for all files."""
    values = plain(column).take(rows)
    if not is_category:
        return as_floats(values)
    if is_uuid(values.type):
        values = uuids_as_text(values)
    has_fraction = pa.types.is_floating(values.type) or (pa.types.is_decimal(values.type) and values.type.scale > 0)
    if pa.types.is_temporal(values.type) or has_fraction:
        return from_numpy(as_floats(values))
    return values.cast(pa.large_binary()) if is_text(values.type) else values


def quantise(name: str, parts: Sequence[pa.Array | np.ndarray], is_category: bool) -> Quantised:
    if is_category:
        categories = _commonest(name, [own for own in parts if own.type != pa.null()])  # type: ignore[union-attr]
        return Quantised(Column(name, categories), np.arange(len(categories) - 1) + 0.5)
    values = np.concatenate(parts).astype(np.float64).clip(-LARGEST, LARGEST)
    values[np.abs(values) <= ZERO] = 0  # the model's format cannot tell these apart
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    below = _even_shares(counts) if len(distinct) > MOST_CUTS + 1 else np.arange(len(distinct) - 1)
    middle = (distinct[below] + distinct[below + 1]) / 2
    cuts = around_zero(np.where(middle < distinct[below + 1], middle, distinct[below]))
    return Quantised(Column(name), cuts, (distinct[0], distinct[-1]) if len(distinct) else (0, 0))


def _even_shares(counts: np.ndarray) -> np.ndarray:
    """The last value of each bin. A very common value counts only as one bin's worth, so that it wastes no others."""
    weights = counts.astype(np.float64)
    for _ in range(20):
        weights = np.minimum(weights, weights.sum() / (MOST_CUTS + 1))
    reached = np.cumsum(weights)
    ends = np.searchsorted(reached - weights / 2, reached[-1] * np.arange(1, MOST_CUTS + 1) / (MOST_CUTS + 1)) - 1
    return np.unique(ends.clip(0, len(counts) - 2))


def _commonest(name: str, parts: Sequence[pa.Array]) -> tuple:
    """As many as there are bins, in order. The rest are as missing values, in training and in scoring."""
    if not parts:
        return ()
    values = pa.concat_tables([pa.table([own], ["value"]) for own in parts], promote_options="permissive")["value"]
    counted = pc.value_counts(values.filter(pc.invert(values.is_null(nan_is_null=True))))
    table = pa.Table.from_struct_array(counted).sort_by([("counts", "descending"), ("values", "ascending")])
    try:
        kept = table["values"][: MOST_CUTS + 1].to_pylist()
        return tuple(sorted(set(map(_as_category, kept))))
    except UnicodeDecodeError:
        remedy = "declare it as uuid in input.types, or list it in input.exclude"
        raise DataError(f"column '{name}' holds bytes that are not UTF-8 text; {remedy}") from None


def _as_category(value: bytes | Decimal | CategoryValue) -> CategoryValue:
    """In a form that the model's JSON can hold. A decimal here is whole."""
    if isinstance(value, bytes):
        return value.decode()
    return int(value) if isinstance(value, Decimal) else value


class Binner:
    """Reads columns just as scoring will."""

    def __init__(self, features: Sequence[Quantised]) -> None:
        planner = BinPlanner()
        for at, own in enumerate(features):
            planner.add_search(at, own.cuts, max(1, len(own.cuts).bit_length()), MISSING)
        self._tests, self._columns = planner.plan(), [own.column for own in features]
        self.width = -(-len(features) // 8) * 8

    def bins(self, batch: pa.RecordBatch) -> np.ndarray:
        values = [ColumnReader(own, 0).numbers(batch[own.name], MatchCounts()) for own in self._columns]
        return pack(self._tests, Vectors.of(values, len(batch)), self.width)
