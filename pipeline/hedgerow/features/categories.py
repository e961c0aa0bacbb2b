"""Finds each value's position in a model's category list."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import filled, from_numpy, from_texts, is_text, plain, to_numpy
from hedgerow.features.numbers import as_floats
from hedgerow.forests.forest import CategoryValue

UNSEEN, MISSING = -1, -2


class CategoryCoder:
    """Matches by value, whatever the column's type: the category 7 is also 7.0 and '7'."""

    def __init__(self, categories: Sequence[CategoryValue]) -> None:
        self._categories = categories
        self._tables: dict[pa.DataType, tuple[pa.Array, np.ndarray]] = {}

    def codes(self, column: pa.Array) -> np.ndarray:
        """Each row's position in the list, or `UNSEEN` or `MISSING`."""
        column = _comparable(plain(column))
        if column.type not in self._tables:
            self._tables[column.type] = self._table(column.type)
        values, codes = self._tables[column.type]
        found = codes[filled(pc.index_in(column, value_set=values), -1)]
        found[to_numpy(column.is_null(nan_is_null=True))] = MISSING
        return found

    def _table(self, kind: pa.DataType) -> tuple[pa.Array, np.ndarray]:
        """The list's values in this type, and their codes, followed by `UNSEEN`."""
        code_of: dict = {}
        # Where '07' and '7' both fit the number 7, the plainer spelling is written last, and wins.
        for code, category in sorted(enumerate(self._categories), key=lambda entry: -len(str(entry[1]))):
            code_of.update(dict.fromkeys(_spellings(category, kind), code))
        if kind == pa.large_binary():
            code_of.update({text: code for code, text in enumerate(self._categories) if isinstance(text, str)})
            values = from_texts(list(code_of)).cast(kind)
        else:
            values = from_numpy(np.array(list(code_of), _DTYPES[kind]))
        return values, np.array([*code_of.values(), UNSEEN], np.int32)


_DTYPES: dict[pa.DataType, type] = {pa.int64(): np.int64, pa.uint64(): np.uint64, pa.float64(): np.float64}


def _comparable(column: pa.Array) -> pa.Array:
    if is_text(column.type):
        return column.cast(pa.large_binary())
    if pa.types.is_integer(column.type):
        return column if column.type == pa.uint64() else column.cast(pa.int64())
    return from_numpy(as_floats(column).astype(np.float64) + 0.0)  # adding zero turns -0.0 into 0.0


def _spellings(category: CategoryValue, kind: pa.DataType) -> Iterator[CategoryValue]:
    """The values of a `_comparable` type that mean this category."""
    if kind == pa.large_binary():
        yield str(category)
        if isinstance(category, bool):
            yield str(category).lower()
        elif isinstance(category, float) and category.is_integer():
            yield str(int(category))
        return
    if isinstance(category, str):
        category = {"true": "1", "false": "0"}.get(category.lower(), category)
    with suppress(ValueError, OverflowError):
        if kind == pa.float64():
            yield float(category) + 0.0
        elif float(category).is_integer():
            digits_only = not isinstance(category, str) or category.lstrip("-").isdigit()
            yield _DTYPES[kind](int(category if digits_only else float(category))).item()
