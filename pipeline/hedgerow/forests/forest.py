"""A trained model as plain data: its columns, the features made from them, its trees and its link."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgerow.forests.trees import Trees

CategoryValue = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """One input of a model."""

    name: str
    categories: tuple[CategoryValue, ...] | None = None  # a value's code is its position; unlisted values are missing


@dataclass(frozen=True)
class Number:
    """The rule for a feature that is a column's number, or its category's code."""

    missing: tuple[float, float] | None = None  # values within these bounds count as missing
    truncate: bool = False


@dataclass(frozen=True)
class Feature:
    """A value that trees test, made by a rule from the columns at these positions."""

    columns: tuple[int, ...]
    rule: Number = Number()


@dataclass(frozen=True)
class LooseCategories:
    """A category list that the file stores without its column. Such lists are in column order."""

    values: tuple[CategoryValue, ...]
    fits: tuple[int, ...]  # the columns whose training values could be its codes
    likely: int | None  # its column, if the model was trained in the usual way


@dataclass(frozen=True)
class Link:
    """Turns raw scores into predictions: `function(raw / divisor * slope)`."""

    function: Literal["identity", "sigmoid", "softmax", "exp", "softplus", "signed_square"] = "identity"
    divisor: int = 1
    slope: float = 1.0


@dataclass(frozen=True, eq=False)
class Forest:
    library: str
    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    trees: Trees
    start: np.ndarray  # each output's sum before the first tree, in the dtype of the leaves
    link: Link
    named: bool = True  # false where the trainer made the column names up
    spaces_became_underscores: bool = False
    given_names: frozenset[str] = frozenset()  # those that the user chose, which match a column exactly
    loose_categories: tuple[LooseCategories, ...] = ()

    def __post_init__(self) -> None:
        trees = self.trees
        if any(not 0 <= column < len(self.columns) for column in self.used_columns):
            raise ValueError("a split names a column that the model does not have")
        if ((trees.feature < 0) | (trees.feature >= len(self.features))).any():
            raise ValueError("a split names a feature that the model does not have")
        if trees.output.min() < 0 or trees.output.max() + trees.leaves.shape[1] > self.outputs:
            raise ValueError("a tree feeds an output that the model does not have")

    @property
    def outputs(self) -> int:
        return len(self.start)

    @property
    def used_columns(self) -> list[int]:
        return sorted({column for feature in self.features for column in feature.columns})
