"""Turns one column into the numbers that a model knows it by."""

from collections import Counter
from dataclasses import dataclass, field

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

    matched: Counter[int] = field(default_factory=Counter)
    unseen: Counter[int] = field(default_factory=Counter)

    def add(self, other: "MatchCounts") -> None:
        self.matched.update(other.matched)
        self.unseen.update(other.unseen)


class ColumnReader:
    def __init__(self, column: Column, position: int) -> None:
        self.name, self._column, self._position = column.name, column, position
        self._coder = None if column.categories is None else CategoryCoder(column.categories)

    def numbers(self, data: pa.Array | np.ndarray, counts: MatchCounts) -> np.ndarray:
        column = self._column
        if column.hashed:
            return self._hashes(data, counts)
        values = self._codes(self._coder, data, counts) if self._coder else self._floats(data)
        return without_band(values, column.marker) if column.marker else values

    def _floats(self, data: pa.Array | np.ndarray) -> np.ndarray:
        values, column = as_floats(data), self._column
        if (column.needs_value or column.fill is not None) and (missing := np.isnan(values)).any():
            return np.where(missing, np.float64(self._fill()), values)
        return values

    def _codes(self, coder: CategoryCoder, data: pa.Array, counts: MatchCounts) -> np.ndarray:
        """A dictionary's entries are coded, and then just picked for each row."""
        column, entries = self._column, None
        if pa.types.is_dictionary(data.type) and len(data.dictionary) <= len(data):
            codes = np.append(coder.codes(data.dictionary), MISSING)
            entries = filled(data.indices.cast(pa.int64()), len(codes) - 1)
            rows = np.bincount(entries, minlength=len(codes))
        else:
            codes, rows = coder.codes(data), np.broadcast_to(1, len(data))
        counts.matched[self._position] += int(rows.sum(where=codes >= 0))
        counts.unseen[self._position] += int(rows.sum(where=codes == UNSEEN))
        if (column.needs_value or column.fill is not None) and rows[missing := codes == MISSING].any():
            codes[missing] = coder.codes(from_texts([self._fill()]))
        if column.null_code is not None:
            codes[codes == MISSING] = column.null_code
        values = np.where(
            codes >= 0, codes.astype(np.float32), np.nan if column.other_code is None else column.other_code
        )
        return values if entries is None else values.take(entries, mode="clip")

    def _hashes(self, data: pa.Array, counts: MatchCounts) -> np.ndarray:
        hashes, positions = hash_distinct(data)
        rows = np.bincount(positions, minlength=len(hashes))
        missing = np.isnan(hashes)
        if (seen := self._column.seen_hashes) is not None:
            known = np.array([value in seen for value in hashes.tolist()])
            counts.matched[self._position] += int(rows[known].sum())
            counts.unseen[self._position] += int(rows[~known & ~missing].sum())
        if rows[missing].any():
            hashes[missing] = hash_text(self._fill().encode())
        return hashes.take(positions, mode="clip")

    def _fill(self) -> str:
        fill = self._column.fill
        if fill is None:
            raise DataError(
                f"column '{self.name}' holds a null, which the model's trainer refuses; "
                f"give the model the value that stood for it in training, as `fill: {{{self.name}: ...}}`"
            )
        return str(int(fill) if isinstance(fill, bool) else fill)


def type_fault(column: Column, kind: pa.DataType) -> str | None:
    """Why a model cannot take data of this type for the column, if it cannot."""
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
