"""Chooses each column's bins from a sample, and turns batches into one byte for each row and feature."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.bins.packing import pack
from hedgerow.bins.plan import BinPlanner, Searches, depth_for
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
BYTE_VALUES = MOST_CUTS + 1  # apart from the missing one
MOST_CATEGORIES = BYTE_VALUES**2


class FeatureBins(NamedTuple):
    """One feature's bins. A value's bin is the number of cuts that it exceeds, and a category's value is its code."""

    column: Column
    cuts: np.ndarray
    span: tuple[float, float] = (0, 0)  # of the numbers in the sample
    # A column of many categories makes two features; see many_categories.py.
    codes: np.ndarray | None = None  # in the first, the code of each bin's category
    places_of: int | None = None  # in the second, the first's position

    @property
    def is_category(self) -> bool:
        return self.column.categories is not None


def comparable(column: pa.Array, is_category: bool, rows: pa.Array) -> pa.Array | np.ndarray:
    """Takes some rows of a column, in a form that is the same whichever type their file stores them as."""
    values = plain(column).take(rows)
    if not is_category:
        return as_floats(values)
    if is_uuid(values.type):
        values = uuids_as_text(values)
    has_fraction = pa.types.is_floating(values.type) or (pa.types.is_decimal(values.type) and values.type.scale > 0)
    if pa.types.is_temporal(values.type) or has_fraction:
        return from_numpy(as_floats(values))
    return values.cast(pa.large_binary()) if is_text(values.type) else values


def quantise(name: str, parts: Sequence[pa.Array | np.ndarray], is_category: bool) -> FeatureBins:
    """Chooses a feature's bins from the parts of its sample, each of which `comparable` gave."""
    return _category_bins(name, parts) if is_category else _number_bins(name, parts)


def with_second_bytes(features: Sequence[FeatureBins]) -> list[FeatureBins]:
    """Adds a feature, after all the others, for each column that has too many categories for one byte."""
    seconds = [
        FeatureBins(Column(feature.column.name), cuts_between(BYTE_VALUES), places_of=position)
        for position, feature in enumerate(features)
        if len(feature.column.categories or ()) > BYTE_VALUES
    ]
    return [*features, *seconds]


def cuts_between(codes: int) -> np.ndarray:
    """Gives the cuts by which each of so many codes has its own bin."""
    return np.arange(codes - 1) + 0.5


def _category_bins(name: str, parts: Sequence[pa.Array]) -> FeatureBins:
    categories = _commonest(name, [part for part in parts if part.type != pa.null()])
    return FeatureBins(Column(name, categories), cuts_between(min(len(categories), BYTE_VALUES)))


def _number_bins(name: str, parts: Sequence[np.ndarray]) -> FeatureBins:
    values = np.concatenate(parts).astype(np.float64).clip(-LARGEST, LARGEST)
    values[np.abs(values) <= ZERO] = 0  # the model's format cannot tell these apart
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    bin_ends = even_shares(counts) if len(distinct) > MOST_CUTS + 1 else np.arange(len(distinct) - 1)
    below = distinct[bin_ends]
    above = distinct[bin_ends + 1]
    middle = (below + above) / 2
    cuts = around_zero(np.where(middle < above, middle, below))  # between neighbouring floats, the middle may round up
    span = (distinct[0], distinct[-1]) if len(distinct) else (0, 0)
    return FeatureBins(Column(name), cuts, span)


def even_shares(counts: np.ndarray) -> np.ndarray:
    """Deals distinct values, with these counts, into bins of like size. Gives the index that ends each but the last.

    A very common value counts only as one bin's worth, so that it wastes no others.
    """
    weights = counts.astype(np.float64)
    for _ in range(20):
        bin_worth = weights.sum() / (MOST_CUTS + 1)
        if weights.max() <= bin_worth:
            break
        weights = np.minimum(weights, bin_worth)
    reached = np.cumsum(weights)
    targets = reached[-1] * np.arange(1, MOST_CUTS + 1) / (MOST_CUTS + 1)
    ends = np.searchsorted(reached - weights / 2, targets) - 1
    return np.unique(ends.clip(0, len(counts) - 2))


def _commonest(name: str, parts: Sequence[pa.Array]) -> tuple:
    """Gives up to `MOST_CATEGORIES`, in order. The rest count as missing, in training and in scoring."""
    if not parts:
        return ()
    tables = [pa.table([part], ["value"]) for part in parts]  # since only tables are promoted to a common type
    values = pa.concat_tables(tables, promote_options="permissive")["value"]
    counted = pc.value_counts(values.filter(pc.invert(values.is_null(nan_is_null=True))))
    table = pa.Table.from_struct_array(counted).sort_by([("counts", "descending"), ("values", "ascending")])
    try:
        kept = table["values"][:MOST_CATEGORIES].to_pylist()
        return tuple(sorted(set(map(_as_category, kept))))
    except UnicodeDecodeError:
        remedy = "declare it as uuid in input.types, or list it in input.exclude"
        raise DataError(f"column '{name}' holds bytes that are not UTF-8 text; {remedy}") from None


def _as_category(value: bytes | Decimal | CategoryValue) -> CategoryValue:
    """Gives a value in a form that the model's JSON can hold. A decimal here is whole."""
    if isinstance(value, bytes):
        return value.decode()
    return int(value) if isinstance(value, Decimal) else value


class Binner:
    """Turns batches into rows of bins, reading the columns just as scoring will."""

    def __init__(self, features: Sequence[FeatureBins]) -> None:
        cut_counts = np.array([len(feature.cuts) for feature in features], np.int64)
        cuts = np.concatenate([np.empty(0), *(feature.cuts for feature in features)])
        searches = Searches(np.arange(len(features)), cut_counts, cuts)
        self._plan = BinPlanner().plan(searches, depth_for(cut_counts), MISSING)
        self._columns = [feature.column for feature in features if feature.places_of is None]
        self._with_two_bytes = [feature.places_of for feature in features if feature.places_of is not None]
        self.width = -(-len(features) // 8) * 8  # bytes a row

    def bins(self, batch: pa.RecordBatch) -> np.ndarray:
        """Gives `(rows, width)` bytes, with a bin for each feature and then padding."""
        values = [reader.numbers(batch[reader.name], MatchCounts()) for reader in self._readers]
        for position in self._with_two_bytes:
            high_digits = np.floor(values[position] / BYTE_VALUES)
            values[position] = values[position] - high_digits * BYTE_VALUES
            values.append(high_digits)
        return pack(self._plan, Vectors.of(values, len(batch)), self.width)

    @cached_property
    def _readers(self) -> list[ColumnReader]:
        """They are made in the worker, and kept, since each indexes its list of categories."""
        return [ColumnReader(column, 0) for column in self._columns]
