"""Plans one row mask for each distinct condition of several models.

A search gives each row a byte. Its bits are transposed into eight masks, from which come the *ladder* of masks
"bin 1 or above", "bin 2 or above" and so on: one for each threshold. Each bit of a category set's bytes already answers
one condition.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.bins.plan import BinPlan, BinPlanner, depth_for, grouped, searches_for
from hedgerow.bins.search import MOST_CUTS, path_to
from hedgerow.engines.bitslice.masks import FIRST_FREE_SLOT
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import record
from hedgerow.ragged import counting_within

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
    """Return the tables, the slot of each split's mask as an array for each model, and the number of slots taken."""
    all_splits = [trees.splits for trees in models]
    features = np.concatenate([splits.feature for splits in all_splits])
    thresholds = np.concatenate([splits.threshold for splits in all_splits])
    missing_right = np.concatenate([splits.missing_right for splits in all_splits])
    is_set = np.isnan(thresholds)
    slots = np.empty(len(features), np.int32)

    searches, search_numbers, ranks = searches_for(features[~is_set], thresholds[~is_set])
    ladders = _plan_ladders(searches.cut_count, search_numbers, ranks, missing_right[~is_set])
    slots[~is_set] = ladders.slots

    first_set_slot = ladders.slot_count
    bins = BinPlanner()
    with_sets = np.flatnonzero(is_set)
    sets: list[np.ndarray] = []
    for splits in all_splits:
        sets += map(splits.set_of, np.flatnonzero(np.isnan(splits.threshold)).tolist())
    for feature, positions in grouped(np.arange(len(sets)), features[is_set]):
        numbers = with_sets[positions]
        feature_sets = [sets[position] for position in positions]
        slots[numbers] = first_set_slot + bins.add_sets(feature, feature_sets, missing_right[numbers])

    depths = depth_for(ladders.records["top_bin"])
    plan = bins.plan(searches, depths, path_to(ladders.missing_bins, depths))
    conditions = Conditions(plan, ladders.records, ladders.copied_slots, first_set_slot)
    model_ends = np.cumsum(list(map(len, all_splits)))
    return conditions, np.split(slots, model_ends[:-1]), first_set_slot + 8 * bins.set_bytes


def conditions_on(conditions: Conditions, has_feature: np.ndarray) -> tuple[Conditions, np.ndarray]:
    """Return the tables for only some features' conditions, in the same slots, and the numbers of their searches."""
    plan = conditions.bins
    numbers = np.flatnonzero(has_feature[plan.searches["feature"]])
    set_groups = plan.set_groups[has_feature[plan.set_groups["feature"]]]
    bins = plan._replace(searches=plan.searches[numbers], set_groups=set_groups)
    return conditions._replace(bins=bins, ladders=conditions.ladders[numbers]), numbers


class _Ladders(NamedTuple):
    """The slots of the masks that are made from some searches' paths."""

    records: np.ndarray  # a LADDER for each search
    missing_bins: np.ndarray  # for each search
    copied_slots: np.ndarray
    slots: np.ndarray  # for each condition
    slot_count: int


def _plan_ladders(
    cut_counts: np.ndarray, search_numbers: np.ndarray, ranks: np.ndarray, missing_right: np.ndarray
) -> _Ladders:
    """Plan a mask for each condition, which asks whether a value exceeds the cut of some rank in some search.

    `cut_counts` has an element for each search, and the others one for each condition.
    """
    # Missing values join an ordinary bin if that sends them the right way at every node, or else get the top one.
    missing_bins = np.zeros_like(cut_counts)
    np.maximum.at(missing_bins, search_numbers[missing_right], ranks[missing_right] + 1)
    missing_is_apart = np.zeros(len(cut_counts), bool)
    missing_is_apart[search_numbers[~missing_right & (ranks < missing_bins[search_numbers])]] = True
    top_bins = np.where(missing_is_apart, cut_counts + 1, cut_counts)
    missing_bins = np.where(missing_is_apart, top_bins, missing_bins)

    # That top bin is in every mask of the ladder, so nodes that send missing values left need masks without it.
    needs_copy = missing_is_apart[search_numbers] & ~missing_right
    cut_numbers = search_numbers[needs_copy] * MOST_CUTS + ranks[needs_copy]
    copies, copy_of_condition = np.unique(cut_numbers, return_inverse=True)
    search_of_copy, rank_of_copy = np.divmod(copies, MOST_CUTS)
    copy_counts = np.bincount(search_of_copy, minlength=len(cut_counts))

    slot_counts = top_bins + 1 + copy_counts
    first_slots = FIRST_FREE_SLOT + np.cumsum(slot_counts) - slot_counts
    slot_of_copy = (first_slots + top_bins + 1)[search_of_copy] + counting_within(copy_counts)
    slots = first_slots[search_numbers] + ranks
    slots[needs_copy] = slot_of_copy[copy_of_condition]

    records = np.zeros(len(cut_counts), LADDER)
    records["first_slot"] = first_slots
    records["top_bin"] = top_bins
    records["last_copy"] = np.cumsum(copy_counts)
    records["first_copy"] = records["last_copy"] - copy_counts
    copied_slots = first_slots[search_of_copy] + rank_of_copy
    return _Ladders(records, missing_bins, copied_slots, slots, FIRST_FREE_SLOT + int(slot_counts.sum()))
