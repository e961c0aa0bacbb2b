"""Finds each value's position in a model's category list."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.forests.forest import CategoryValue
from hedgerow.kernels.key_tables import table_of
from hedgerow.kernels.key_values import key_values
from hedgerow.values.arrays import filled, from_numpy, from_texts, is_text, plain, to_numpy
from hedgerow.values.conversion import convert
from hedgerow.values.numbers import as_number
from hedgerow.values.promotion import MOST_DIGITS
from hedgerow.values.uuids import UUID_BYTES, UUID_PATTERN, is_uuid, parse_uuids

UNSEEN = -1  # the code of a value that is not in the list
MISSING = -2  # the code of a null or NaN
SHORT_LIST = 256

# Gives each row's position among some values: the first if several are equal to it, and their number if none is.
Finder = Callable[[pa.Array], np.ndarray]


class CategoryCoder:
    """Gives a column's values their codes, which are their positions in one category list.

    It matches by value, whatever the column's type: the category 7 is also 7.0, '7' and the decimal 7.00.
    """

    def __init__(self, categories: Sequence[CategoryValue]) -> None:
        self._categories = categories
        self._finders: dict[pa.DataType, tuple[Finder, np.ndarray]] = {}

    def codes(self, column: pa.Array) -> np.ndarray:
        """Returns an int32 array of shape (rows,): each row's position in the list, or `UNSEEN` or `MISSING`."""
        column = _comparable(plain(column))
        if column.type not in self._finders:
            values, codes = _list_as(self._categories, column.type)
            self._finders[column.type] = finder(values), np.append(codes, UNSEEN).astype(np.int32)
        find, codes = self._finders[column.type]
        found = codes.take(find(column))
        if column.null_count or pa.types.is_floating(column.type):
            found[to_numpy(column.is_null(nan_is_null=True))] = MISSING
        return found


def finder(values: pa.Array) -> Finder:
    """Returns a `Finder` for columns of the values' type.

    Arrow's search needs no kernel compiled, but hashes all the values again for each call. So a long list gets a table.
    """
    if len(values) <= SHORT_LIST:
        return lambda column: filled(pc.index_in(column, value_set=values), len(values))
    table, _ = table_of(key_values(values))
    return lambda column: table.find(key_values(column))


def _comparable(column: pa.Array) -> pa.Array:
    """Casts a column to one of a few types, so that few tables are needed."""
    kind = column.type
    if kind == pa.large_string():
        return column.view(pa.large_binary())  # which costs a few rows far less than a cast
    if is_text(kind) or pa.types.is_null(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_boolean(kind) or (pa.types.is_integer(kind) and kind != pa.uint64()):
        return column.cast(pa.int64())
    if pa.types.is_floating(kind):
        numbers = filled(column.cast(pa.float32()) if kind == pa.float16() else column, np.nan)
        return from_numpy(numbers + 0.0)  # adding zero turns -0.0 into 0.0
    return column


def _list_as(categories: Sequence[CategoryValue], kind: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    """Returns the values of this type that mean a category, and their codes. Of equal values, the first counts."""
    if is_text(kind):
        return _as_texts(categories)
    if is_uuid(kind):
        return _as_uuids(from_texts(list(map(str, categories))))
    # Where '07' and '7' both fit the number 7, the plainer spelling wins.
    plainest_first = sorted(enumerate(categories), key=lambda entry: len(str(entry[1])))
    if pa.types.is_temporal(kind):
        return _as_times(plainest_first, kind)
    numbers = []
    for code, category in plainest_first:
        number = as_number(category)
        if number is not None:
            numbers.append((code, number))
    return _as_floats(numbers, kind) if pa.types.is_floating(kind) else _as_exact_numbers(numbers, kind)


def _as_texts(categories: Sequence[CategoryValue]) -> tuple[pa.Array, np.ndarray]:
    texts = from_texts(list(map(str, categories)))
    codes = [code for code, category in enumerate(categories) if isinstance(category, str)]
    strings = texts.take(from_numpy(np.array(codes, int)))
    spellings = []
    for code, category in enumerate(categories):
        if not isinstance(category, str):
            for spelling in _spellings(category):
                spellings.append(spelling)
                codes.append(code)
    uuids, uuid_codes = _as_uuids(texts)  # Polars writes a UUID as plain bytes
    values = [part.cast(pa.large_binary()) for part in (strings, from_texts(spellings), uuids)]
    return pa.concat_arrays(values), np.concatenate([np.array(codes, int), uuid_codes])


def _spellings(category: CategoryValue) -> Iterator[str]:
    """Yields the ways in which writers put a number or a boolean into text, as in a folder's name."""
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


def _as_uuids(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    is_uuid_text = pc.match_substring_regex(texts, UUID_PATTERN)
    codes = np.flatnonzero(to_numpy(is_uuid_text))
    if len(codes) == 0:  # parsing none would take most of a short list's time
        return pa.nulls(0, UUID_BYTES), codes
    return parse_uuids(texts.filter(is_uuid_text)), codes


def _as_times(entries: Sequence[tuple[int, CategoryValue]], kind: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    """Reads each category as a time in ISO form, or as a count of the unit that the job declares, or skips it."""
    times = [pa.nulls(0, kind)]
    codes = []
    for code, category in entries:
        with suppress(ValueError):
            value = from_texts([str(category)])
            if as_number(category) is not None:
                value = convert(value, pa.int64())
            times.append(convert(value, kind))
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
    """Keeps the numbers that an integer or decimal type holds exactly. Both store a whole count of their last digit."""
    scale = kind.scale if pa.types.is_decimal(kind) else 0
    lowest, highest = _count_limits(kind)
    stored_counts = []
    codes = []
    for code, number in entries:
        if number.is_finite() and abs(number.adjusted()) <= MOST_DIGITS:
            numerator, denominator = number.as_integer_ratio()
            count, remainder = divmod(numerator * 10**scale, denominator)
            if not remainder and lowest <= count <= highest:
                stored_counts.append(count.to_bytes(kind.byte_width, "little", signed=lowest < 0))
                codes.append(code)
    values = pa.Array.from_buffers(kind, len(codes), [None, pa.py_buffer(b"".join(stored_counts))])
    return values, np.array(codes, int)


def _count_limits(kind: pa.DataType) -> tuple[int, int]:
    """Returns the lowest and highest whole number that a decimal, uint64 or int64 stores."""
    if pa.types.is_decimal(kind):
        return 1 - 10**kind.precision, 10**kind.precision - 1
    if kind == pa.uint64():
        return 0, 2**64 - 1
    return -(2**63), 2**63 - 1
