"""Evaluates a term once for each row of a table, where all that it uses comes from that table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.expressions.located import Located, gathered
from hedgerow.expressions.terms import Columns, Term
from hedgerow.values.indexed import Indexed


@dataclass(frozen=True)
class Shared(Term):
    """Gives just what its term would. A bad value in a row that no candidate has must therefore not be an error."""

    term: Term
    names: tuple[str, ...]  # of the columns that the term uses; there is at least one

    def numbers(self, columns: Columns) -> np.ndarray:
        return self._evaluated(self.term.numbers, columns)

    def truths(self, columns: Columns) -> np.ndarray:
        return self._evaluated(self.term.truths, columns)

    def stored_type(self, columns: Columns) -> pa.DataType | None:
        return self.term.stored_type(columns)

    def stored(self, columns: Columns) -> pa.Array:
        if found := self._one_table(columns):
            table, rows = found
            with suppress(DataError):
                return Located(self.term.stored(table), rows).copied()
        return self.term.stored(columns)

    def counting(self) -> Term:
        return replace(self, term=self.term.counting())

    def _evaluated(self, evaluate: Callable[[Columns], np.ndarray], columns: Columns) -> np.ndarray:
        if found := self._one_table(columns):
            table, rows = found
            with suppress(DataError):
                return gathered(evaluate(table), rows)
        return evaluate(columns)

    def _one_table(self, columns: Columns) -> tuple[Columns, np.ndarray] | None:
        """The table's columns and each candidate's row there, if it is one table with fewer rows than candidates."""
        first = columns[self.names[0]]
        if not isinstance(first, Indexed) or len(first.values) >= len(first.rows):
            return None
        table = {}
        for name in self.names:
            column = columns[name]
            if not isinstance(column, Indexed) or column.rows is not first.rows:
                return None
            table[name] = column.values
        return table, first.rows
