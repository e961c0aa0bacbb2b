"""Settles those of a pipeline's steps that depend on the types of the data's columns."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal

import numpy as np
import pyarrow as pa

from hedgerow.forests.steps import Fill, FillApart, IfFloat32, Replace, Step, Steps
from hedgerow.values.arrays import plain_type

_SMALL_TYPES = {pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16()}  # float32 holds them


class StepTypes:
    """`types` has the type of each of a pipeline's columns that the data has, by its position."""

    def __init__(self, types: Mapping[int, pa.DataType]) -> None:
        self._types = types
        self._answers: dict[frozenset[int], bool] = {}  # thousands of one-hot inputs may ask about the same columns

    def settled(self, steps: Steps, source: int) -> Steps:
        """The steps that data of these types takes, for an input that is made from the column at `source`."""
        chosen: list[Step] = []
        for step in steps:
            if isinstance(step, IfFloat32):
                chosen += self.settled(step.then if self._are_float32(step.columns) else step.otherwise, source)
            else:
                chosen.append(_in_type(step, self._types.get(source, pa.float64())))
        return tuple(chosen)

    def _are_float32(self, columns: frozenset[int]) -> bool:
        if columns not in self._answers:
            types = {plain_type(self._types[position]) for position in columns if position in self._types}
            self._answers[columns] = types - _SMALL_TYPES == {pa.float32()}
        return self._answers[columns]


def _in_type(step: Step, column_type: pa.DataType) -> Step:
    """The step with its value cast to the column's type, if it asks for that."""
    if not isinstance(step, Fill | FillApart | Replace) or not step.in_column_type:
        return step
    kind = plain_type(column_type)
    value = step.value
    if pa.types.is_integer(kind):
        value = float(np.trunc(value))
    elif kind == pa.float32():
        value = float(np.float32(value))
    elif pa.types.is_decimal(kind) and np.isfinite(value):
        last_digit = Decimal(1).scaleb(-kind.scale)
        value = float(Decimal(str(value)).quantize(last_digit, context=Context(MAX_PREC, ROUND_HALF_UP)))
    return replace(step, value=value, in_column_type=False)
