"""Terms that pick one of several values for each row, and keep their type if the branches agree on one."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError, DataError
from hedgerow.expressions.functions import coalesce
from hedgerow.expressions.terms import Columns, Literal, Term, as_operands
from hedgerow.expressions.truths import NULL, TRUE, null_where
from hedgerow.values.arrays import from_numpy, from_texts, plain_type
from hedgerow.values.conversion import convert
from hedgerow.values.numbers import is_number
from hedgerow.values.promotion import decimal_type, digits_of, is_exact_number, promote


@dataclass(frozen=True)
class Pick(Term):
    branches: tuple[Term, ...]

    def counting(self) -> Self:
        return replace(self, branches=tuple(branch.counting() for branch in self.branches))

    def stored_type(self, columns: Columns) -> pa.DataType | None:
        return self._agreement(columns)[1]

    def _stored_branches(self, columns: Columns) -> Iterator[pa.Array]:
        """Each branch's values, in the type on which they agree."""
        branches, kind = self._agreement(columns)
        for branch in branches:
            values = branch.stored(columns)
            try:
                yield convert(values, kind)
            except ValueError as error:
                fault = ConfigError if isinstance(branch, Literal) else DataError
                raise fault(f"cannot pick between {values.type} and {kind}: {error}") from None

    def _agreement(self, columns: Columns) -> tuple[tuple[Term, ...], pa.DataType | None]:
        """The branches and the type that holds them all, which is None if only floats do."""
        kinds = [branch.stored_type(columns) for branch in self.branches]
        others = [kind for kind in kinds if kind is not None and not is_number(kind)]
        if any(map(pa.types.is_nested, others)):
            raise ConfigError("cannot pick between lists or structs; pick between their elements, fields or products")
        if not any(kind is None or pa.types.is_floating(kind) for kind in kinds):
            agreed = _common_type(self.branches, kinds)
            if agreed is not None:
                return self.branches, agreed
        if not others:
            return self.branches, None
        if self.counting() != self:
            return self.counting()._agreement(columns)
        names = dict.fromkeys(str(kind or pa.float64()) for kind in kinds)
        raise ConfigError(f"cannot pick between {' and '.join(names)}; every branch must be of one kind")


@dataclass(frozen=True)
class Choice(Pick):
    """`a if test else b`, and `where(test, a, b)`"""

    test: Term

    def numbers(self, columns: Columns) -> np.ndarray:
        truths = self.test.truths(columns)
        chosen, otherwise = (branch.numbers(columns) for branch in self.branches)
        return null_where(np.where(truths == TRUE, chosen, otherwise), truths)

    def stored(self, columns: Columns) -> pa.Array:
        truths = np.atleast_1d(self.test.truths(columns))
        test = pc.if_else(from_numpy(truths != NULL), from_numpy(truths == TRUE), pa.nulls(len(truths), pa.bool_()))
        return pc.if_else(*as_operands([test, *self._stored_branches(columns)]))


@dataclass(frozen=True)
class Coalesce(Pick):
    """The first branch that is not null."""

    def numbers(self, columns: Columns) -> np.ndarray:
        return reduce(coalesce, (branch.numbers(columns) for branch in self.branches))

    def stored(self, columns: Columns) -> pa.Array:
        return reduce(lambda first, second: pc.coalesce(*as_operands([first, second])), self._stored_branches(columns))


def _common_type(branches: tuple[Term, ...], kinds: list[pa.DataType]) -> pa.DataType | None:
    """The type that holds every branch exactly. A constant takes the type of the columns, if that can hold it."""
    column_kinds = {kind for branch, kind in zip(branches, kinds, strict=True) if not isinstance(branch, Literal)}
    common = _holding(column_kinds)
    for branch, kind in zip(branches, kinds, strict=True):
        if common is not None and isinstance(branch, Literal) and not _can_hold(common, branch):
            common = _holding({common, kind})
    return common


def _can_hold(kind: pa.DataType, constant: Literal) -> bool:
    """Text is taken to spell a time or a UUID, and is refused later if it does not."""
    if isinstance(constant.value, str):
        return not is_number(kind) and not pa.types.is_duration(kind)
    if not is_exact_number(kind):
        return False
    try:
        convert(from_texts([str(int(constant.value))]), kind)
    except ValueError:
        return False
    return True


def _holding(kinds: Collection[pa.DataType]) -> pa.DataType | None:
    kinds = set(kinds) - {pa.null()}
    if len(kinds) == 1:
        return next(iter(kinds))
    if pa.uint64() in kinds and all(map(is_exact_number, kinds)) and not all(map(pa.types.is_unsigned_integer, kinds)):
        return decimal_type([digits_of(kind) for kind in kinds])  # no integer type holds both signs and all 64 bits
    common = promote(kinds, exactly=True)
    return pa.uuid() if pa.uuid() in kinds and common == plain_type(pa.uuid()) else common
