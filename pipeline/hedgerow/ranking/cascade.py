"""Which rows a cascade finishes."""

import numpy as np
import pyarrow as pa

from hedgerow.ranking.contenders import contending_rows
from hedgerow.ranking.result import ALL, Cascade
from hedgerow.tables.keys import group_numbers, short_hashes

SAMPLED_ROWS, LEAST_SAMPLED_SHARE = 100_000, 0.001


def sampled_share(rows: int) -> float:
    return min(1.0, max(LEAST_SAMPLED_SHARE, SAMPLED_ROWS / max(1, rows)))


def is_sampled(users: pa.Array, cascade: Cascade) -> np.ndarray:
    """By a hash of the key, so that every partition picks the same users."""
    return short_hashes(users) < cascade.sampled_share * 2**32


def rows_to_finish(users: pa.Array, items: pa.Array, early: np.ndarray, cascade: Cascade) -> np.ndarray:
    """An item that is not among its user's best `keep` in this batch cannot be so by these rows at all."""
    numbers, distinct = group_numbers(users)
    return contending_rows(numbers, items, early, np.where(is_sampled(distinct, cascade), ALL, cascade.keep))
