"""The matrix that passes between a pipeline's steps, as a recipe for each of its columns. It is never built."""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow.forests.forest import Column, Input
from hedgerow.forests.preprocessing import followed_by
from hedgerow.forests.steps import Among, IfFloat32, Step, Steps, ToFloat32, through

UNSEEN = object()  # stands for every value that no step knows


def sklearn_release() -> tuple[int, ...]:
    """The major and minor version of the installed scikit-learn. Its objects score by that version's rules."""
    import sklearn

    return tuple(map(int, sklearn.__version__.split(".")[:2]))


def transform_with(transformer: Any, rows: Any, **settings: Any) -> Any:
    """What a copy of the transformer, with these settings, makes of an array. It never gives a frame."""
    changed = copy.copy(transformer)
    vars(changed).update(settings, _sklearn_output_config={"transform": "default"})
    with warnings.catch_warnings(action="ignore"):  # of unknown values, and that the array has no names
        return changed.transform(rows)


def is_null(value: Any) -> bool:
    """Whether it is None, NaN or pandas's NA."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ == "NAType"


@dataclass(frozen=True)
class Slot:
    """One column of the matrix."""

    made: Input  # as a number
    # While only imputers have touched it, it may yet prove to be a category. These are their old and new values.
    swaps: tuple[tuple[Any, Any], ...] | None = ()
    # It is float32 if these of the pipeline's columns are. With none it always is, and with None never.
    float32_with: frozenset[int] | None = None

    def after(self, *steps: Step) -> "Slot":
        return replace(self, made=followed_by(self.made, *steps), swaps=None)

    def as_number(self) -> "Slot":
        """Itself, once it is sure that `made` has all that was done to it."""
        if any(isinstance(value, str) for swap in self.swaps or () for value in swap):
            raise ValueError("it imputes text in a column that it then takes as a number")
        return self

    def as_codes(self, categories: list[Any]) -> tuple[Input, list[Any]]:
        """An input that gives codes, and this column's value for each code. A later step knows these `categories`."""
        if self.swaps is not None:
            return self._listed(categories)
        source, reading = self.made
        for position in reversed(range(len(reading.steps))):
            if isinstance(reading.steps[position], Among):
                zero_or_one = reading._replace(steps=reading.steps[: position + 1])
                return Input(source, zero_or_one), through(reading.steps[position + 1 :], np.arange(2)).tolist()
        if reading.categories is None:
            raise ValueError("it takes computed numbers for categories; encode a column before any scaler")
        codes = np.arange(len(reading.categories) + 2)
        return Input(source, reading._replace(steps=())), through(reading.steps, codes).tolist()

    def _listed(self, categories: list[Any]) -> tuple[Input, list[Any]]:
        swaps = self.swaps or ()
        nulls = [value for value in categories if is_null(value)]
        if len(nulls) + any(is_null(old) for old, _ in swaps) > 1:
            raise ValueError("it tells None from NaN in a column, and a null could be either; train with just one")
        listed = [value for value in dict.fromkeys([*categories, *(old for old, _ in swaps)]) if not is_null(value)]
        if not all(isinstance(value, str | int | float) for value in listed):
            raise ValueError("the categories of one of its columns are not all strings or numbers")
        values = [*listed, nulls[0] if nulls else np.nan, UNSEEN]
        for old, new in swaps:
            values = [new if is_same(value, old) else value for value in values]
        reading = Column(
            "", tuple(listed), null_code=len(listed), other_code=len(listed) + 1, list_is_partial=not categories
        )
        return Input(self.made.source, reading), values


def is_same(value: Any, other: Any) -> bool:
    if is_null(value) or is_null(other):
        return is_null(value) and is_null(other)
    return value == other


@dataclass(frozen=True)
class Matrix:
    columns: tuple[Column, ...]  # the pipeline's own
    named: bool
    slots: tuple[Slot, ...]
    is_sparse: bool = False

    @classmethod
    def of(cls, columns: tuple[Column, ...], named: bool) -> "Matrix":
        slots = tuple(Slot(Input(source), float32_with=frozenset([source])) for source in range(len(columns)))
        return cls(columns, named, slots)

    def in_its_precision(self, narrow: Steps, wide: Steps) -> Steps:
        """The steps for a transformer that works in float32 when it is given that, and otherwise in float64."""
        if self.float32_with is None:
            return wide
        return (IfFloat32(self.float32_with, narrow, wide),) if self.float32_with else narrow

    def rounded(self) -> Steps:
        """A rounding to float32 where the matrix is float32, and otherwise no step."""
        return self.in_its_precision((ToFloat32(),), ())

    @cached_property
    def float32_with(self) -> frozenset[int] | None:
        """As a slot's, for one array of them all."""
        needs = [slot.float32_with for slot in self.slots]
        return None if None in needs else frozenset().union(*filter(None, needs))

    def holding(self, slots: list[Slot], float32_with: frozenset[int] | None, *, is_sparse: bool) -> "Matrix":
        """What a transformer gives: one array, of one type."""
        typed = tuple(replace(slot, float32_with=float32_with) for slot in slots)
        return Matrix(self.columns, self.named, typed, is_sparse)
