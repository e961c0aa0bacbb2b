"""The parts of a parsed expression, each of which evaluates itself on a batch's columns.

Every term can be asked for its `numbers` or its `truths`. One that only picks among values also has a `stored_type`,
and gives them unchanged as `stored`: floats would not tell large integers apart, or hold text. A constant gives just
one value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError
from hedgerow.expressions.functions import Operation
from hedgerow.expressions.truths import as_numbers, as_truths
from hedgerow.values.arrays import from_numpy, from_texts, to_numpy
from hedgerow.values.indexed import Indexed
from hedgerow.values.numbers import as_floats
from hedgerow.values.promotion import decimal_type, digits_of, is_exact_number

Columns = Mapping[str, pa.Array | Indexed]
LiteralValue = str | int | Decimal  # `true` and `false` are Python's, and so are integers too
LARGEST_EXACT = 2**53  # float64 holds every whole number up to this


class Term:
    def numbers(self, columns: Columns) -> np.ndarray:
        """As float64, with NaN for null."""
        raise NotImplementedError

    def truths(self, columns: Columns) -> np.ndarray:
        """As `TRUE`, `FALSE` or `NULL`, in int8."""
        return as_truths(self.numbers(columns))

    def stored_type(self, columns: Columns) -> pa.DataType | None:
        """The type of the values that it picks, or None if it works out numbers. No row is read to find it."""
        return None

    def stored(self, columns: Columns) -> pa.Array:
        """The values that it picks, in the plain form of its `stored_type`, which must not be None."""
        raise NotImplementedError

    def counting(self) -> "Term":
        """The same term, but with each time that has a declared unit stored as its count."""
        return self


class Test(Term):
    """A term that works out `truths`, which take an eighth of the memory of numbers."""

    def truths(self, columns: Columns) -> np.ndarray:
        raise NotImplementedError

    def numbers(self, columns: Columns) -> np.ndarray:
        return as_numbers(self.truths(columns))


def as_operands(arrays: Sequence[pa.Array]) -> list[pa.Array | pa.Scalar]:
    """Arguments for one of Arrow's functions, which repeats a constant for every row only if it is a scalar."""
    if all(len(array) == 1 for array in arrays):
        return list(arrays)
    return [array[0] if len(array) == 1 else array for array in arrays]


def with_real_nulls(numbers: np.ndarray) -> pa.Array:
    """Floats as an Arrow array, in which each NaN is a null."""
    values = from_numpy(numbers)
    is_nan = np.isnan(numbers)
    if not is_nan.any():
        return values
    validity = pa.py_buffer(np.packbits(~is_nan, bitorder="little"))
    return pa.Array.from_buffers(values.type, len(values), [validity, values.buffers()[1]])


@dataclass(frozen=True)
class Literal(Term):
    value: LiteralValue

    def numbers(self, columns: Columns) -> np.ndarray:
        if isinstance(self.value, str):
            raise ConfigError(f"the text '{self.value}' can only be compared or picked, and is not a number")
        return np.array(float(self.value))

    def stored_type(self, columns: Columns) -> pa.DataType | None:
        match self.value:
            case str():
                return pa.large_string()
            case bool():
                return pa.bool_()
            case int(number):
                return pa.int64() if -(2**63) <= number < 2**63 else decimal_type([(len(str(abs(number))), 0)])
        return None

    def stored(self, columns: Columns) -> pa.Array:
        return from_texts([str(self.value)]).cast(self.stored_type(columns))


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

    dividend: Term  # with its times as counts
    divisor: int
    gives_remainder: bool

    def numbers(self, columns: Columns) -> np.ndarray:
        if self.stored_type(columns) is not None:
            return as_floats(self.stored(columns)).astype(np.float64, copy=False)
        divide = np.mod if self.gives_remainder else np.floor_divide
        return np.asarray(divide(self.dividend.numbers(columns), self.divisor))

    def stored_type(self, columns: Columns) -> pa.DataType | None:
        kind = self.dividend.stored_type(columns)
        if kind is None or not is_exact_number(kind):
            return None
        if pa.types.is_integer(kind):
            return kind if kind == pa.uint64() else pa.int64()
        if self.gives_remainder:
            return decimal_type([(len(str(self.divisor)), kind.scale)])
        if kind.precision > 38:
            return None  # Arrow has no type wide enough for the division
        before, after = digits_of(kind)
        return decimal_type([(before + 1 if after else before, 0)])  # -9.5 // 1 has one more digit

    def stored(self, columns: Columns) -> pa.Array:
        column = self.dividend.stored(columns)
        if pa.types.is_integer(column.type):
            return self._of_integers(column)
        return self._of_decimals(column).cast(self.stored_type(columns))

    def _of_integers(self, column: pa.Array) -> pa.Array:
        values = to_numpy(column if column.type == pa.uint64() else column.cast(pa.int64()))
        result = from_numpy(values % self.divisor if self.gives_remainder else values // self.divisor)
        if not column.null_count:
            return result
        return pc.if_else(column.is_valid(), result, pa.nulls(len(result), result.type))

    def _of_decimals(self, column: pa.Array) -> pa.Array:
        column = column.cast(pa.decimal256(column.type.precision, column.type.scale))
        (divisor,) = from_texts([str(self.divisor)]).cast(pa.decimal256(len(str(self.divisor)), 0))
        remainder = pc.modulo(column, divisor)
        if self.gives_remainder:
            return remainder
        multiple = pc.subtract(column, remainder).cast(pa.decimal256(39, 0))
        return pc.divide(multiple, divisor)
