"""The parts of a parsed expression, each of which evaluates itself on a batch's columns."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import filled, from_numpy, from_texts, is_text, plain, to_numpy
from hedgerow.errors import ConfigError
from hedgerow.features.numbers import as_floats, is_number
from hedgerow.ranking.functions import Operation

Columns = Mapping[str, pa.Array]
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


class Term:
    def numbers(self, columns: Columns) -> np.ndarray:
        """As float64, with NaN for null."""
        raise NotImplementedError

    def stored(self, columns: Columns) -> pa.Array | None:
        """In its own type, if it has one: floats would not tell large integers apart, or hold a string."""
        return None


@dataclass(frozen=True)
class Name(Term):
    name: str
    counts_time: bool  # its unit is declared

    def numbers(self, columns: Columns) -> np.ndarray:
        kind = columns[self.name].type
        if not (is_number(kind) or (self.counts_time and pa.types.is_temporal(kind))):
            raise ConfigError(f"'{self.name}' is {kind}, not a number")
        return as_floats(columns[self.name]).astype(np.float64, copy=False)

    def stored(self, columns: Columns) -> pa.Array:
        return plain(columns[self.name])


@dataclass(frozen=True)
class Literal(Term):
    value: str | float

    def numbers(self, columns: Columns) -> np.ndarray:
        if isinstance(self.value, str):
            raise ConfigError(f"the text '{self.value}' can only be compared with a column of strings or times")
        return np.array(self.value, np.float64)

    def stored(self, columns: Columns) -> pa.Array | None:
        if isinstance(self.value, str):
            return from_texts([self.value])
        return (
            from_numpy(np.array([self.value])) if type(self.value) is int and -(2**63) <= self.value < 2**64 else None
        )


@dataclass(frozen=True)
class Call(Term):
    operation: Operation
    arguments: tuple[Term, ...]

    def numbers(self, columns: Columns) -> np.ndarray:
        return np.asarray(self.operation(*(argument.numbers(columns) for argument in self.arguments)))


@dataclass(frozen=True)
class Remainder(Term):
    """Exact for an integer column, so that `user_id % 100` samples users whatever the size of their ids."""

    dividend: Term
    divisor: int

    def numbers(self, columns: Columns) -> np.ndarray:
        column = self.dividend.stored(columns)
        if not isinstance(self.dividend, Name) or column is None or not pa.types.is_integer(column.type):
            return self.dividend.numbers(columns) % self.divisor
        wide = to_numpy(column if column.type == pa.uint64() else column.cast(pa.int64()))
        return np.where(to_numpy(column.is_valid()), wide % self.divisor, np.nan)


@dataclass(frozen=True)
class IsNull(Term):
    argument: Term

    def numbers(self, columns: Columns) -> np.ndarray:
        if isinstance(self.argument, Name):
            return to_numpy(self.argument.stored(columns).is_null(nan_is_null=True)).astype(np.float64)
        return np.isnan(self.argument.numbers(columns)).astype(np.float64)


@dataclass(frozen=True)
class Comparison(Term):
    kind: str
    left: Term
    right: Term

    def numbers(self, columns: Columns) -> np.ndarray:
        sides = self.left, self.right
        stored = [side.stored(columns) for side in sides]
        types = [own.type for own in stored if own is not None]
        if pa.null() in types:
            return np.array(np.nan)
        is_exact = (
            any(map(is_text, types)) or all(map(pa.types.is_integer, types)) or all(map(pa.types.is_temporal, types))
        )
        if len(types) == 2 and is_exact:
            return self._exactly(*stored)
        a, b = (side.numbers(columns) for side in sides)
        if pa.float32() in types and any(isinstance(side, Literal) for side in sides):
            a, b = a.astype(np.float32), b.astype(np.float32)  # or a stored 0.1 would not equal 0.1
        return np.where(np.isnan(a) | np.isnan(b), np.nan, getattr(operator, self.kind)(a, b))

    def _exactly(self, a: pa.Array, b: pa.Array) -> np.ndarray:
        def operand(term: Term, own: pa.Array, other: pa.DataType) -> pa.Array | pa.Scalar:
            if pa.types.is_integer(own.type) and pa.uint64() in (a.type, b.type):
                own = own.cast(pa.decimal128(20, 0))  # no integer type holds both signs and all 64 bits
            elif isinstance(term, Literal) and is_text(own.type) and pa.types.is_temporal(other):
                has_zone = pa.types.is_timestamp(other) and other.tz and re.search(r":.*[-+Z]", own[0].as_py())
                own = own.cast(
                    pa.timestamp(other.unit) if pa.types.is_timestamp(other) and not has_zone else other
                ).cast(other)
            return own[0] if isinstance(term, Literal) else own

        try:
            truths = pc.call_function(
                COMPARISONS[self.kind], [operand(self.left, a, b.type), operand(self.right, b, a.type)]
            )
        except pa.ArrowNotImplementedError:
            raise ConfigError(f"{a.type} cannot be compared with {b.type}") from None
        except pa.ArrowInvalid as error:
            raise ConfigError(str(error)) from None
        return (
            np.array(float(truths.as_py()))
            if isinstance(truths, pa.Scalar)
            else filled(truths, np.nan).astype(np.float64)
        )
