"""What each of Spark's transformers does to the numbers that it is given, as steps, in Spark's own order of operations.

Where Spark would fail on a value that it has not seen, that value counts as missing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from hedgerow.forests.checks import MOST_COLUMNS, checked_count
from hedgerow.forests.forest import Column
from hedgerow.forests.spark_stages import Stage
from hedgerow.forests.steps import (
    Among,
    Arithmetic,
    Buckets,
    Codes,
    Fill,
    FillApart,
    IfFloat32,
    NegativeZeroBelowZero,
    Replace,
    Step,
    through,
)

AS_STORED = Column("")  # the reading of a number that no stage has touched


@dataclass(frozen=True)
class Value:
    """One number in a row: a column of its own, or an element of a vector.

    It is either the data's column at position `source`, or a product of `factors`, and then goes through `reading`.
    """

    source: int = -1
    factors: tuple["Value", ...] = ()
    reading: Column = AS_STORED
    has_data_type: bool = False  # it still has the type of the data's column, where most stages give a double
    # A sparse vector leaves its zeros out of a product, and most stages make whichever kind of vector is smaller.
    zero: Literal["stored", "absent", "either"] = "stored"
    name: str = ""  # what Spark's metadata calls it within a vector
    levels: tuple[str, ...] = ()  # the name of each code, where that metadata says that it is a category

    @property
    def sources(self) -> set[int]:
        """The positions of the data's columns that it is made from."""
        return {factor.source for factor in self.factors or [self]}

    def then(self, *steps: Step) -> "Value":
        """Returns a plain number that is made from this one, without its metadata."""
        reading = self.reading._replace(steps=(*self.reading.steps, *steps))
        return Value(self.source, self.factors, reading)

    def keeps_missing(self, *, held_nan: bool) -> bool:
        """Whether a NaN in the data, or else a null, has passed every step without being filled."""
        if self.reading.categories is not None or self.reading.needs_value:
            return False
        return all(np.isnan(through([step], np.array([np.nan]), held_nan)[0]) for step in self.reading.steps)

    def never_missing(self) -> "Value":
        """Returns it as a stage that refuses a missing value takes it."""
        keeps_null = self.keeps_missing(held_nan=False)
        keeps_nan = self.keeps_missing(held_nan=True)
        if self.factors or not (keeps_null or keeps_nan):
            return self
        if keeps_null and keeps_nan:
            return replace(self, reading=self.reading._replace(needs_value=True))
        # An earlier stage fills one of the two, and Spark would fail on the other, so both are filled.
        steps = tuple(
            Fill(step.value, step.in_column_type) if isinstance(step, FillApart) else step
            for step in self.reading.steps
        )
        return replace(self, reading=self.reading._replace(steps=steps))


def keeps_invalid(stage: Stage) -> bool:
    return stage.param("handleInvalid") == "keep"


# Each of these takes a stage, which of the stage's columns is meant, and that column's number.


def _indexed(stage: Stage, which: int, value: Value) -> list[Value]:
    labels = tuple((stage.fitted.get("labelsArray") or [stage.fitted["labels"]])[which])
    keeps = keeps_invalid(stage)
    levels = (*labels, "__unknown") if keeps else labels
    if value.reading == AS_STORED:
        reading = Column("", labels, other_code=len(labels) if keeps else None, needs_value=not keeps)
        return [Value(value.source, reading=reading, levels=levels)]

    # An earlier stage made this number, so the labels are numbers as Java prints them.
    other = len(labels) if keeps else np.nan
    step: Step = Codes(tuple(map(float, labels)), other)
    if value.has_data_type:
        narrow = Codes(tuple(np.array(labels, np.float32).tolist()), other)
        step = IfFloat32(frozenset([value.source]), then=(narrow,), otherwise=(step,))
    if not keeps:
        value = value.never_missing()
    return [replace(value.then(step), levels=levels)]


def _imputed(stage: Stage, which: int, value: Value) -> list[Value]:
    surrogate = stage.fitted[stage.for_each_column("inputCol", "inputCols")[which]]
    marker = float(stage.param("missingValue"))
    is_cast = value.has_data_type
    if math.isnan(marker):
        filled = value.then(Fill(surrogate, is_cast))
    else:
        filled = value.then(Replace(marker, marker, surrogate, is_cast))
        if value.keeps_missing(held_nan=False):
            filled = filled.then(FillApart(surrogate, "nulls", is_cast))  # a NaN stays NaN
    return [replace(filled, has_data_type=is_cast)]


def _bucketed(stage: Stage, which: int, value: Value) -> list[Value]:
    lowest, *edges, highest = map(float, stage.for_each_column("splits", "splitsArray")[which])
    bucket_count = len(edges) + 1
    steps: list[Step] = []
    if any(edge == 0 and not np.signbit(edge) for edge in edges):
        steps.append(NegativeZeroBelowZero())
    if lowest > -np.inf:
        steps.append(Replace(-np.inf, math.nextafter(lowest, -np.inf), np.nan))
    if highest < np.inf:
        steps.append(Replace(math.nextafter(highest, np.inf), np.inf, np.nan))
    steps.append(Buckets(tuple(edges)))
    if keeps_invalid(stage) and value.keeps_missing(held_nan=True):
        steps.append(FillApart(bucket_count, "NaNs"))  # a null stays null
    if stage.param("handleInvalid") == "skip":
        value = value.never_missing()
    return [replace(value.then(*steps), levels=("",) * bucket_count)]


def _one_hot(stage: Stage, which: int, value: Value) -> list[Value]:
    size = checked_count(stage.fitted["categorySizes"][which], "categories", MOST_COLUMNS)
    names = [*(value.levels if len(value.levels) == size else map(str, range(size))), "invalidValues"]
    members: list[tuple[float, ...]]
    if len(value.levels) == size:
        members = [(code,) for code in range(size + 1)]
    else:  # any number is cut to a whole one, which is here 1 more; 0 is for those below zero
        value = value.then(Buckets(tuple(range(size + 1))))
        members = [*((code + 1,) for code in range(size)), (0, size + 1)]

    if keeps_invalid(stage) and value.keeps_missing(held_nan=True):
        value = value.then(FillApart(members[-1][0], "NaNs"))
    null_gives_null = value.keeps_missing(held_nan=False)
    width = size + 1 if keeps_invalid(stage) else size
    if stage.param("dropLast"):
        width -= 1
    return [
        replace(value.then(Among(members[code], keeps_missing=null_gives_null)), zero="absent", name=names[code])
        for code in range(width)
    ]


ON_NUMBERS: dict[str, Callable[[Stage, int, Value], list[Value]]] = {
    "StringIndexerModel": _indexed,
    "ImputerModel": _imputed,
    "Bucketizer": _bucketed,
    "OneHotEncoderModel": _one_hot,
}


def binarized(value: Value, threshold: float, *, in_vector: bool) -> Value:
    edges = (math.nextafter(threshold, np.inf),) if threshold < np.inf else ()
    for_missing = 1 if in_vector and threshold < 0 else 0  # Spark then starts from ones, and asks what is not above
    return value.then(Buckets(edges), Fill(for_missing))


# Each of these takes a stage, and gives the steps for each element of its vector.


def _standard(stage: Stage) -> list[list[Step]]:
    return _shift_and_scale(stage.vector("mean"), stage.param("withMean"), stage.vector("std"), stage.param("withStd"))


def _robust(stage: Stage) -> list[list[Step]]:
    centres = stage.vector("median")
    return _shift_and_scale(centres, stage.param("withCentering"), stage.vector("range"), stage.param("withScaling"))


def _shift_and_scale(centres: list[float], shifts: bool, spreads: list[float], scales: bool) -> list[list[Step]]:
    all_steps = []
    for centre, spread in zip(centres, spreads, strict=True):
        steps: list[Step] = []
        if shifts:
            steps.append(Arithmetic("add", -centre))
        if scales:
            steps.append(Arithmetic("multiply", 1 / spread if spread else 0.0))
        all_steps.append(steps)
    return all_steps


def _max_abs(stage: Stage) -> list[list[Step]]:
    return [[Arithmetic("multiply", 1 / largest)] if largest else [] for largest in stage.vector("maxAbs")]


def _min_max(stage: Stage) -> list[list[Step]]:
    low = float(stage.param("min"))
    high = float(stage.param("max"))
    all_steps: list[list[Step]] = []
    for least, most in zip(stage.vector("originalMin"), stage.vector("originalMax"), strict=True):
        scale = (high - low) / (most - least) if most != least else 0
        if scale:
            all_steps.append([Arithmetic("add", -least), Arithmetic("multiply", scale), Arithmetic("add", low)])
        else:
            all_steps.append([Replace(-np.inf, np.inf, (low + high) / 2)])
    return all_steps


SCALERS: dict[str, Callable[[Stage], list[list[Step]]]] = {
    "StandardScalerModel": _standard,
    "RobustScalerModel": _robust,
    "MaxAbsScalerModel": _max_abs,
    "MinMaxScalerModel": _min_max,
}


def vector_indexed(stage: Stage, vector: Sequence[Value]) -> list[Value]:
    indexed = list(vector)
    for position, entries in stage.fitted["categoryMaps"]:
        value = vector[position]
        members = tuple(member for member, _ in sorted(entries, key=lambda entry: entry[1]))
        if keeps_invalid(stage):
            coded = replace(value.then(Codes(members, len(members))), levels=("",) * (len(members) + 1))
        else:
            # Spark fails on an unseen zero in a dense vector, but leaves it as the code 0 in a sparse one.
            coded = value.never_missing().then(Replace(0, 0, members[0]), Codes(members, np.nan))
            if len(members) != 2:  # two values make a binary attribute, which is no category to an Interaction
                coded = replace(coded, levels=("",) * len(members))
        indexed[position] = replace(coded, name=value.name)
    return indexed


def interacted(columns: Sequence[Sequence[Value]]) -> list[Value]:
    """Returns the product of each choice of one value from every column, where a category is first made one-hot."""
    expanded = [[factor for value in column for factor in _as_factors(value)] for column in columns]
    checked_count(math.prod(map(len, expanded)), "columns", MOST_COLUMNS)
    return [_product(factors[::-1]) for factors in product(*expanded)]  # Spark multiplies from the last


def _as_factors(value: Value) -> list[Value]:
    if value.factors:
        raise ValueError("its pipeline has an Interaction of another's output; give all the columns to one Interaction")
    if len(value.levels) > 1:
        coded = value.never_missing()
        return [replace(coded.then(Among((code,))), zero="absent") for code in range(len(value.levels))]
    return [value.never_missing() if value.zero == "absent" else value]


def _product(factors: Sequence[Value]) -> Value:
    """A missing value times a zero that may be left out is NaN in some rows and 0 in others, so it is refused."""
    checked = []
    for position, factor in enumerate(factors):
        others = [*factors[:position], *factors[position + 1 :]]
        is_unsure = any(other.zero == "either" for other in others)
        checked.append(factor.never_missing() if is_unsure else factor)
    return Value(factors=tuple(checked))
