"""What CatBoost's two formats both hold."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hedgerow.forests.catboost.losses import LOSS_KEY
from hedgerow.forests.trees import Tree

MOST_DEPTH = 16


class FloatFeature(NamedTuple):
    column: int
    name: str
    borders: np.ndarray
    missing_is_above: bool


class CategoryFeature(NamedTuple):
    column: int
    name: str


class Projection(NamedTuple):
    """The parts of a CTR's key. Features are numbered among those of their own kind."""

    categories: tuple[int, ...]
    float_tests: tuple[tuple[int, float], ...]
    one_hot_tests: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class CtrTable:
    keys: np.ndarray
    counts: np.ndarray  # a row for each key: a count for each class, a sum and a count, or just a count
    denominator: int


@dataclass(frozen=True, eq=False)
class Ctr:
    projection: Projection
    kind: str
    table: CtrTable
    target_border: int
    prior: tuple[float, float]
    shift: float
    scale: float
    borders: np.ndarray


@dataclass(frozen=True, eq=False)
class Stored:
    floats: dict[int, FloatFeature]
    categories: dict[int, CategoryFeature]
    one_hots: list[tuple[int, list[int]]]  # a category feature and its tested hashes
    ctrs: list[Ctr]
    trees: list[Tree]  # each `feature` is a position among all tests: float borders, one-hot values, CTR borders
    scale: float
    bias: np.ndarray
    info: dict[str, Any]


def decoded_info(metadata: dict[str, Any]) -> dict[str, Any]:
    """The metadata that scoring needs. Each value is JSON text, though the JSON format has decoded some already."""
    return {
        key: json.loads(value) if isinstance(value, str) else value
        for key, value in metadata.items()
        if value and (key in ("class_params", "multiclass_params") or LOSS_KEY.fullmatch(key))
    }


def symmetric_tree(tests: np.ndarray, values: np.ndarray) -> Tree:
    """Test d gives bit d of the leaf's number, so the last test is the root."""
    if len(tests) > MOST_DEPTH:
        raise ValueError(f"a symmetric tree is deeper than {MOST_DEPTH}")
    nodes = 2 ** len(tests) - 1
    child = np.arange(1, 2 * nodes + 1)
    child = np.where(child < nodes, child, ~(child - nodes))
    by_node = np.repeat(tests[::-1], 2 ** np.arange(len(tests)))
    return Tree(by_node, np.zeros(nodes), np.zeros(nodes, bool), child[::2], child[1::2], values.reshape(nodes + 1, -1))
