"""An expression of `derive`, `filter` or `score`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import ConfigError, DataError
from hedgerow.expressions.parser import joined_by_and, parse
from hedgerow.expressions.source import as_one_line
from hedgerow.expressions.terms import Columns, with_real_nulls
from hedgerow.values.indexed import Indexed

# A view of text is stored as large text, so all text is, and the type does not depend on the layout.
_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}


class Expression:
    def __init__(self, key: str, text: str, declared: Collection[str] = ()) -> None:
        """`key` names it in errors. The `declared` columns have a unit, so that a time among them is a number."""
        self._key = key
        self._declared = declared
        try:
            self.text = as_one_line(text)
            self._root, self.names = parse(self.text, declared)
        except ValueError as error:
            raise ConfigError(f"{key}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self._key, self.text, self._declared)

    def requirements(self) -> list["Expression"]:
        """The parts that `and` joins. Where any of them is false, so is the whole."""
        return [Expression(self._key, part, self._declared) for part in joined_by_and(self.text)]

    def evaluate(self, columns: Columns, rows: int) -> np.ndarray:
        """In float64, with NaN for null."""
        with self._evaluating():
            return np.broadcast_to(self._root.numbers(columns), rows)

    def truths(self, columns: Columns, rows: int) -> np.ndarray:
        """As `TRUE`, `FALSE` or `NULL`, in int8."""
        with self._evaluating():
            return np.broadcast_to(self._root.truths(columns), rows)

    def values(self, columns: Columns, rows: int) -> pa.Array:
        """In float64, or in their own type if the expression only picks among values that are not floats.

        The type follows from the columns' types alone, and null is never NaN.
        """
        with self._evaluating():
            kind = self._root.stored_type(columns)
            if kind is None or pa.types.is_floating(kind):
                return with_real_nulls(np.broadcast_to(self._root.numbers(columns), rows))
            picked = self._root.stored(columns).cast(_LARGE.get(kind, kind))
        is_constant = len(picked) != rows
        return Indexed(picked, np.zeros(rows, np.int32)).copied() if is_constant else picked

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except (ConfigError, DataError) as error:
            raise type(error)(f"{self._key}: {error}") from None
