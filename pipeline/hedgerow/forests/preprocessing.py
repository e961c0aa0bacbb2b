"""Puts a pipeline's steps in front of a model, so that its Forest takes the pipeline's own columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow.forests.forest import Column, Feature, Forest, Input, Number, Product
from hedgerow.forests.steps import Replace, Step, through


class Interaction(NamedTuple):
    """A model's input that is the product of several, in this order."""

    factors: tuple[Input, ...]
    rule: Product


def followed_by(given: Input, *steps: Step) -> Input:
    """The input after further steps."""
    return Input(given.source, given.reading._replace(steps=(*given.reading.steps, *steps)))


def check_width(model: Forest, made_columns: int) -> None:
    if made_columns != len(model.columns):
        raise ValueError(f"its steps make {made_columns:,} columns, but its model takes {len(model.columns):,}")


def with_inputs(
    model: Forest, columns: Sequence[Column], inputs: Sequence[Input | Interaction], *, named: bool
) -> Forest:
    """The model on a pipeline's `columns`, given the input that the pipeline makes for each of the model's own.

    Any category list or hash of the model's must already be in that input's reading.
    """
    check_width(model, len(inputs))
    numbers: dict[Input, int] = {}

    def number_of(given: Input) -> int:
        return numbers.setdefault(given, len(numbers))

    features = []
    for feature in model.features:
        first = inputs[feature.columns[0]]
        if isinstance(first, Interaction):
            assert feature.rule == Number()  # only Spark has interactions, and its trees have no other rule
            features.append(Feature(tuple(map(number_of, first.factors)), first.rule))
        else:
            read = [_as_model_reads(inputs[position], model.columns[position]) for position in feature.columns]
            features.append(feature._replace(columns=tuple(map(number_of, read))))
    return replace(
        model,
        columns=tuple(columns),
        inputs=tuple(numbers),
        features=tuple(features),
        named=named,
        arrays_hold_values=True,
        float32_input=False,
        spaces_became_underscores=False,
        loose_categories=(),
        categorical_columns=frozenset(),
    )


def _as_model_reads(given: Input | Interaction, column: Column) -> Input:
    """Adds what the model itself does to a column: its missing marker, and its refusal of a null."""
    assert isinstance(given, Input)
    if column.marker:
        given = followed_by(given, Replace(*column.marker, value=np.nan))
    reading = given.reading
    is_number = not reading.is_category
    if column.needs_value and is_number and np.isnan(through(reading.steps, np.array([np.nan]))[0]):
        return Input(given.source, reading._replace(needs_value=True))
    return given
