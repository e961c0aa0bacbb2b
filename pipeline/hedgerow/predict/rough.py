"""A model's trees with small whole leaves, which are quicker to look up, and a bound on how far their sum is out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hedgerow.forests.trees import LARGEST_WHOLE_LEAF
from hedgerow.predict.models import LoadedModel

MONOTONE_LINKS = "identity", "sigmoid", "exp", "softplus", "signed_square", "step"
LARGEST_SUM = 1e300  # well within float64
SMALLEST_UNIT = 1e-300
LARGEST_ROUGH_SUM = 1 << 24  # float32 holds every whole number up to this
LINK_ERROR = 1e-12  # as a share of a prediction: thousands of times what any link loses to rounding


@dataclass(frozen=True)
class RoughModel:
    """For every row, the sum of `exact` is within `error` of `offset` plus the sum of `model`, all times `unit`."""

    exact: LoadedModel
    model: LoadedModel
    unit: float
    offset: float
    error: float

    def surely_lose_below(self, sums: np.ndarray) -> np.ndarray:
        """Returns a floor for each of these rough sums.

        A row whose rough sum is below the floor has a lower exact prediction than any row that reaches the given sum.
        The floor is -inf where the link has flattened out, since unequal sums may then tie.
        """
        floors = sums - 2 * self.error - 1
        winners_least = self._predictions(sums - self.error)
        losers_most = self._predictions(floors + self.error)
        with np.errstate(invalid="ignore"):
            gap = winners_least - losers_most
        are_apart = gap > LINK_ERROR * np.abs(winners_least) + np.finfo(np.float64).tiny
        return np.where(are_apart, floors, -np.inf)

    def _predictions(self, rough_sums: np.ndarray) -> np.ndarray:
        return self.exact.predictions((self.offset + rough_sums[None]) * self.unit)


def rough_models(exact: LoadedModel) -> Iterator[RoughModel]:
    """The quickest one, and then a finer one, for where a few outlying leaves leave the first too coarse for the rest.

    There is none unless the model's prediction follows one sum of float64 leaves.
    """
    finest = LARGEST_ROUGH_SUM // len(exact.forest.trees)
    for largest_leaf in sorted({min(LARGEST_WHOLE_LEAF, finest), finest}):
        if rough := _rough_model(exact, largest_leaf):
            yield rough


def _rough_model(exact: LoadedModel, largest_leaf: int) -> RoughModel | None:
    forest = exact.forest
    trees = forest.trees
    has_one_sum = len(forest.start) == 1 and not trees.linear
    is_monotone = exact.raw or (forest.link.function in MONOTONE_LINKS and not forest.link.members)
    if not has_one_sum or not is_monotone or trees.leaves.dtype != np.float64 or not largest_leaf:
        return None

    leaves = trees.leaves[:, 0]
    lowest = np.minimum.reduceat(leaves, trees.first_leaves)
    highest = np.maximum.reduceat(leaves, trees.first_leaves)
    with np.errstate(over="ignore", invalid="ignore"):
        largest_sum = abs(forest.start[0]) + np.maximum(-lowest, highest).sum()
        unit = float((highest - lowest).max() / largest_leaf)
    if not (largest_sum < LARGEST_SUM and unit > SMALLEST_UNIT * max(1, largest_sum)):
        return None

    # Each tree's leaves are measured from its lowest, so that a large mean costs no precision.
    heights = (leaves - np.repeat(lowest, trees.leaf_count)) / unit
    whole_heights = np.rint(heights)
    lost_in_rounding = heights - whole_heights
    least_lost = np.minimum.reduceat(lost_in_rounding, trees.first_leaves).sum()
    most_lost = np.maximum.reduceat(lost_in_rounding, trees.first_leaves).sum()
    # The exact sum is itself rounded at each tree, as are the heights, the offset and the bounds that are made from it.
    lost_in_float64 = 8 * (len(trees) + 2) * np.finfo(np.float64).eps * largest_sum / unit

    rough_leaves = whole_heights.astype(np.float32)[:, None]
    rough_trees = replace(trees, leaves=rough_leaves, has_small_whole_leaves=largest_leaf <= LARGEST_WHOLE_LEAF)
    rough_forest = replace(forest, trees=rough_trees, start=np.zeros(1, np.float32))
    return RoughModel(
        exact,
        model=replace(exact, name=f"{exact.name} (rough)", forest=rough_forest),
        unit=unit,
        offset=float((forest.start[0] + lowest.sum()) / unit + (least_lost + most_lost) / 2),
        error=float((most_lost - least_lost) / 2 + lost_in_float64),
    )
