"""Plans one row mask for each distinct condition of several models.

A search gives each row a byte. Its bits are transposed into eight masks, from which come the *ladder* of masks
"bin 1 or above", "bin 2 or above" and so on: one for each threshold. Each bit of a category set's bytes already answers
one condition.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan, BinPlanner, grouped
from hedgerow.bins.search import MOST_CUTS, path_to
from hedgerow.engines.bitslice.masks import FIRST_FREE_SLOT
from hedgerow.engines.bitslice.symmetric import repeats
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import record

# The mask "bin k or above" is in slot `first_slot + k - 1`, for k up to `top_bin + 1`, which has no rows. The slots
# after that take copies, without the top bin, of the masks in `copied_slots[first_copy:last_copy]`.
LADDER = record("first_slot", "top_bin", "first_copy", "last_copy")


class Conditions(NamedTuple):
    """The tables that take a tile from feature values to a mask for each condition."""

    bins: BinPlan
    ladders: np.ndarray  # a LADDER for each search
    copied_slots: np.ndarray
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

    ladders = np.array(planner.ladders, LADDER)
    conditions = Conditions(bins.plan(), ladders, np.array(planner.copied_slots, np.int64), first_set_slot)
    run_lengths = np.concatenate([np.diff(nodes, append=len(trees.feature)) for trees, nodes in firsts])
    model_ends = np.cumsum([len(trees.feature) for trees in models])
    return conditions, np.split(np.repeat(slots, run_lengths), model_ends[:-1]), first_set_slot + 8 * bins.set_bytes


def conditions_on(conditions: Conditions, has_feature: np.ndarray) -> tuple[Conditions, np.ndarray]:
    """Return the tables for only some features' conditions, in the same slots, and the numbers of their searches."""
    plan = conditions.bins
    numbers = np.flatnonzero(has_feature[plan.searches["feature"]])
    set_groups = plan.set_groups[has_feature[plan.set_groups["feature"]]]
    bins = plan._replace(searches=plan.searches[numbers], set_groups=set_groups)
    return conditions._replace(bins=bins, ladders=conditions.ladders[numbers]), numbers


class _ThresholdPlanner:
    """Adds searches to a `BinPlanner`, and gives slots to the masks that are made from each one's paths."""

    def __init__(self, bins: BinPlanner) -> None:
        self._bins = bins
        self.ladders: list[tuple[int, ...]] = []
        self.copied_slots: list[int] = []
        self.slot_count = FIRST_FREE_SLOT

    def add(self, feature: int, cuts: np.ndarray, ranks: np.ndarray, missing_right: np.ndarray) -> np.ndarray:
        """Plan the condition `x > cuts[rank]` for each rank, and return the slots of their masks."""
        # Missing values join an ordinary bin if that sends them the right way at every node, or else get the top one.
        missing_bin = ranks[missing_right].max(initial=-1) + 1
        missing_is_apart = (ranks[~missing_right] < missing_bin).any()
        top_bin = len(cuts) + 1 if missing_is_apart else len(cuts)
        depth = top_bin.bit_length()

        first_slot = self.slot_count
        first_copy = len(self.copied_slots)
        slots = first_slot + ranks
        self.slot_count += top_bin + 1
        if missing_is_apart:
            # The top bin is in every mask of the ladder, so nodes that send missing values left need masks without it.
            missing_bin = top_bin
            with_missing, which = np.unique(slots[~missing_right], return_inverse=True)
            slots[~missing_right] = self.slot_count + which
            self.copied_slots += with_missing.tolist()
            self.slot_count += len(with_missing)

        self._bins.add_search(feature, cuts, depth, path_to(missing_bin, depth))
        self.ladders.append((first_slot, top_bin, first_copy, len(self.copied_slots)))
        return slots
