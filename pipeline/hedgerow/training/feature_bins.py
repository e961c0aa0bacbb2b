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


class Page(NamedTuple):
    """Some of the categories of a column that has many; see many_categories.py."""

    owner: int  # the position of the column's own feature
    codes: np.ndarray  # of each bin's category


class FeatureBins(NamedTuple):
    """One feature's bins. A value's bin is the number of cuts that it exceeds, and a category's value is its code.

    Each column makes one feature. Any that are pages come after all of those.
    """

    column: Column
    cuts: np.ndarray
    is_category: bool  # whether it is split by sets of bins, or else by a threshold
    span: tuple[float, float] = (0, 0)  # of the numbers in the sample
    page: Page | None = None

    @property
    def bin_count(self) -> int:
        """How many bins it uses, apart from the missing one."""
        return len(self.cuts) + 1


def without_pages(features: Sequence[FeatureBins]) -> list[FeatureBins]:
    """Gives each column's own feature."""
    return [feature for feature in features if not feature.page]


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


def further_bytes(features: Sequence[FeatureBins]) -> dict[int, int]:
    """Maps the position of each column with too many categories for a byte to the first of its two further bytes."""
    positions = [
        position for position, feature in enumerate(features) if len(feature.column.categories or ()) > BYTE_VALUES
    ]
    first = len(features) + len(features) % 2  # even, so that no two lie in different sheets; see cpu_counter.py
    return {position: first + 2 * number for number, position in enumerate(positions)}


def cuts_between(codes: int) -> np.ndarray:
    """Gives the cuts by which each of so many codes has its own bin."""
    return np.arange(codes - 1) + 0.5


def _category_bins(name: str, parts: Sequence[pa.Array]) -> FeatureBins:
    categories = _commonest(name, [part for part in parts if part.type != pa.null()])
    return FeatureBins(Column(name, categories), cuts_between(min(len(categories), BYTE_VALUES)), is_category=True)


def _number_bins(name: str, parts: Sequence[np.ndarray]) -> FeatureBins:
    values = np.concatenate(parts)  # the work is done in place, since fresh memory costs more than sorting
    values.sort()
    values = values[: values.searchsorted(values.dtype.type(np.nan))]
    if values.dtype == np.float64:
        values.clip(-LARGEST, LARGEST, out=values)
    values[(values >= -ZERO) & (values <= ZERO)] = 0  # the model's format cannot tell these apart
    if len(values) == 0:
        return FeatureBins(Column(name), np.empty(0), is_category=False)
    # Where each distinct value starts, and then where the last one ends.
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
    counts = np.diff(starts)
    bin_ends = even_shares(counts) if len(counts) > MOST_CUTS + 1 else np.arange(len(counts) - 1)
    below = _finite(values[starts[bin_ends]])
    above = _finite(values[starts[bin_ends + 1]])
    middle = (below + above) / 2
    cuts = around_zero(np.where(middle < above, middle, below))  # between neighbouring floats, the middle may round up
    least, greatest = _finite(values[[0, -1]])
    return FeatureBins(Column(name), cuts, is_category=False, span=(least, greatest))


def _finite(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64).clip(-LARGEST, LARGEST)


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
    weights /= 2
    reached -= weights  # so it is each value's middle
    ends = np.searchsorted(reached, targets) - 1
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
        self._columns = [feature.column for feature in features]
        self._with_many_categories = list(further_bytes(features))
        self._gap = min(further_bytes(features).values(), default=len(features)) - len(features)  # bytes before those
        byte_cuts = [feature.cuts for feature in features] + [np.empty(0)] * self._gap
        byte_cuts += [cuts_between(BYTE_VALUES)] * (2 * len(self._with_many_categories))
        cut_counts = np.array([len(cuts) for cuts in byte_cuts], np.int64)
        searches = Searches(np.arange(len(byte_cuts)), cut_counts, np.concatenate([np.empty(0), *byte_cuts]))
        self._plan = BinPlanner().plan(searches, depth_for(cut_counts), MISSING)
        self.width = -(-len(byte_cuts) // 8) * 8  # bytes a row

    def bins(self, batch: pa.RecordBatch) -> np.ndarray:
        """Gives `(rows, width)` bytes: a bin for each column, any `further_bytes`, and then padding.

        The further bytes hold the low and the high digit of a category's code.
        """
        values = [reader.numbers(batch[reader.name], MatchCounts()) for reader in self._readers]
        values += values[: self._gap]  # any will do
        for position in self._with_many_categories:
            high_digits = np.floor(values[position] / BYTE_VALUES)
            values += [values[position] - high_digits * BYTE_VALUES, high_digits]
        return pack(self._plan, Vectors.of(values, len(batch)), self.width)

    @cached_property
    def _readers(self) -> list[ColumnReader]:
        """They are made in the worker, and kept, since each indexes its list of categories."""
        return [ColumnReader(column, 0) for column in self._columns]
