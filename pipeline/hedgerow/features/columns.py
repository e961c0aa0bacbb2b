"""Turns one column into the numbers that a model knows it by."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.features.categories import MISSING, UNSEEN, CategoryCoder
from hedgerow.features.hashes import hash_distinct, hash_text, is_hashable
from hedgerow.forests.forest import Column
from hedgerow.values.arrays import filled, from_texts, is_text, plain_type
from hedgerow.values.numbers import as_floats, as_number, is_number, without_band
from hedgerow.values.uuids import is_uuid


@dataclass
class MatchCounts:
    """How many category values a model did and did not know, by position in `FeatureExtractor.columns`."""

    matched: defaultdict[int, int] = field(default_factory=partial(defaultdict, int))
    unseen: defaultdict[int, int] = field(default_factory=partial(defaultdict, int))

    def add(self, other: "MatchCounts") -> None:
        """Adds another's counts to these."""
        for position, count in other.matched.items():
            self.matched[position] += count
        for position, count in other.unseen.items():
            self.unseen[position] += count


class ColumnReader:
    """Turns the data for one of a model's columns into numbers. It counts categories under the key `position`."""

    def __init__(self, column: Column, position: int) -> None:
        self.name = column.name
        self._column = column
        self._position = position
        self._coder = None if column.categories is None else CategoryCoder(column.categories)
        self._must_fill = column.needs_value or column.fill is not None

    def numbers(
        self, data: pa.Array | np.ndarray, counts: MatchCounts, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns floats of shape (rows,): each row's number, category code or hash, with NaN where it is missing.

        It adds to `counts` how many rows hold a category that the model knows, and how many hold another. `weights`
        may say how many candidates each row stands for. A null in a row that stands for none is never an error.
        """
        column = self._column
        if column.hashed:
            return self._hashes(data, counts, weights)
        values = self._codes(self._coder, data, counts, weights) if self._coder else self._floats(data, weights)
        return without_band(values, column.marker) if column.marker else values

    def _floats(self, data: pa.Array | np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        values = as_floats(data)
        if self._must_fill:
            is_missing = np.isnan(values)
            if self._fills(is_missing if weights is None else weights[is_missing], is_missing):
                return np.where(is_missing, np.float64(self._fill()), values)
        return values

    def _codes(
        self, coder: CategoryCoder, data: pa.Array, counts: MatchCounts, weights: np.ndarray | None
    ) -> np.ndarray:
        """Codes each row. Where the data has a dictionary, it codes the entries, and then picks one for each row."""
        column = self._column
        if pa.types.is_dictionary(data.type) and len(data.dictionary) <= len(data):
            codes = np.append(coder.codes(data.dictionary), MISSING)
            entry_of_row = filled(data.indices.cast(pa.int64()), len(codes) - 1)
            row_counts = np.bincount(entry_of_row, weights, minlength=len(codes))
        else:
            codes = coder.codes(data)
            entry_of_row = None
            row_counts = np.broadcast_to(1, len(data)) if weights is None else weights
        counts.matched[self._position] += int(row_counts.sum(where=codes >= 0))
        counts.unseen[self._position] += int(row_counts.sum(where=codes == UNSEEN))

        if self._must_fill:
            is_missing = codes == MISSING
            if self._fills(row_counts[is_missing], is_missing):
                codes[is_missing] = coder.codes(from_texts([self._fill()]))
        if column.null_code is not None:
            codes[codes == MISSING] = column.null_code
        for_others = np.nan if column.other_code is None else column.other_code
        values = np.where(codes >= 0, codes.astype(np.float32), for_others)
        return values if entry_of_row is None else values.take(entry_of_row, mode="clip")

    def _hashes(self, data: pa.Array, counts: MatchCounts, weights: np.ndarray | None) -> np.ndarray:
        hashes, entry_of_row = hash_distinct(data)
        row_counts = np.bincount(entry_of_row, weights, minlength=len(hashes))
        is_missing = np.isnan(hashes)
        seen = self._column.seen_hashes
        if seen is not None:
            is_known = np.array([value in seen for value in hashes.tolist()])
            counts.matched[self._position] += int(row_counts[is_known].sum())
            counts.unseen[self._position] += int(row_counts[~is_known & ~is_missing].sum())
        if self._fills(row_counts[is_missing], is_missing):
            hashes[is_missing] = hash_text(self._fill().encode())
        return hashes.take(entry_of_row, mode="clip")

    def _fills(self, candidates_with_null: np.ndarray, is_missing: np.ndarray) -> bool:
        """Whether to put `_fill` in for the nulls. Without a value to put, only a candidate's null needs one."""
        return bool(candidates_with_null.any() if self._column.fill is None else is_missing.any())

    def _fill(self) -> str:
        """Returns the text of the value that stands in for a null, or raises `DataError` if there is none."""
        fill = self._column.fill
        if fill is None:
            raise DataError(
                f"column '{self.name}' holds a null, which the model's trainer refuses; "
                f"give the model the value that stood for it in training, as `fill: {{{self.name}: ...}}`"
            )
        return str(int(fill) if isinstance(fill, bool) else fill)


def type_fault(column: Column, kind: pa.DataType) -> str | None:
    """Says why a model cannot take data of this type for the column, or returns None if it can."""
    if column.hashed:
        return None if is_hashable(kind) else f"is {kind}, but a CatBoost category must be strings or integers"
    if column.categories is not None:
        if is_number(kind) or is_text(kind) or is_uuid(kind):
            return None
        # A number among the categories would be a count of some unit, which only `input.types` can give.
        if pa.types.is_temporal(plain_type(kind)) and all(as_number(value) is None for value in column.categories):
            return None
    if is_text(kind):
        return (
            "holds strings, but the model has no category list for it; "
            "give one as `categories`, or declare a number type in `input.types`"
        )
    if is_number(kind) and pa.types.is_dictionary(kind):
        return "is categorical, but the model has no list to find its codes in; give `categories`, or plain numbers"
    if pa.types.is_temporal(kind):
        return f"is {kind}; make it a number, or give the unit of its training values in `input.types`"
    return None if is_number(kind) else f"is {kind}, but the model needs numbers or categories"
