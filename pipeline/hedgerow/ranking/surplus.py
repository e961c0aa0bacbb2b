"""Tells cheaply whether ranking some rows could drop many. In a part of shuffled input, few users have k rows."""

import numpy as np
import pyarrow as pa

from hedgerow.joins.index import short_hashes_of
from hedgerow.ranking.result import ResultSpec
from hedgerow.values.arrays import from_numpy

LEAST_SURPLUS = 0.25  # the share of the rows that must lie beyond their user's k-th
MANY_ROWS = 10_000  # of one user. Those beyond are surplus whatever k is, since they may repeat pairs.
SAMPLED_ROWS = 6  # of each k


def has_surplus(users: pa.Array, result: ResultSpec) -> bool:
    """An estimate, from a sample of the rows' users. If it says no, there are at most 4/3 k rows for each user."""
    needed = min(max(result.limits.values()), MANY_ROWS)
    step = max(1, needed // SAMPLED_ROWS)
    hashes = short_hashes_of([users.take(from_numpy(np.arange(0, len(users), step)))])
    hashes.sort()
    needed_in_sample = needed // step
    surplus = np.count_nonzero(hashes[needed_in_sample:] == hashes[:-needed_in_sample])
    return bool(surplus > LEAST_SURPLUS * len(hashes))
