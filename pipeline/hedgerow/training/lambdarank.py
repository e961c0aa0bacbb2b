"""The kernel that measures each user's NDCG, and works out LambdaRank's gradients.

Two rows of a user with unlike labels make a *pair*. Its loss is the log loss of their order, weighted by how much the
user's NDCG would change if they swapped places. Places below the first few count for nothing, so only pairs with one
of those *leaders* matter. The work is thus linear in the rows, and the other rows are never sorted.

As in LightGBM, a pair counts for less the further apart its scores are, and a user's gradients together grow only as
the logarithm of their sum, so that users with many rows do not drown the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.kernels.float_lanes import inserted, total
from hedgerow.kernels.jit import inline, kernel
from hedgerow.kernels.lanes import fill, greater, load, store, where
from hedgerow.training.gradients import quick_exp

LANES = 8
LEADERS_AT_ONCE = 16
ROW_BITS = (1 << 29) - 1  # those that are zero in a float64 made from a float32
LARGEST_SCORE = 1e30
LEAST_EXPONENT = -40.0  # beyond this, chances would be too small for a float32 to multiply quickly
GAP_FLOOR = 0.01  # added to the gap between a pair's scores, before dividing by it


class Users(NamedTuple):
    """Some consecutive users, and what is fixed about them."""

    starts: np.ndarray  # each one's first row, and then the end of the last one's
    ideal_dcg: np.ndarray  # 0 for a user with no label above 0, who does not count
    weights: np.ndarray


class Scratch(NamedTuple):
    """Working memory for one user. All but the first two have a float32 for each row, and room for whole `LANES`."""

    leaders: np.ndarray  # their keys, best first
    keys: np.ndarray
    scores: np.ndarray  # less the best
    odds: np.ndarray  # the exponentials of those
    gains: np.ndarray
    discounts: np.ndarray
    shortfalls: np.ndarray
    curvatures: np.ndarray

    @classmethod
    def of(cls, leaders: int, most_rows: int) -> "Scratch":
        return cls(np.zeros(leaders), np.empty(most_rows), *np.zeros((6, most_rows + LANES), np.float32))


@inline
def _key(score: float, row: int) -> float:
    """Gives a float that sorts as the score's float32 does, and whose last bits hold the row."""
    rounded = np.float32(min(max(score, -LARGEST_SCORE), LARGEST_SCORE) + 1 / LARGEST_SCORE)  # so never 0 or infinite
    return np.int64(np.float64(rounded).view(np.int64) | row).view(np.float64)


@inline
def _row_in(key: float) -> np.int64:
    return np.float64(key).view(np.int64) & ROW_BITS


@inline
def _score_bits_in(key: float) -> np.int64:
    return np.float64(key).view(np.int64) & ~ROW_BITS


@inline
def _find_leaders(keys: np.ndarray, leaders: np.ndarray) -> None:
    """Fills `leaders` with the greatest keys, in order. Each pass over the keys finds those next in line."""
    ceiling = np.inf
    for first in range(0, min(len(keys), len(leaders)), LEADERS_AT_ONCE):
        best = fill(load(leaders, first, LEADERS_AT_ONCE), -np.inf)
        for key in keys:
            best = inserted(best, key if key < ceiling else -np.inf)
        store(leaders, first, best)
        ceiling = leaders[first + LEADERS_AT_ONCE - 1]


@inline
def _dcg(keys: np.ndarray, leaders: np.ndarray, gains: np.ndarray, discounts: np.ndarray) -> float:
    """Sums the leaders' discounted gains. Rows that tie count as their mean, so the input's order tells nothing."""
    dcg = 0.0
    place = 0
    while place < len(leaders):
        score_bits = _score_bits_in(leaders[place])
        tied_gain = 0.0
        tied_rows = 0
        tied_discount = 0.0
        while place < len(leaders) and _score_bits_in(leaders[place]) == score_bits:
            tied_gain += gains[_row_in(leaders[place])]
            tied_rows += 1
            tied_discount += discounts[place]
            place += 1
        if place == len(leaders) and tied_discount > 0:  # the tie may go on among the other rows
            for row in range(len(keys)):
                if keys[row] < leaders[-1] and _score_bits_in(keys[row]) == score_bits:
                    tied_gain += gains[row]
                    tied_rows += 1
        dcg += tied_gain / tied_rows * tied_discount
    return dcg


@inline
def _lay_out(scores: np.ndarray, gains: np.ndarray, leaders: np.ndarray, discounts: np.ndarray, work: Scratch) -> None:
    """Fills in a user's rows of the scratch."""
    rows = len(scores)
    best = scores[_row_in(leaders[0])]
    for row in range(rows):
        work.scores[row] = max(scores[row] - best, LEAST_EXPONENT)
    for row in range(rows):
        work.odds[row] = quick_exp(np.float64(work.scores[row]))
    zeros = fill(load(work.gains, 0, LANES), np.float32(0))
    for first in range(0, rows, LANES):
        store(work.discounts, first, zeros)
        store(work.shortfalls, first, zeros)
        store(work.curvatures, first, zeros)
    for row in range(rows):
        work.gains[row] = gains[row]
    store(work.discounts, rows, fill(zeros, np.float32(1)))  # so the lanes past the end lie below no leader
    for place in range(len(leaders)):
        work.discounts[_row_in(leaders[place])] = discounts[place]


@inline
def _add_pairs(leader: np.int64, rows: int, gap_counts: bool, work: Scratch) -> float:
    """Adds the gradients of one leader's pairs with the rows below it, and gives the sum of their sizes."""
    zero = fill(load(work.gains, 0, LANES), np.float32(0))
    one = fill(zero, np.float32(1))
    gap_floor = fill(zero, np.float32(GAP_FLOOR if gap_counts else 1))
    score = fill(zero, work.scores[leader])
    odds = fill(zero, work.odds[leader])
    gain = fill(zero, work.gains[leader])
    discount = fill(zero, work.discounts[leader])
    shortfall_sum = curvature_sum = size_sum = zero
    for first in range(0, rows, LANES):
        gain_gap = gain - load(work.gains, first, LANES)
        discount_gap = max(discount - load(work.discounts, first, LANES), zero)
        score_gap = abs(score - load(work.scores, first, LANES))
        stake = gain_gap * discount_gap / (score_gap + gap_floor)  # negative where the leader is the worse row

        other_odds = load(work.odds, first, LANES)
        other_wins = other_odds / (odds + other_odds)
        leader_wins = one - other_wins
        shortfall = stake * where(greater(gain_gap, zero), other_wins, leader_wins)
        curvature = abs(stake) * other_wins * leader_wins

        store(work.shortfalls, first, load(work.shortfalls, first, LANES) - shortfall)
        store(work.curvatures, first, load(work.curvatures, first, LANES) + curvature)
        shortfall_sum = shortfall_sum + shortfall
        curvature_sum = curvature_sum + curvature
        size_sum = size_sum + abs(shortfall)
    work.shortfalls[leader] += total(shortfall_sum)
    work.curvatures[leader] += total(curvature_sum)
    return 2 * np.float64(total(size_sum))


@kernel
def measure_users(
    users: Users,
    all_scores: np.ndarray,
    all_gains: np.ndarray,
    counted_discounts: np.ndarray,
    leader_discounts: np.ndarray,
    work: Scratch,
    gradients: np.ndarray,
) -> tuple[float, float, float]:
    """Fills the users' rows of `gradients`, unless that is empty.

    It gives the weighted sum of their NDCG, and the sums of the absolute gradients and of the curvatures.
    Both kinds of discounts have an entry for each leader. The counted ones, which give the NDCG, are 0 past the top k.
    """
    ndcg_sum = shortfall_sum = curvature_sum = 0.0
    for user in range(len(users.weights)):
        first = users.starts[user]
        last = users.starts[user + 1]
        rows = last - first
        ideal_dcg = users.ideal_dcg[user]
        out = gradients[first:last]
        if ideal_dcg == 0:
            out[:] = 0
            continue
        scores = all_scores[first:last]
        gains = all_gains[first:last]
        keys = work.keys[:rows]
        for row in range(rows):
            keys[row] = _key(scores[row], row)
        _find_leaders(keys, work.leaders)
        leaders = work.leaders[:rows]
        ndcg_sum += users.weights[user] * _dcg(keys, leaders, gains, counted_discounts) / ideal_dcg
        if not len(gradients):
            continue

        _lay_out(scores, gains, leaders, leader_discounts, work)
        gap_counts = False  # until some scores differ
        for row in range(rows):
            gap_counts |= work.scores[row] != 0
        size = 0.0
        for key in leaders:
            size += _add_pairs(_row_in(key), rows, gap_counts, work)
        factor = users.weights[user] * math.log1p(size / ideal_dcg) / (math.log(2) * size) if size > 0 else 0.0
        for row in range(rows):
            out[row, 0] = work.shortfalls[row] * factor
            out[row, 1] = work.curvatures[row] * factor
            shortfall_sum += abs(out[row, 0])
            curvature_sum += out[row, 1]
    return ndcg_sum, shortfall_sum, curvature_sum
