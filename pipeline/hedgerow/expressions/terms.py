"""The parts of a parsed expression, each of which evaluates itself on a batch's columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError, DataError
from hedgerow.expressions.functions import Operation
from hedgerow.values.arrays import from_numpy, from_texts, is_text, plain, to_numpy
from hedgerow.values.conversion import as_counts
from hedgerow.values.indexed import Indexed
from hedgerow.values.numbers import as_floats, is_number
from hedgerow.values.promotion import is_exact_number

Columns = Mapping[str, pa.Array | Indexed]
LiteralValue = str | int | Decimal
LARGEST_EXACT = 2**53  # float64 holds every whole number up to this


class Term:
    def numbers(self, columns: Columns) -> np.ndarray:
        """As float64, with NaN for null."""
        raise NotImplementedError

    def stored(self, columns: Columns) -> pa.Array | None:
        """In its own type, if it has one: floats would not tell large integers apart, or hold a string."""
        return None

    def stored_number(self, columns: Columns) -> pa.Array | None:
        """As `stored`, but a time in a declared unit is its count."""
        return self.stored(columns)


@dataclass(frozen=True)
class Name(Term):
    name: str
    counts_time: bool  # its unit is declared
    must_be_exact: bool  # it feeds a test of equality or a remainder, which rounding would falsify

    def numbers(self, columns: Columns) -> np.ndarray:
        column = self.stored_number(columns)
        if not is_number(column.type):
            remedy = "declare its type in input.types" if is_text(column.type) else "give its unit in input.types"
            hint = f"; {remedy}" if is_text(column.type) or pa.types.is_temporal(column.type) else ""
            raise ConfigError(f"'{self.name}' is {column.type}, not a number{hint}")
        values = as_floats(column).astype(np.float64, copy=False)
        if self.must_be_exact and is_exact_number(column.type) and (np.abs(values) >= LARGEST_EXACT).any():
            raise DataError(
                f"column '{self.name}' holds numbers too large for exact arithmetic; "
                "compare the column itself, or its % or // by a whole number"
            )
        return values

    def stored(self, columns: Columns) -> pa.Array:
        column = columns[self.name]
        return plain(column.copied() if isinstance(column, Indexed) else column)

    def stored_number(self, columns: Columns) -> pa.Array:
        column = self.stored(columns)
        return as_counts(column) if self.counts_time and pa.types.is_temporal(column.type) else column


@dataclass(frozen=True)
class Literal(Term):
    value: LiteralValue

    def numbers(self, columns: Columns) -> np.ndarray:
        if isinstance(self.value, str):
            raise ConfigError(f"the text '{self.value}' can only be compared with a column")
        return np.array(float(self.value))

    def stored(self, columns: Columns) -> pa.Array | None:
        return from_texts([self.value]) if isinstance(self.value, str) else None


@dataclass(frozen=True)
class Call(Term):
    operation: Operation
    arguments: tuple[Term, ...]

    def numbers(self, columns: Columns) -> np.ndarray:
        return np.asarray(self.operation(*(argument.numbers(columns) for argument in self.arguments)))


@dataclass(frozen=True)
class Chain(Term):
    """Joins any number of terms two at a time, so that only two of their values are in memory at once."""

    operation: Operation
    arguments: tuple[Term, ...]

    def numbers(self, columns: Columns) -> np.ndarray:
        return np.asarray(reduce(self.operation, (argument.numbers(columns) for argument in self.arguments)))


@dataclass(frozen=True)
class WholeDivision(Term):
    """`%` or `//` by a whole number. It is exact, so `user_id % 100` samples users whatever the size of their ids."""

    dividend: Term
    divisor: int
    gives_remainder: bool

    def numbers(self, columns: Columns) -> np.ndarray:
        if (exact := self.stored(columns)) is not None:
            return as_floats(exact).astype(np.float64, copy=False)
        divide = np.mod if self.gives_remainder else np.floor_divide
        return np.asarray(divide(self.dividend.numbers(columns), self.divisor))

    def stored(self, columns: Columns) -> pa.Array | None:
        column = self.dividend.stored_number(columns)
        if column is None or not is_exact_number(column.type):
            return None
        return self._of_integers(column) if pa.types.is_integer(column.type) else self._of_decimals(column)

    def _of_integers(self, column: pa.Array) -> pa.Array:
        values = to_numpy(column if column.type == pa.uint64() else column.cast(pa.int64()))
        result = from_numpy(values % self.divisor if self.gives_remainder else values // self.divisor)
        return pc.if_else(column.is_valid(), result, pa.nulls(len(result), result.type))

    def _of_decimals(self, column: pa.Array) -> pa.Array | None:
        kind = column.type
        if kind.precision > 38 and not self.gives_remainder:
            return None  # Arrow has no type wide enough for the division
        column = column.cast(pa.decimal256(kind.precision, kind.scale))
        (divisor,) = from_texts([str(self.divisor)]).cast(pa.decimal256(len(str(self.divisor)), 0))
        remainder = pc.modulo(column, divisor)
        if self.gives_remainder:
            return remainder
        multiple = pc.subtract(column, remainder).cast(pa.decimal256(39, 0))
        return pc.divide(multiple, divisor).cast(pa.decimal256(39, 0))


@dataclass(frozen=True)
class IsNull(Term):
    argument: Term

    def numbers(self, columns: Columns) -> np.ndarray:
        if isinstance(self.argument, Name):
            return to_numpy(self.argument.stored(columns).is_null(nan_is_null=True)).astype(np.float64)
        return np.isnan(self.argument.numbers(columns)).astype(np.float64)
