"""A ranking's rows as lists, one for each user: their NDCG, and the gradients that raise it."""

from itertools import pairwise

import numpy as np

from hedgerow.config.training_file import TrainSpec
from hedgerow.errors import DataError
from hedgerow.kernels.elementary import log2
from hedgerow.training.dataset import Dataset
from hedgerow.training.lambdarank import LEADERS_AT_ONCE, Scratch, Users, measure_users

CHUNK_ROWS = 1 << 13  # sums go by chunks of about this size, so that the number of threads cannot change them
SPARE_LEADERS = 6  # at least so many places past the top k have gradients, since their rows may soon be in it
NO_GRADIENTS = np.empty((0, 2), np.float32)


class Lists:
    """The gain of a row is its label, and a user counts only if some label of theirs is above 0."""

    def __init__(self, spec: TrainSpec, data: Dataset, role: str) -> None:
        """`role` names the rows in errors."""
        assert data.user_starts is not None
        self._starts = data.user_starts
        self._sizes = np.diff(self._starts)
        self._gains = data.labels
        places = min(spec.top_k + SPARE_LEADERS, self._sizes.max())
        leaders = -(-places // LEADERS_AT_ONCE) * LEADERS_AT_ONCE
        self._leader_discounts = 1 / log2(np.arange(leaders) + 2.0)
        self._counted_discounts = np.where(np.arange(leaders) < spec.top_k, self._leader_discounts, 0)

        source = spec.input
        self._weights = np.ones(len(self._sizes))
        if data.weights is not None:
            self._weights[:] = data.weights[self._starts[:-1]]
            if self._differ(data.weights).any():
                raise DataError(
                    f"in {role}, the weight '{source.weight}' differs among the rows of one '{source.group}'; "
                    "for `objective: ranking` it weighs a whole list"
                )
        if not self._weights[self._differ(self._gains)].any():
            with_weight = " with any weight" if source.weight else ""
            raise DataError(
                f"in {role}, no '{source.group}'{with_weight} has rows that differ in the label '{source.label}', "
                "so there is nothing to rank; each needs rows that were not chosen, as well as those that were"
            )

        chunk_firsts = np.unique(self._starts[:-1] // CHUNK_ROWS, return_index=True)[1]
        chunk_starts = np.append(chunk_firsts, len(self._sizes))
        self._ideal_dcg = np.concatenate([self._ideal_dcg_of(slice(*ends)) for ends in pairwise(chunk_starts)])
        self._weights[self._ideal_dcg == 0] = 0
        self._users = Users(self._starts, self._ideal_dcg, self._weights, chunk_starts)

    def measure(self, scores: np.ndarray, gradients: np.ndarray | None, threads: int) -> tuple[float, np.ndarray]:
        """Gives 1 less the mean NDCG, and the sums of the absolute gradients and of the curvatures.

        `scores` is `(rows,)`. If `gradients` is given, which is `(rows, 2)`, it is filled in.
        """
        out = NO_GRADIENTS if gradients is None else gradients
        # Made afresh, so that only the threads that meet a very long list hold memory for it.
        scratch = Scratch.of(threads, len(self._leader_discounts), self._sizes.max())
        chunk_sums = np.empty((len(self._users.chunk_starts) - 1, 3))
        discounts = self._counted_discounts, self._leader_discounts
        measure_users(len(chunk_sums), self._users, scores, self._gains, *discounts, scratch, out, chunk_sums)
        sums = chunk_sums.sum(axis=0)
        return float(1 - sums[0] / self._weights.sum()), sums[1:]

    def ndcg_by_chance(self) -> tuple[float, float]:
        """Gives the mean and the standard deviation of the NDCG, were every list shuffled."""
        counts = self._ideal_dcg > 0
        sizes = self._sizes[counts]
        gains = self._gains.astype(np.float64)
        gain_sum = np.add.reduceat(gains, self._starts[:-1])[counts]
        gain_squares = np.add.reduceat(gains * gains, self._starts[:-1])[counts]
        last_place = np.minimum(sizes, len(self._counted_discounts)) - 1
        discount_sum = np.cumsum(self._counted_discounts)[last_place]
        discount_squares = np.cumsum(self._counted_discounts**2)[last_place]

        # These are the moments of a sum of products, over all the ways to pair gains with discounts.
        means = gain_sum * discount_sum / sizes
        gain_spread = np.maximum(gain_squares - gain_sum**2 / sizes, 0)
        discount_spread = discount_squares - discount_sum**2 / sizes
        variances = gain_spread * discount_spread / np.maximum(sizes - 1, 1)
        shares = self._weights[counts] / self._weights.sum() / self._ideal_dcg[counts]
        return float(shares @ means), float(np.sqrt(shares**2 @ variances))

    def _differ(self, values: np.ndarray) -> np.ndarray:
        """Says for each user whether their rows have more than one value."""
        firsts = self._starts[:-1]
        return np.minimum.reduceat(values, firsts) != np.maximum.reduceat(values, firsts)

    def _ideal_dcg_of(self, chunk: slice) -> np.ndarray:
        sizes = self._sizes[chunk]
        gains = self._gains[self._starts[chunk.start] : self._starts[chunk.stop]]
        relevant = np.flatnonzero(gains)
        users = np.repeat(np.arange(len(sizes)), sizes)[relevant]
        best_first = gains[relevant][np.lexsort([-gains[relevant], users])]
        places = np.arange(len(users)) - np.searchsorted(users, users)
        discounts = np.append(self._counted_discounts, 0).take(places, mode="clip")
        return np.bincount(users, best_first * discounts, len(sizes)).astype(np.float64)
