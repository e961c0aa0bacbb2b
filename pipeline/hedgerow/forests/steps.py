"""What a pipeline does to a column's numbers before its model sees them, as data, for any library.

Each step takes float64 values to float64 values, with NaN for a missing one. A category arrives as its code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

_OPERATIONS = {
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "at least": np.maximum,
    "at most": np.minimum,
}


@dataclass(frozen=True)
class Arithmetic:
    operation: Literal["add", "multiply", "divide", "at least", "at most"]
    operand: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return _OPERATIONS[self.operation](values, self.operand)


@dataclass(frozen=True)
class ToFloat32:
    """Rounds. After one operation on float32 values, that gives just what float32 arithmetic would have."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32).astype(np.float64)


@dataclass(frozen=True)
class Fill:
    """Gives a missing value this one."""

    value: float
    in_column_type: bool = False  # binding first casts the value to the type of the data's column, as Spark does

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.value, values)


@dataclass(frozen=True)
class FillApart:
    """Fills just the nulls, or just the NaNs, and leaves the others missing. Spark tells the two apart."""

    value: float
    which: Literal["nulls", "NaNs"]
    in_column_type: bool = False  # as for `Fill`

    def __call__(self, values: np.ndarray, held_nan: np.ndarray | bool = False) -> np.ndarray:
        return np.where(np.isnan(values) & (held_nan == (self.which == "NaNs")), self.value, values)


@dataclass(frozen=True)
class Replace:
    """Gives the values from `low` to `high` another, which may be NaN."""

    low: float
    high: float
    value: float
    in_column_type: bool = False  # as for `Fill`

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where((values >= self.low) & (values <= self.high), self.value, values)


@dataclass(frozen=True)
class Buckets:
    """Counts the edges that a value has reached. A missing value stays so."""

    edges: tuple[float, ...]  # ascending

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values, side="right"))


@dataclass(frozen=True)
class NegativeZeroBelowZero:
    """Makes -0.0 the next number down, since Java's binary search takes it to be less than 0.0."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where((values == 0) & np.signbit(values), np.nextafter(0, -1), values)


@dataclass(frozen=True)
class Among:
    """Gives 1 to these values, and 0 to any other: one column of a one-hot encoding."""

    members: tuple[float, ...]
    missing_too: bool = False
    keeps_missing: bool = False  # a missing value then gives neither 1 nor 0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        for_missing = np.nan if self.keeps_missing else float(self.missing_too)
        return np.where(np.isnan(values), for_missing, np.isin(values, self.members))


@dataclass(frozen=True)
class Codes:
    """Gives each of these values its position among them, and any other, or a missing one, the code `other`."""

    members: tuple[float, ...]  # at least one
    other: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        members = np.array(self.members)
        order = np.argsort(members, kind="stable")
        nearest = order.take(np.searchsorted(members[order], values), mode="clip")
        return np.where(members[nearest] == values, nearest, float(self.other))


@dataclass(frozen=True, eq=False)
class Lookup:
    """Takes each code, none of which is missing, to the value at that position."""

    values: np.ndarray

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return self.values.take(codes.astype(np.intp))


@dataclass(frozen=True)
class IfFloat32:
    """Other steps, if NumPy would make one float32 array of these of the data's columns. Binding a model settles it."""

    columns: frozenset[int]
    then: "Steps"
    otherwise: "Steps" = ()

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return through(self.otherwise, values)


Step: TypeAlias = (
    Arithmetic
    | ToFloat32
    | Fill
    | FillApart
    | Replace
    | Buckets
    | NegativeZeroBelowZero
    | Among
    | Codes
    | Lookup
    | IfFloat32
)
Steps: TypeAlias = tuple[Step, ...]


def through(steps: Sequence[Step], values: np.ndarray, held_nan: np.ndarray | bool = False) -> np.ndarray:
    """The values after each step in turn. `held_nan` says which of the missing ones were NaN, rather than null."""
    values = np.asarray(values, np.float64)
    with np.errstate(all="ignore"):
        for step in steps:
            values = step(values, held_nan) if isinstance(step, FillApart) else step(values)
    return values


def tell_nan_from_null(steps: Steps) -> bool:
    """Whether these steps may give a NaN one value and a null another."""
    for step in steps:
        if isinstance(step, FillApart):
            return True
        if isinstance(step, IfFloat32) and tell_nan_from_null(step.then + step.otherwise):
            return True
    return False


def never_falls(step: Step) -> bool:
    """Whether the step keeps values in their order, ties apart, and makes none of them missing."""
    if isinstance(step, Arithmetic):
        scales = step.operation in ("multiply", "divide")
        return bool(np.isfinite(step.operand)) and (step.operand > 0 or not scales)
    return isinstance(step, ToFloat32 | Fill | Buckets)
