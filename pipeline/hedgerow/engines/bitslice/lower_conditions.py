"""Plans one row mask for each distinct condition of several models.

A search gives each row a byte. Its bits are transposed into eight masks, which steps then combine into one mask for
each threshold. The bytes of category sets need no steps, since each of their bits already answers one condition.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan, BinPlanner, grouped
from hedgerow.bins.search import MOST_CUTS, levels_of, path_to
from hedgerow.engines.bitslice.masks import ALL_ROWS, FIRST_FREE_SLOT, NO_ROWS, PLANES, join_steps, make_steps
from hedgerow.engines.bitslice.symmetric import repeats
from hedgerow.forests.trees import Trees


class Conditions(NamedTuple):
    """The tables that take a tile from feature values to a mask for each condition."""

    bins: BinPlan
    steps: np.ndarray
    step_start: np.ndarray  # search n is followed by steps[step_start[n] : step_start[n + 1]]
    first_set_slot: int  # the bits of the set groups' bytes take consecutive slots from here


def lower_conditions(models: Sequence[Trees]) -> tuple[Conditions, list[np.ndarray], int]:
    """Return the tables, the slot of each node's mask as an array for each model, and the number of slots taken."""
    # A symmetric tree has the same condition on up to 32,768 nodes in a row, so only the first of a run is planned.
    firsts = [(trees, np.flatnonzero(~repeats(trees))) for trees in models]
    features = np.concatenate([trees.feature[nodes] for trees, nodes in firsts])
    thresholds = np.concatenate([trees.threshold[nodes] for trees, nodes in firsts])
    missing_right = np.concatenate([trees.missing_right[nodes] for trees, nodes in firsts])
    is_set = np.isnan(thresholds)
    slots = np.empty(len(features), np.int32)
    bins = BinPlanner()

    planner = _ThresholdPlanner(bins)
    for feature, nodes in grouped(np.flatnonzero(~is_set), features[~is_set]):
        cuts, ranks = np.unique(thresholds[nodes], return_inverse=True)
        # A feature with more cuts than one byte can tell apart is searched several times.
        for first in range(0, len(cuts), MOST_CUTS):
            positions = np.flatnonzero((ranks >= first) & (ranks < first + MOST_CUTS))
            part_nodes = nodes[positions]
            part_cuts = cuts[first : first + MOST_CUTS]
            slots[part_nodes] = planner.add(feature, part_cuts, ranks[positions] - first, missing_right[part_nodes])

    first_set_slot = planner.slot_count
    set_nodes = np.flatnonzero(is_set)
    sets: list[np.ndarray] = []
    for trees, nodes in firsts:
        sets += map(trees.set_of, nodes[np.isnan(trees.threshold[nodes])].tolist())
    for feature, positions in grouped(np.arange(len(sets)), features[is_set]):
        nodes = set_nodes[positions]
        feature_sets = [sets[position] for position in positions]
        slots[nodes] = first_set_slot + bins.add_sets(feature, feature_sets, missing_right[nodes])

    step_start = np.cumsum([0, *map(len, planner.steps)])
    conditions = Conditions(bins.plan(), join_steps(planner.steps), step_start, first_set_slot)
    run_lengths = np.concatenate([np.diff(nodes, append=len(trees.feature)) for trees, nodes in firsts])
    model_ends = np.cumsum([len(trees.feature) for trees in models])
    return conditions, np.split(np.repeat(slots, run_lengths), model_ends[:-1]), first_set_slot + 8 * bins.set_bytes


def conditions_on(conditions: Conditions, has_feature: np.ndarray) -> tuple[Conditions, np.ndarray]:
    """Return the tables for only some features' conditions, in the same slots, and the numbers of their searches."""
    plan = conditions.bins
    numbers = np.flatnonzero(has_feature[plan.searches["feature"]])
    set_groups = plan.set_groups[has_feature[plan.set_groups["feature"]]]
    steps = [conditions.steps[conditions.step_start[number] : conditions.step_start[number + 1]] for number in numbers]
    bins = plan._replace(searches=plan.searches[numbers], set_groups=set_groups)
    return Conditions(bins, join_steps(steps), np.cumsum([0, *map(len, steps)]), conditions.first_set_slot), numbers


class _ThresholdPlanner:
    """Adds searches to a `BinPlanner`, and plans the steps that turn each one's paths into masks."""

    def __init__(self, bins: BinPlanner) -> None:
        self._bins = bins
        self.steps: list[np.ndarray] = []  # for each search
        self.slot_count = FIRST_FREE_SLOT

    def _take_slots(self, count: int) -> np.ndarray:
        self.slot_count += count
        return np.arange(self.slot_count - count, self.slot_count)

    def add(self, feature: int, cuts: np.ndarray, ranks: np.ndarray, missing_right: np.ndarray) -> np.ndarray:
        """Plan the condition `x > cuts[rank]` for each rank, and return the slots of their masks."""
        # Missing values join an ordinary bin if that sends them the right way at every node, or else get the top one.
        missing_bin = ranks[missing_right].max(initial=-1) + 1
        missing_is_apart = (ranks[~missing_right] < missing_bin).any()
        top_bin = len(cuts) + 1 if missing_is_apart else len(cuts)
        depth = top_bin.bit_length()

        # The search is itself a tree whose leaves are the bins, so its fences are the masks "bin k or above".
        boundaries = np.arange(1, top_bin + 1)
        level, span = levels_of(boundaries, depth)
        fence = np.concatenate([[ALL_ROWS], self._take_slots(top_bin), np.full(1 << depth, NO_ROWS)])
        steps = make_steps(fence[boundaries], PLANES + level, fence[boundaries - span], fence[boundaries + span])
        steps = steps[np.argsort(level, kind="stable")]
        slots = fence[ranks + 1]

        if missing_is_apart:
            # The top bin is in every fence, so nodes that send missing values left need masks without it.
            missing_bin = top_bin
            with_missing, which = np.unique(slots[~missing_right], return_inverse=True)
            without_missing = self._take_slots(len(with_missing))
            steps = np.concatenate([steps, make_steps(without_missing, fence[top_bin], NO_ROWS, with_missing)])
            slots[~missing_right] = without_missing[which]

        self._bins.add_search(feature, cuts, depth, path_to(missing_bin, depth))
        self.steps.append(steps)
        return slots
