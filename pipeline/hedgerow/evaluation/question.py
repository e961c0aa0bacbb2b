"""Works out from the tables' columns what an evaluation is to read, and refuses what it could not judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa

from hedgerow.errors import ConfigError, DataError, Problems, some_of
from hedgerow.ranking.result import RANK, SCORE
from hedgerow.tables import declared_types
from hedgerow.tables.columns import TableColumns, order_fault
from hedgerow.tables.footers import Footer
from hedgerow.tables.result_names import PART_NAME
from hedgerow.tables.stored import StoredTable
from hedgerow.values.arrays import is_list, plain_type
from hedgerow.values.numbers import is_number
from hedgerow.values.promotion import promote


class GivenTable(NamedTuple):
    """A result or some labels, as they were given."""

    name: str  # for messages, such as "the labels holdout/"
    columns: TableColumns
    footers: Sequence[Footer] = ()  # none for a result that a job has yet to write

    @classmethod
    def of(cls, role: str, stored: StoredTable) -> "GivenTable":
        return cls(f"the {role} {stored.sources[0]}", stored.columns, stored.footers)


class Order(Enum):
    """What puts a result's items in order."""

    RANKS = auto()  # a row for each item, with its rank
    LISTS = auto()  # a row for each user, with a list of items
    SCORES = auto()  # a row for each item, from a job without `top_k`


@dataclass(frozen=True)
class ResultColumns:
    """Where a result keeps its users, items and scores."""

    name: str
    group: str | None  # without one, the result is one list
    item: str
    order: Order
    has_scores: bool


@dataclass(frozen=True)
class Options:
    """What the caller chose. A result's own first columns stand for a `group` and an `item` that are left out."""

    group: str | None = None
    item: str | None = None
    relevance: str | None = None
    k: int | None = None
    types: Mapping[str, str] = field(default_factory=dict)  # as a job's `input.types`


@dataclass(frozen=True)
class Question:
    """An evaluation whose columns have been checked. It is small, and every task gets it."""

    result: ResultColumns
    baseline: ResultColumns | None
    labels_name: str | None  # the labels name their group and item as the result does
    relevance: str | None
    k: int | None
    key_types: Mapping[str, pa.DataType]  # by the result's name for each key: a type that holds it in every table
    declared_types: Mapping[str, str]


def pose(result: GivenTable, labels: GivenTable | None, baseline: GivenTable | None, options: Options) -> Question:
    """Check the tables against each other. It raises one error with everything that is wrong."""
    problems = Problems()
    columns = _result_columns(result, *_keys_of_result(result, options), problems)
    keys = [name for name in (columns.group, columns.item) if name is not None]
    types_found = {name: _key_types(result, name, name, options.types) for name in keys}

    if labels:
        for name in keys:
            labels.columns.require(name, "a key of the labels", order_fault, problems)
            types_found[name] = _key_types(labels, name, name, options.types) | types_found[name]
        if options.relevance:
            is_declared = options.relevance in options.types
            fault = order_fault if is_declared else _number_fault
            labels.columns.require(options.relevance, "the relevance", fault, problems)
    elif options.relevance:
        problems.add(ConfigError("a relevance column needs labels"))

    baseline_columns = None
    if baseline:
        their_keys = _keys_of_baseline(baseline, keys)
        their_group = their_keys[0] if columns.group else None
        baseline_columns = _result_columns(baseline, their_group, their_keys[-1], problems)
        for name, their_name in zip(keys, their_keys, strict=True):
            types_found[name] = _key_types(baseline, their_name, name, options.types) | types_found[name]

    problems.raise_any()
    return Question(
        result=columns,
        baseline=baseline_columns,
        labels_name=labels.name if labels else None,
        relevance=options.relevance,
        k=options.k,
        key_types={name: _common_key_type(name, types_found[name], options.types) for name in keys},
        declared_types=options.types,
    )


def _leading_keys(table: GivenTable) -> list[str]:
    """A result starts with its group and its item. With no group, its rank or its score comes second."""
    first_two = list(table.columns.types)[:2]
    return list(takewhile(lambda name: name not in (RANK, SCORE), first_two))


def _keys_of_result(result: GivenTable, options: Options) -> tuple[str | None, str]:
    """Its group, if it has one, and its item."""
    unnamed = [name for name in _leading_keys(result) if name not in (options.group, options.item)]
    item = options.item or (unnamed.pop() if unnamed else None)
    if item is None:
        raise DataError(f"{result.name} does not start with a column of items; name its group and its item")
    group = options.group or (unnamed.pop(0) if unnamed else None)
    if group == item:
        raise ConfigError(f"the group and the item are both '{item}'")
    return group, item


def _keys_of_baseline(baseline: GivenTable, keys: Sequence[str]) -> Sequence[str]:
    """The result's keys if the baseline has those names, or else its own first columns."""
    leading = _leading_keys(baseline)
    if len(leading) <= len(keys) and set(keys).issubset(baseline.columns.types):
        return keys
    if len(leading) != len(keys):
        theirs = " and ".join(leading) or "nothing"
        raise DataError(f"{baseline.name} is keyed by {theirs}, but the result by {' and '.join(keys)}")
    return leading


def _result_columns(table: GivenTable, group: str | None, item: str, problems: Problems) -> ResultColumns:
    columns = table.columns
    has_scores = SCORE in columns.types
    if is_list(columns.types.get(item, pa.null())):
        order = Order.LISTS
        columns.require(item, "the lists of items", _list_fault, problems)
    else:
        order = Order.RANKS if _has_ranks(table) else Order.SCORES
        columns.require(item, "the items", order_fault, problems)
    if group is not None:
        columns.require(group, "the users", order_fault, problems)
    if order is Order.RANKS:
        columns.require(RANK, "the ranks", _number_fault, problems)
    if has_scores:
        columns.require(SCORE, "the scores", _number_list_fault if order is Order.LISTS else _number_fault, problems)
    elif order is Order.SCORES:
        problems.add(DataError(f"{table.name} has no order: it needs a column `rank` or `score`, or lists of items"))
    return ResultColumns(table.name, group, item, order, has_scores)


def _has_ranks(table: GivenTable) -> bool:
    """A job writes its ranks before its scores. A `rank` after them is a kept column, in a result that has none."""
    names = list(table.columns.types)
    is_from_a_job = any(PART_NAME.fullmatch(footer.file.path.name) for footer in table.footers)
    if is_from_a_job and SCORE in names:
        names = names[: names.index(SCORE)]
    return RANK in names


def _number_fault(kind: pa.DataType) -> str | None:
    return None if is_number(kind) else f"is {kind}, not numbers"


def _list_fault(kind: pa.DataType) -> str | None:
    return order_fault(kind.value_type) if is_list(kind) else f"is {kind}, not lists"


def _number_list_fault(kind: pa.DataType) -> str | None:
    return None if is_list(kind) and is_number(kind.value_type) else f"is {kind}, not lists of numbers"


def _key_types(table: GivenTable, stored_name: str, name: str, declared: Mapping[str, str]) -> dict[pa.DataType, str]:
    """Each type that a key has in the table, once it is as declared; each with the table's name."""
    kinds = [kind.value_type if is_list(kind) else kind for kind in table.columns.types_of(stored_name)]
    return {declared_types.convert(name, pa.nulls(0, kind), declared).type: table.name for kind in kinds}


def _common_key_type(name: str, types_found: Mapping[pa.DataType, str], declared: Mapping[str, str]) -> pa.DataType:
    """Types match as they do in a lookup's key."""
    common = promote(types_found.keys(), exactly=True, naive_is_utc=name in declared)
    if common is None:
        listing = some_of(f"{kind} in {table}" for kind, table in types_found.items())
        remedy = "declare one in a job's input.types, with --type, or with types="
        raise DataError(f"column '{name}' needs one type, but is {listing}; {remedy}")
    return plain_type(common)
