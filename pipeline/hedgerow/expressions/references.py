"""Terms that name stored values: a column, a field of a struct, or an element of a list."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hedgerow.errors import ConfigError, DataError, suggestion
from hedgerow.expressions.located import Located
from hedgerow.expressions.terms import LARGEST_EXACT, Columns, Term, Test
from hedgerow.expressions.truths import truths_of
from hedgerow.values.arrays import is_list, is_missing, is_text, plain, plain_type, to_numpy
from hedgerow.values.conversion import as_counts
from hedgerow.values.indexed import Indexed
from hedgerow.values.numbers import is_number
from hedgerow.values.promotion import is_exact_number


@dataclass(frozen=True)
class Reference(Term):
    name: str  # a column's name, or the text of a path into one
    must_be_exact: bool  # it feeds a test of equality or a remainder, which rounding would falsify

    def located(self, columns: Columns) -> Located:
        """Where the values lie."""
        raise NotImplementedError

    def stored_type(self, columns: Columns) -> pa.DataType:
        raise NotImplementedError

    def stored(self, columns: Columns) -> pa.Array:
        return self.located(columns).copied()

    def counting(self) -> "Reference":
        return self

    def numbers(self, columns: Columns) -> np.ndarray:
        kind = self.counting().stored_type(columns)
        if not is_number(kind):
            raise ConfigError(f"'{self.name}' is {kind}, not a number{self._remedy(kind)}")
        values = self.counting().located(columns).floats()
        if self.must_be_exact and is_exact_number(kind) and (np.abs(values) >= LARGEST_EXACT).any():
            raise DataError(
                f"column '{self.name}' holds numbers too large for exact arithmetic; "
                "compare the column itself, or its % or // by a whole number"
            )
        return values

    def truths(self, columns: Columns) -> np.ndarray:
        if pa.types.is_boolean(self.stored_type(columns)):
            return self.located(columns).converted(_truths_of_booleans)
        return super().truths(columns)

    def element_type(self, columns: Columns) -> pa.DataType:
        """The type of the elements, for a term that must be a list."""
        kind = self.stored_type(columns)
        if pa.types.is_null(kind):
            return kind
        if not is_list(kind):
            raise ConfigError(f"'{self.name}' is {kind}, not a list")
        return _stored_type(kind.value_type)

    def _remedy(self, kind: pa.DataType) -> str:
        if is_list(kind):
            return f"; take one element, as in {self.name}[0]"
        if isinstance(self, Name) and is_text(kind):
            return "; declare its type in input.types"
        if isinstance(self, Name) and pa.types.is_temporal(kind):
            return "; give its unit in input.types"
        return ""


def _truths_of_booleans(booleans: pa.Array) -> np.ndarray:
    return truths_of(to_numpy(booleans), is_missing(booleans))


def _stored_type(kind: pa.DataType) -> pa.DataType:
    """The plain type, except that a UUID stays marked as one."""
    return kind if kind == pa.uuid() else plain_type(kind)


@dataclass(frozen=True)
class Name(Reference):
    has_unit: bool = False  # it is declared, so if it is a time it can serve as a number
    is_counted: bool = False  # it does serve as one here

    def located(self, columns: Columns) -> Located:
        column = columns[self.name]
        values, rows = column if isinstance(column, Indexed) else (column, None)
        if self.is_counted and pa.types.is_temporal(plain_type(values.type)):
            values = as_counts(plain(values))
        return Located(values, rows)

    def stored_type(self, columns: Columns) -> pa.DataType:
        return _stored_type(self.located(columns).values.type)

    def counting(self) -> "Name":
        return replace(self, is_counted=True) if self.has_unit else self


@dataclass(frozen=True)
class Field(Reference):
    """`parent.field`"""

    parent: Reference
    field: str

    def located(self, columns: Columns) -> Located:
        self.stored_type(columns)  # refuses a field that is not there
        structs = self.parent.located(columns)
        return structs if pa.types.is_null(structs.values.type) else structs.field(self.field)

    def stored_type(self, columns: Columns) -> pa.DataType:
        kind = self.parent.stored_type(columns)
        if pa.types.is_null(kind):
            return kind
        if not pa.types.is_struct(kind):
            raise ConfigError(
                f"'{self.parent.name}' is {kind}, not a struct, so it has no field '{self.field}'; "
                "write col('a.b') for a column with a dot in its name"
            )
        if kind.names.count(self.field) != 1:
            hint = suggestion(self.field, kind.names) or f"; it has {', '.join(kind.names)}"
            raise ConfigError(f"'{self.parent.name}' has no single field '{self.field}'{hint}")
        return _stored_type(kind.field(self.field).type)


@dataclass(frozen=True)
class Element(Reference):
    """`parent[position]`"""

    parent: Reference
    position: int

    def located(self, columns: Columns) -> Located:
        self.stored_type(columns)  # refuses what is not a list
        return self.parent.located(columns).element(self.position)

    def stored_type(self, columns: Columns) -> pa.DataType:
        return self.parent.element_type(columns)


@dataclass(frozen=True)
class IsNull(Test):
    argument: Term

    def truths(self, columns: Columns) -> np.ndarray:
        return truths_of(self._is_missing(columns), is_null=np.array(False))

    def _is_missing(self, columns: Columns) -> np.ndarray:
        kind = self.argument.stored_type(columns)
        if kind is None:
            return np.isnan(self.argument.numbers(columns))
        if isinstance(self.argument, Reference) and pa.types.is_nested(kind):
            values, rows = self.argument.located(columns)
            return Located(values.is_null(), rows).converted(to_numpy)
        return is_missing(self.argument.stored(columns))
