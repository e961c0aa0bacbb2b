"""Comparisons, made in a type that holds both sides exactly."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError, DataError
from hedgerow.expressions.terms import LARGEST_EXACT, Columns, Literal, LiteralValue, Term, Test, as_operands
from hedgerow.expressions.truths import truths_of
from hedgerow.values.arrays import from_numpy, from_texts, is_missing, is_text, to_numpy
from hedgerow.values.conversion import convert
from hedgerow.values.numbers import as_floats, as_number, is_number
from hedgerow.values.promotion import decimal_type, digits_of, is_exact_number, promote
from hedgerow.values.uuids import UUID_BYTES, UUID_PATTERN, holds_16_bytes, uuids_as_text

_MIRRORED = {"less": "greater", "less_equal": "greater_equal", "greater": "less", "greater_equal": "less_equal"}


@dataclass(frozen=True)
class Comparison(Test):
    function: str  # Arrow's name for it
    left: Term
    right: Term

    def truths(self, columns: Columns) -> np.ndarray:
        if isinstance(self.left, Literal) and not isinstance(self.right, Literal):
            return Comparison(_MIRRORED.get(self.function, self.function), self.right, self.left).truths(columns)
        left, right = in_one_type(self.left, self.right, columns)
        is_true = to_numpy(pc.call_function(self.function, as_operands([left, right])))
        return truths_of(is_true, is_missing(left) | is_missing(right))


@dataclass(frozen=True)
class Membership(Test):
    """`subject in (...)`, for a list of constants. It takes one pass, however long the list."""

    subject: Term
    choices: tuple[LiteralValue, ...] = field(repr=False)

    def truths(self, columns: Columns) -> np.ndarray:
        subject, choices = _beside_literals(self.subject, self.choices, columns)
        if pa.types.is_floating(subject.type):  # Arrow's sets tell -0.0 from 0.0
            subject, choices = from_numpy(to_numpy(subject) + 0.0), from_numpy(to_numpy(choices) + 0.0)
        return truths_of(to_numpy(pc.is_in(subject, value_set=choices)), is_missing(subject))


def in_one_type(left: Term, right: Term, columns: Columns) -> tuple[pa.Array, pa.Array]:
    """Two terms' values, in a type in which they can be compared. If just one is a constant, it must be `right`."""
    if isinstance(right, Literal):
        return _beside_literals(left, [right.value], columns)
    return _beside_each_other(left, right, columns)


def _floats(term: Term, columns: Columns) -> pa.Array:
    return from_numpy(np.atleast_1d(term.numbers(columns)).astype(np.float64, copy=False))


def _all_null(term: Term, columns: Columns) -> pa.Array:
    return from_numpy(np.full(len(term.stored(columns)), np.nan))


def _beside_literals(term: Term, values: Sequence[LiteralValue], columns: Columns) -> tuple[pa.Array, pa.Array]:
    """A term's values and some constants, in one type."""
    kind = term.stored_type(columns)
    if kind == pa.null():
        return _floats(term, columns), from_numpy(np.zeros(len(values)))
    texts = [value for value in values if isinstance(value, str)]
    if kind is not None and not is_number(kind) and len(texts) == len(values):
        return _beside_texts(term.stored(columns), texts)
    term = term.counting()
    kind = term.stored_type(columns)
    if kind is not None and not is_number(kind):
        remedy = "put the value in quotes, or declare the column's type in input.types"
        raise ConfigError(f"{kind} cannot be compared with a number; {remedy}")
    column = _floats(term, columns) if kind is None else term.stored(columns)
    return _beside_numbers(column, [_number(value) for value in values])


def _number(value: LiteralValue) -> Decimal:
    number = as_number(value) if isinstance(value, str) else Decimal(value)
    if number is None or not number.is_finite():
        raise ConfigError(f"a number cannot be compared with the text '{value}'")
    return number


def _beside_numbers(column: pa.Array, numbers: Sequence[Decimal]) -> tuple[pa.Array, pa.Array]:
    floats = np.array([float(number) for number in numbers])
    is_beyond_floats = pa.types.is_decimal(column.type) or np.abs(floats).max() >= LARGEST_EXACT
    if is_exact_number(column.type) and is_beyond_floats:
        digits = [(number.adjusted() + 1, -int(number.as_tuple().exponent)) for number in numbers]
        if kind := decimal_type([digits_of(column.type), *digits]):
            constants = from_texts([f"{number:f}" for number in numbers]).cast(kind)
            with suppress(ValueError):  # the column's own type is quicker, if it holds them
                return column, convert(constants, column.type)
            return convert(column, kind), constants
    if column.type in (pa.float32(), pa.float16()):  # or a stored 0.1 would not equal 0.1
        narrow = floats.astype(f"f{column.type.byte_width}")
        floats = np.where(floats == np.rint(floats), floats, narrow)
    if not pa.types.is_integer(column.type):
        column = from_numpy(as_floats(column))
    in_column_type = floats.astype(to_numpy(column).dtype)
    if np.array_equal(in_column_type, floats):  # so the column need not be converted
        return column, from_numpy(in_column_type)
    return from_numpy(as_floats(column).astype(np.float64, copy=False)), from_numpy(floats)


def _beside_texts(column: pa.Array, texts: Sequence[str]) -> tuple[pa.Array, pa.Array]:
    kind = column.type
    if kind in (pa.binary(), pa.large_binary()) and any(re.match(UUID_PATTERN, text) for text in texts):
        return _with_uuids_spelt_out(column), from_texts([_usual_form(text) for text in texts]).cast(pa.large_binary())
    if pa.types.is_duration(kind):
        raise ConfigError(f"{kind} cannot be compared with text; give its unit in input.types, and use a number")
    constants = from_texts(texts)
    try:
        if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.unit in ("s", "ms")):
            kind = pa.timestamp("us", getattr(kind, "tz", None))  # the text may be finer than the column
        return convert(column, kind), convert(constants, kind)
    except ValueError as error:
        raise ConfigError(f"{column.type} cannot be compared with this text: {error}") from None


def _with_uuids_spelt_out(column: pa.Array) -> pa.Array:
    """Polars writes a UUID as plain bytes."""
    column = column.cast(pa.large_binary())
    is_raw = from_numpy(holds_16_bytes(column))
    texts = uuids_as_text(column.filter(is_raw).cast(UUID_BYTES))
    return pc.replace_with_mask(column, is_raw, texts.cast(pa.large_binary()))


def _usual_form(text: str) -> str:
    return text.lower() if re.match(UUID_PATTERN, text) and "-" in text else text


def _beside_each_other(left: Term, right: Term, columns: Columns) -> tuple[pa.Array, pa.Array]:
    """Two terms' values, in one type."""
    kinds = {left.stored_type(columns), right.stored_type(columns)}
    if None in kinds:
        return _floats(left, columns), _floats(right, columns)
    if pa.null() in kinds:
        return _all_null(left, columns), _all_null(right, columns)
    if any(map(is_number, kinds)):
        left = left.counting()
        right = right.counting()
    left_type = left.stored_type(columns)
    right_type = right.stored_type(columns)
    kinds = {left_type, right_type}
    if None in kinds:
        return _floats(left, columns), _floats(right, columns)
    if all(map(is_exact_number, kinds)) and pa.uint64() in kinds:
        kind = decimal_type([digits_of(kind) for kind in kinds])  # no integer type holds both signs and all 64 bits
    elif pa.float32() in kinds and any(map(pa.types.is_decimal, kinds)):
        kind = pa.float32()  # as for a constant
    elif all(map(is_number, kinds)) and not all(map(is_exact_number, kinds)):
        return _floats(left, columns), _floats(right, columns)
    else:
        kind = promote(kinds, exactly=True)
    if kind is None or pa.types.is_nested(kind):
        hint = "; declare the type of the text in input.types" if any(map(is_text, kinds)) else ""
        raise ConfigError(f"{left_type} cannot be compared with {right_type}{hint}")
    try:
        return convert(left.stored(columns), kind), convert(right.stored(columns), kind)
    except ValueError as error:
        raise DataError(f"{left_type} cannot be compared with {right_type}: {error}") from None
