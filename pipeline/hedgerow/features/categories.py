"""Finds each value's position in a model's category list."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.forests.forest import CategoryValue
from hedgerow.values.arrays import filled, from_numpy, from_texts, is_text, plain, to_numpy
from hedgerow.values.conversion import convert
from hedgerow.values.numbers import as_number
from hedgerow.values.promotion import MOST_DIGITS
from hedgerow.values.uuids import UUID_PATTERN, is_uuid, parse_uuids

UNSEEN, MISSING = -1, -2


class CategoryCoder:
    """Matches by value, whatever the column's type: the category 7 is also 7.0, '7' and the decimal 7.00."""

    def __init__(self, categories: Sequence[CategoryValue]) -> None:
        self._categories = categories
        self._tables: dict[pa.DataType, tuple[pa.Array, np.ndarray]] = {}

    def codes(self, column: pa.Array) -> np.ndarray:
        """Each row's position in the list, or `UNSEEN` or `MISSING`."""
        column = _comparable(plain(column))
        if column.type not in self._tables:
            values, codes = _list_as(self._categories, column.type)
            self._tables[column.type] = values, np.append(codes, UNSEEN).astype(np.int32)
        values, codes = self._tables[column.type]
        found = codes[filled(pc.index_in(column, value_set=values), -1)]
        found[to_numpy(column.is_null(nan_is_null=True))] = MISSING
        return found


def _comparable(column: pa.Array) -> pa.Array:
    """In one of a few types, so that few tables are needed."""
    kind = column.type
    if is_text(kind) or pa.types.is_null(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_boolean(kind) or (pa.types.is_integer(kind) and kind != pa.uint64()):
        return column.cast(pa.int64())
    if pa.types.is_floating(kind):
        numbers = filled(column.cast(pa.float32()) if kind == pa.float16() else column, np.nan)
        return from_numpy(numbers + 0.0)  # adding zero turns -0.0 into 0.0
    return column


def _list_as(categories: Sequence[CategoryValue], kind: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    """The values of this type that mean a category, and their codes. Of equal values, the first counts."""
    if is_text(kind):
        return _as_texts(categories)
    # Where '07' and '7' both fit the number 7, the plainer spelling wins.
    plainest_first = sorted(enumerate(categories), key=lambda entry: len(str(entry[1])))
    if is_uuid(kind):
        return _as_uuids(categories)
    if pa.types.is_temporal(kind):
        return _as_times(plainest_first, kind)
    numbers = [(code, number) for code, category in plainest_first if (number := as_number(category)) is not None]
    return _as_floats(numbers, kind) if pa.types.is_floating(kind) else _as_exact_numbers(numbers, kind)


def _as_texts(categories: Sequence[CategoryValue]) -> tuple[pa.Array, np.ndarray]:
    entries = [(code, category) for code, category in enumerate(categories) if isinstance(category, str)]
    entries += [(code, text) for code, category in enumerate(categories) for text in _spellings(category)]
    texts = from_texts([text for _, text in entries]).cast(pa.large_binary())
    uuids, uuid_codes = _as_uuids(categories)  # Polars writes a UUID as plain bytes
    codes = np.array([code for code, _ in entries], int)
    return pa.concat_arrays([texts, uuids.cast(pa.large_binary())]), np.concatenate([codes, uuid_codes])


def _spellings(category: CategoryValue) -> Iterator[str]:
    """How writers put a number or a truth into text, as in a folder's name."""
    if isinstance(category, bool):
        yield from (str(category), str(category).lower())
    elif isinstance(category, int) or (isinstance(category, float) and category.is_integer()):
        yield from (str(category), str(int(category)), f"{int(category)}.0")
    elif isinstance(category, float):
        yield str(category)
        with np.errstate(over="ignore"):
            narrow = np.float32(category)
        if float(narrow) == category:
            yield str(narrow)


def _as_uuids(categories: Sequence[CategoryValue]) -> tuple[pa.Array, np.ndarray]:
    texts = from_texts([str(category) for category in categories])
    is_uuid_text = pc.match_substring_regex(texts, UUID_PATTERN)
    return parse_uuids(texts.filter(is_uuid_text)), np.flatnonzero(to_numpy(is_uuid_text))


def _as_times(entries: Sequence[tuple[int, CategoryValue]], kind: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    """A category is a time in ISO form, or a count of the unit that the job declares."""
    times, codes = [pa.nulls(0, kind)], []
    for code, category in entries:
        with suppress(ValueError):
            value = from_texts([str(category)])
            times.append(convert(value if as_number(category) is None else convert(value, pa.int64()), kind))
            codes.append(code)
    return pa.concat_arrays(times), np.array(codes, int)


def _as_floats(entries: Sequence[tuple[int, Decimal]], kind: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    codes = np.array([code for code, _ in entries], int)
    numbers = np.array([float(number) for _, number in entries]) + 0.0
    if kind == pa.float64():
        return from_numpy(numbers), codes
    # A float32 is its exact value, and also the short decimal that it is printed as: Spark stores 0.1f as "0.1".
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    exact = np.flatnonzero(narrow == numbers)
    printed = np.flatnonzero(narrow.astype(str).astype(np.float64) == numbers)
    chosen = np.concatenate([exact, printed])
    return from_numpy(narrow[chosen]), codes[chosen]


def _as_exact_numbers(entries: Sequence[tuple[int, Decimal]], kind: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    if pa.types.is_decimal(kind):
        scale, lowest, highest = kind.scale, 1 - 10**kind.precision, 10**kind.precision - 1
    else:
        scale, lowest, highest = (0, 0, 2**64 - 1) if kind == pa.uint64() else (0, -(2**63), 2**63 - 1)
    units, codes = [], []
    for code, number in entries:
        if number.is_finite() and abs(number.adjusted()) <= MOST_DIGITS:
            numerator, denominator = number.as_integer_ratio()
            count, rest = divmod(numerator * 10**scale, denominator)
            if not rest and lowest <= count <= highest:
                units.append(count.to_bytes(kind.byte_width, "little", signed=lowest < 0))
                codes.append(code)
    return pa.Array.from_buffers(kind, len(units), [None, pa.py_buffer(b"".join(units))]), np.array(codes, int)
