"""The keys of a training file. docs/training.md describes each one."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from hedgerow.config.fields import (
    Count,
    JobPath,
    Name,
    OneOrMore,
    Paths,
    Placement,
    Section,
    Types,
    or_empty,
    or_just_path,
)

MOST_SYMMETRIC_DEPTH = 14

NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Examples(Section):
    """The `input` section: the rows to learn from, and the role of each column."""

    path: Paths
    label: Name
    weight: Name | None = None
    features: Annotated[OneOrMore[Name], Field(min_length=1)] | None = None
    exclude: OneOrMore[Name] = []
    categorical: OneOrMore[Name] = []
    types: Types = {}


class Validation(Section):
    """The `validation` section: held-out rows. Training stops after `patience` rounds that do no better on them."""

    path: Paths
    patience: Count = 20


class ModelOutput(Section):
    """The `output` section: where the model is saved."""

    path: JobPath


class TrainSpec(Section):
    """A whole training file."""

    called = "a training file"

    input: Examples
    validation: Annotated[Validation, BeforeValidator(or_just_path)] | None = None
    objective: Literal["binary", "regression", "multiclass"]
    grow: Literal["depthwise", "symmetric", "tree"] = "depthwise"
    trees: Annotated[int, Field(ge=1, le=100_000)] = 256
    depth: Annotated[int, Field(ge=1, le=64)] = 6
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.1
    min_rows: Count = 20
    min_gain: NonNegative = 0
    l2: NonNegative = 1
    seed: Annotated[int, Field(ge=0)] = 0
    output: Annotated[ModelOutput, BeforeValidator(or_just_path)]
    run: Annotated[Placement, BeforeValidator(or_empty)] = Field(default_factory=Placement)

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "TrainSpec":
        if self.grow == "symmetric" and self.depth > MOST_SYMMETRIC_DEPTH:
            raise ValueError(f"a symmetric tree's depth is at most {MOST_SYMMETRIC_DEPTH}, not {self.depth}")
        return self
