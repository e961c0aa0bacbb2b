"""A CatBoost model in CatBoost's terms, which is what its two file formats both hold."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from hedgerow.forests.catboost.losses import LOSS_KEY
from hedgerow.forests.forest import LeafRecords
from hedgerow.forests.splits import Splits
from hedgerow.forests.trees import MOST_LEVELS, Trees
from hedgerow.ragged import each_reversed


class FloatFeature(NamedTuple):
    """A column of numbers, with the borders that conditions compare it with."""

    column: int
    name: str
    borders: np.ndarray
    missing_is_above: bool


class CategoryFeature(NamedTuple):
    """A column of categories."""

    column: int
    name: str


class Projection(NamedTuple):
    """The parts of a CTR's key. Features are numbered among those of their own kind."""

    categories: tuple[int, ...]  # category features, each of which gives its hash
    float_conditions: tuple[tuple[int, float], ...]  # each a float feature and a border
    one_hot_conditions: tuple[tuple[int, int], ...]  # each a category feature and a hash

    @property
    def part_count(self) -> int:
        return len(self.categories) + len(self.float_conditions) + len(self.one_hot_conditions)


@dataclass(frozen=True, eq=False)
class CtrTable:
    """What training counted for each key of a projection."""

    keys: np.ndarray
    counts: np.ndarray  # a column for each key: a count for each class, a sum and a count, or just a count
    denominator: int


@dataclass(frozen=True, eq=False)
class Ctr:
    """A feature made from the counts for a row's key: `((count + prior[0]) / (total + prior[1]) + shift) * scale`."""

    projection: Projection
    kind: str
    table: CtrTable
    target_border: int
    prior: tuple[float, float]
    shift: float
    scale: float
    borders: np.ndarray


@dataclass(frozen=True, eq=False)
class CatBoostModel:
    """The content of a model file.

    Its conditions are numbered throughout: first each float feature's borders, then each one-hot value, then each
    CTR's borders.
    """

    floats: dict[int, FloatFeature]
    categories: dict[int, CategoryFeature]
    one_hots: list[tuple[int, list[int]]]  # each a category feature, and the hashes that conditions compare it with
    ctrs: list[Ctr]
    trees: Trees  # a split's `feature` is the number of its condition
    leaf_records: LeafRecords
    scale: float
    bias: np.ndarray
    info: dict[str, Any]


def decoded_info(metadata: dict[str, Any]) -> dict[str, Any]:
    """Decodes the metadata that scoring needs. Each value is JSON text, unless the JSON format has decoded it."""
    info = {}
    for key, value in metadata.items():
        if value and (key in ("class_params", "multiclass_params") or LOSS_KEY.fullmatch(key)):
            info[key] = from_json(value) if isinstance(value, str) else value
    return info


def symmetric_trees(depths: np.ndarray, conditions: np.ndarray, values: np.ndarray) -> Trees:
    """Builds trees from the numbers of their conditions and their `(leaves, outputs)` values, each end to end.

    A tree's condition `d` gives bit `d` of its leaf's number, so its last condition is the root's.
    """
    if not len(depths):
        raise ValueError("it has no trees")
    if depths.max() > MOST_LEVELS:
        raise ValueError(f"a symmetric tree is deeper than {MOST_LEVELS}")
    leaf_count = 1 << depths
    if leaf_count.sum() != len(values) or not values.size:
        raise ValueError("its tree sizes do not match its leaves")
    count = len(conditions)
    splits = Splits(
        feature=conditions[each_reversed(depths)],
        threshold=np.zeros(count),
        missing_right=np.zeros(count, bool),
        set_start=np.zeros(count + 1, np.int64),
        members=np.empty(0),
    )
    leaves = np.require(values, requirements=["ALIGNED"])
    return Trees(np.zeros(len(depths), np.int32), leaf_count, splits, children=None, leaves=leaves)
