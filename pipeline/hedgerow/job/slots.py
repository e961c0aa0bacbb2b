"""The slots by which a job's rows go through the exchange."""

import numpy as np
import pyarrow as pa

from hedgerow.joins.index import short_hashes_of
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.top_k import user_keys
from hedgerow.values.arrays import whole


def user_slots(result: ResultSpec, rows: pa.Table) -> np.ndarray:
    """Slots that bring each user's rows to one bucket."""
    return short_hashes_of([user_keys(rows, result)])


def pair_slots(result: ResultSpec, rows: pa.Table) -> np.ndarray:
    """Slots that bring each pair's rows to one bucket, and spread a user's pairs over all of them."""
    return short_hashes_of([whole(rows[name]) for name in result.keys])
