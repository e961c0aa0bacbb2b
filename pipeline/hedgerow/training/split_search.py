"""Finds the best split in the histograms of a *group*: one node, or a symmetric tree's whole level.

Every split is a cut in an ordering of one feature's bins: `bin_orders` gives those, and `cut_gains` weighs the cuts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline
from hedgerow.training.bin_orders import arrange, count_attempts
from hedgerow.training.cut_gains import add_gains, cut_with, greatest_gain
from hedgerow.training.feature_bins import FeatureBins
from hedgerow.training.growing_tree import GrowingTree
from hedgerow.training.histograms import NO_SIBLING, add_histogram, sum_of, unpack_rows
from hedgerow.training.split_rules import Rules
from hedgerow.training.threads import claim, threaded

# `bins` does not count the missing bin. `noise_share` is how much of pure noise a split on its categories explains.
FEATURE = np.dtype([("number", np.int64), ("bins", np.int64), ("is_category", np.int64), ("noise_share", np.float64)])
# The best cut among some features: which ordering of which feature, and the last position in it that goes left.
TRIAL = np.dtype([("gain", np.float64), ("feature", np.int64), ("attempt", np.int64), ("cut", np.int64)])
TASK_HISTOGRAMS = 16  # a thread takes about so many at a time
NOISE_SHARE = 2 / np.pi  # parting normal values by their sign explains so much of their variance
# A page's split leaves the other pages' rows together, so it explains less: down to 0.4, where those are nearly all.
PAGE_NOISE_SHARE = 0.5


def describe(features: Sequence[FeatureBins]) -> np.ndarray:
    """Gives a `FEATURE` for each."""
    described = [
        (number, feature.bin_count, feature.is_category, PAGE_NOISE_SHARE if feature.page else NOISE_SHARE)
        for number, feature in enumerate(features)
    ]
    return np.array(described, FEATURE)


def improve(
    tree: GrowingTree,
    first: int,
    groups: np.ndarray,
    features: np.ndarray,
    pool: np.ndarray,
    rules: Rules,
    scratch: np.ndarray,
) -> None:
    """Searches some features for every group, on all threads, and gives the tree any split that does better.

    `groups` holds the tree's nodes from `first` on, as `(groups, nodes in each)`. `pool` is `(slots, features, bins,
    channels)`. A node that has a sibling gets its own histograms here, by subtraction.
    """
    parts = min(len(features), -(-len(features) * groups.shape[1] // TASK_HISTOGRAMS))
    trials = np.zeros((len(groups), parts), TRIAL)
    _search(trials.size, tree, first, groups, features, pool, rules, scratch, trials, np.zeros(len(groups), np.int64))


@inline
def _missing_rows(pool: np.ndarray, feature: int, nodes: np.ndarray, rules: Rules) -> int:
    rows = 0
    for node in nodes:
        rows += unpack_rows(pool[node.slot, feature, MISSING, -1], rules.count_bits)
    return rows


@inline
def _try_features(
    first: int, last: int, nodes: np.ndarray, features: np.ndarray, pool: Any, rules: Rules, scratch: Any, trial: Any
) -> None:
    """Finds a group's best cut among the features from `first` to `last`, and writes it into the `TRIAL`."""
    gains = scratch.gains
    keys = scratch.keys
    for feature in range(first, last):
        for node in nodes:
            if node.sibling != NO_SIBLING:
                add_histogram(pool[node.slot, feature], -1, pool[node.sibling, feature], features[feature].bins)
        is_category = features[feature].is_category
        l2 = rules.l2 + rules.smoothing if is_category else rules.l2
        for attempt in range(count_attempts(is_category, pool.shape[3], _missing_rows(pool, feature, nodes, rules))):
            length, keyed = arrange(attempt, pool, features, feature, nodes, rules, scratch)
            order = scratch.order[:length]
            cuts = length - 1
            gains[:length] = 0
            for node in nodes:
                add_gains(pool[node.slot, feature], order, rules, l2, scratch)
            if is_category:  # those with equal keys stay together
                for cut in range(cuts):
                    gains[cut] = gains[cut] if keys[cut] != keys[cut + 1] else 0.0
            elif attempt > 0:  # missing values alone on one side were the first attempt's last cut
                gains[0] = 0
            greatest = greatest_gain(gains, cuts)
            # Any split has two sides, but each further category that was sorted gains something even from noise.
            gain = greatest - rules.variance * features[feature].noise_share * max(0, keyed - 2)
            if gain > trial.gain:
                trial.gain = gain
                trial.feature = feature
                trial.attempt = attempt
                trial.cut = cut_with(greatest, gains, cuts)


@inline
def _set_sides(goes_right: np.ndarray, left_bins: np.ndarray, right_bins: np.ndarray, is_category: int) -> None:
    """Sets a bit for each bin that goes right. Categories that are on neither side go as missing values do."""
    do_others_go_left = False
    for bin_number in left_bins:
        do_others_go_left |= is_category != 0 and bin_number == MISSING
    goes_right[:] = np.uint64(0) if do_others_go_left else ~np.uint64(0)
    for bin_number in right_bins if do_others_go_left else left_bins:
        goes_right[bin_number >> np.uint64(6)] ^= np.uint64(1) << (bin_number & np.uint64(63))


@inline
def _keep_best(
    trials: np.ndarray,
    tree: GrowingTree,
    first_node: int,
    nodes: np.ndarray,
    features: np.ndarray,
    pool: np.ndarray,
    rules: Rules,
    scratch: Any,
) -> None:
    """Spells out a group's best trial as a split, unless the tree has a better one."""
    best = trials[0]
    for trial in trials:
        if trial.gain > best.gain:
            best = trial
    split = tree.splits[first_node]
    if best.gain <= split.gain:
        return
    feature = best.feature
    length, _ = arrange(best.attempt, pool, features, feature, nodes, rules, scratch)
    left_bins = scratch.order[: best.cut + 1]
    right_bins = scratch.order[len(left_bins) : length]

    left_surplus = 0  # how many more rows go left than right
    for position, node in enumerate(nodes):
        sides = tree.sides[first_node + position]
        for channel in range(pool.shape[3]):
            sides[0, channel] = sum_of(pool[node.slot, feature], channel, left_bins)
            sides[1, channel] = sum_of(pool[node.slot, feature], channel, right_bins)
        left_surplus += unpack_rows(sides[0, -1], rules.count_bits) - unpack_rows(sides[1, -1], rules.count_bits)

    split.feature = features[feature].number
    split.gain = best.gain
    _set_sides(split.goes_right, left_bins, right_bins, features[feature].is_category)
    # With none to learn from, missing values follow most rows. Theirs is the highest bit.
    if left_surplus > 0 and not (features[feature].is_category or _missing_rows(pool, feature, nodes, rules)):
        split.goes_right[-1] &= ~np.uint64(0) >> np.uint64(1)
    for number in range(first_node + 1, first_node + len(nodes)):
        tree.splits[number] = split  # each gets its own children when the split is taken


@threaded
def _search(
    task: int,
    thread: int,
    tree: GrowingTree,
    first: int,
    groups: np.ndarray,
    features: np.ndarray,
    pool: np.ndarray,
    rules: Rules,
    scratch: np.ndarray,
    trials: np.ndarray,
    parts_done: np.ndarray,
) -> None:
    """Searches one part of the features for one group. Whoever ends a group's last part keeps its best trial."""
    parts = trials.shape[1]
    group, part = divmod(task, parts)
    nodes = groups[group]
    if len(nodes) == 1 and nodes[0].rows < 2 * rules.min_rows:
        return
    first_feature = part * len(features) // parts
    last_feature = (part + 1) * len(features) // parts
    _try_features(first_feature, last_feature, nodes, features, pool, rules, scratch[thread], trials[group, part])
    if claim(parts_done, group, 1) == parts - 1:
        _keep_best(trials[group], tree, first + group * len(nodes), nodes, features, pool, rules, scratch[thread])
