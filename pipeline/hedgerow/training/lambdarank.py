"""The kernel that measures each user's NDCG, and works out LambdaRank's gradients.

Two rows of a user with unlike labels make a *pair*. Its loss is the log loss of their order, weighted by how much the
user's NDCG would change if they swapped places. Places below the first few count for nothing, so only pairs with one
of those *leaders* matter. The work is thus linear in the rows, and the other rows are never sorted.

As in LightGBM, a pair counts for less the further apart its scores are, and a user's gradients together grow only as
the logarithm of their sum, so that users with many rows do not drown the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.kernels.float_lanes import inserted, total, widened
from hedgerow.kernels.jit import CACHE_LINE, aligned_zeros, inline
from hedgerow.kernels.lanes import fill, greater, load, pointer, store, where
from hedgerow.training.threads import threaded

LANES = 8
LINE_FLOATS = CACHE_LINE // 4
LEADERS_AT_ONCE = 16
ROW_BITS = (1 << 29) - 1  # those that are zero in a float64 made from a float32
LARGEST_SCORE = 1e30
LEAST_EXPONENT = -40.0  # beyond this, chances would be too small for a float32 to multiply quickly
GAP_FLOOR = 0.01  # added to the gap between a pair's scores, before dividing by it
LEADER = np.dtype([(name, np.float32) for name in ("score", "odds", "gain", "discount")])


class Users(NamedTuple):
    """What is fixed about the users."""

    starts: np.ndarray  # each one's first row, and then the number of rows
    ideal_dcg: np.ndarray  # 0 for a user with no label above 0, who does not count
    weights: np.ndarray
    chunk_starts: np.ndarray  # the first user of each thread's task, and then the number of users


class Scratch(NamedTuple):
    """Working memory for one user. From `of`, each array has a row for every thread."""

    leaders: np.ndarray  # their keys, best first
    keys: np.ndarray  # with room for one more than the rows
    leader_rows: np.ndarray  # of `LEADER`
    leader_sums: np.ndarray  # (leaders, 2 * LANES): each one's shortfall and then its curvature, in parts
    # These have a float32 for each row, and room for whole `LANES`.
    scores: np.ndarray  # less the best
    odds: np.ndarray  # the exponentials of those
    gains: np.ndarray
    discounts: np.ndarray
    shortfalls: np.ndarray
    curvatures: np.ndarray

    @classmethod
    def of(cls, threads: int, leaders: int, most_rows: int) -> "Scratch":
        def rows(dtype: Any, *shape: int) -> np.ndarray:
            return aligned_zeros(threads * math.prod(shape), dtype).reshape(threads, *shape)

        room = (most_rows // LINE_FLOATS + 2) * LINE_FLOATS  # in whole cache lines, so that threads share none
        return cls(
            rows(np.float64, leaders),
            rows(np.float64, room),
            rows(LEADER, leaders),
            rows(np.float32, leaders, 2 * LANES),
            *(rows(np.float32, room) for _ in range(6)),
        )


@inline
def _scratch_of(thread: int, scratch: Scratch) -> Scratch:
    return Scratch(
        scratch.leaders[thread],
        scratch.keys[thread],
        scratch.leader_rows[thread],
        scratch.leader_sums[thread],
        scratch.scores[thread],
        scratch.odds[thread],
        scratch.gains[thread],
        scratch.discounts[thread],
        scratch.shortfalls[thread],
        scratch.curvatures[thread],
    )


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
def _find_leaders(keys: np.ndarray, rows: int, leaders: np.ndarray) -> None:
    """Fills `leaders` with the greatest of so many keys, in order. Each pass over them finds those next in line."""
    keys[rows] = -np.inf  # they are taken in pairs
    ceiling = np.inf
    for first in range(0, min(rows, len(leaders)), LEADERS_AT_ONCE):
        best = fill(load(leaders, first, LEADERS_AT_ONCE), -np.inf)
        for pair in range((rows + 1) // 2):
            one = keys[2 * pair] if keys[2 * pair] < ceiling else -np.inf
            other = keys[2 * pair + 1] if keys[2 * pair + 1] < ceiling else -np.inf
            best = inserted(best, one if one > other else other, one if one < other else other)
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
def _odds(scores: Any) -> Any:
    """Gives the exponentials of lanes from `LEAST_EXPONENT` to 0, to four digits, as `exp(score / 256) ** 256`."""
    one = fill(scores, np.float32(1))
    small = scores * fill(scores, np.float32(1 / 256))
    odds = one
    for term in range(4, 0, -1):
        odds = one + odds * (small * fill(scores, np.float32(1 / term)))
    for _ in range(8):
        odds = odds * odds
    return odds


@inline
def _lay_out(scores: np.ndarray, gains: np.ndarray, leaders: np.ndarray, discounts: np.ndarray, work: Scratch) -> bool:
    """Fills in what the scratch says of a user's rows and leaders. Returns whether any of their scores differ."""
    rows = len(scores)
    best = scores[_row_in(leaders[0])]
    scores_differ = False
    for row in range(rows):
        score = np.float32(max(scores[row] - best, LEAST_EXPONENT))
        scores_differ |= score != 0
        work.scores[row] = score
        work.gains[row] = gains[row]
    zero = fill(load(work.gains, 0, LANES), np.float32(0))
    for first in range(0, rows, LANES):
        store(work.odds, first, _odds(load(work.scores, first, LANES)))
        store(work.discounts, first, zero)
    store(work.discounts, rows, fill(zero, np.float32(1)))  # so the lanes past the end lie below no leader
    for place in range(len(leaders)):
        leader_row = np.uint64(_row_in(leaders[place]))
        work.discounts[leader_row] = discounts[place]
        leader = work.leader_rows[place]
        leader.score = work.scores[leader_row]
        leader.odds = work.odds[leader_row]
        leader.gain = work.gains[leader_row]
        leader.discount = discounts[place]
        store(work.leader_sums[place], 0, zero)
        store(work.leader_sums[place], LANES, zero)
    return scores_differ


@inline
def _add_pairs(leaders: np.ndarray, rows: int, gap_floor: float, work: Scratch) -> float:
    """Gives each row the gradients of all its pairs, and returns the sum of their sizes."""
    zero = fill(load(work.gains, 0, LANES), np.float32(0))
    floor = fill(zero, np.float32(gap_floor))
    sizes = zero
    for first in range(0, rows, LANES):
        scores = load(work.scores, first, LANES)
        odds = load(work.odds, first, LANES)
        gains = load(work.gains, first, LANES)
        discounts = load(work.discounts, first, LANES)
        shortfalls = zero
        curvatures = zero
        for place in range(len(leaders)):
            leader = work.leader_rows[place]
            leader_odds = fill(zero, leader.odds)
            gain_gap = fill(zero, leader.gain) - gains
            discount_gap = max(fill(zero, leader.discount) - discounts, zero)  # so a pair of leaders counts once
            score_gap = abs(fill(zero, leader.score) - scores)
            stake = gain_gap * discount_gap / (score_gap + floor)  # negative where the leader is the worse row
            worse_wins = where(greater(gain_gap, zero), odds, leader_odds) / (odds + leader_odds)
            shortfall = stake * worse_wins
            curvature = abs(shortfall) - abs(shortfall) * worse_wins

            sizes = sizes + abs(shortfall)
            shortfalls = shortfalls - shortfall
            curvatures = curvatures + curvature
            sums = work.leader_sums[place]
            store(sums, 0, load(sums, 0, LANES) + shortfall)
            store(sums, LANES, load(sums, LANES, LANES) + curvature)
        store(work.shortfalls, first, shortfalls)
        store(work.curvatures, first, curvatures)
    for place in range(len(leaders)):
        leader_row = np.uint64(_row_in(leaders[place]))
        work.shortfalls[leader_row] += total(load(work.leader_sums[place], 0, LANES))
        work.curvatures[leader_row] += total(load(work.leader_sums[place], LANES, LANES))
    return 2 * np.float64(total(sizes))


@inline
def _sum_of_sizes(values: np.ndarray, rows: int) -> float:
    """Adds up a user's absolute shortfalls or curvatures, which are 0 in the lanes past the last row."""
    sums = widened(abs(load(values, 0, LANES)))
    for first in range(LANES, rows, LANES):
        sums = sums + widened(abs(load(values, first, LANES)))
    return np.float64(total(sums))


@threaded
def measure_users(
    chunk: int,
    thread: int,
    users: Users,
    all_scores: np.ndarray,
    all_gains: np.ndarray,
    counted_discounts: np.ndarray,
    leader_discounts: np.ndarray,
    scratch: Scratch,
    gradients: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fills the rows of `gradients` for one chunk of users, unless that is empty.

    The chunk's `sums` get the weighted sum of their NDCG, and the sums of the absolute gradients and of the curvatures.
    Both kinds of discounts have an entry for each leader. The counted ones, which give the NDCG, are 0 past the top k.
    """
    ndcg_sum = shortfall_sum = curvature_sum = 0.0
    work = _scratch_of(thread, scratch)
    for user in range(users.chunk_starts[chunk], users.chunk_starts[chunk + 1]):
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
        _find_leaders(work.keys, rows, work.leaders)
        leaders = work.leaders[:rows]
        ndcg_sum += users.weights[user] * _dcg(keys, leaders, gains, counted_discounts) / ideal_dcg
        if not len(gradients):
            continue

        scores_differ = _lay_out(scores, gains, leaders, leader_discounts, work)
        gap_floor = GAP_FLOOR if scores_differ else 1.0  # where all the gaps are 0, they do not weigh the pairs
        size = _add_pairs(leaders, rows, gap_floor, work)
        factor = users.weights[user] * math.log1p(size / ideal_dcg) / (math.log(2) * size) if size > 0 else 0.0
        pairs = pointer(out.ctypes.data, np.float32)
        for row in range(rows):
            pairs[2 * row] = work.shortfalls[row] * factor
            pairs[2 * row + 1] = work.curvatures[row] * factor
        shortfall_sum += _sum_of_sizes(work.shortfalls, rows) * factor
        curvature_sum += _sum_of_sizes(work.curvatures, rows) * factor
    sums[chunk, 0] = ndcg_sum
    sums[chunk, 1] = shortfall_sum
    sums[chunk, 2] = curvature_sum
