"""The quick sort of scored rows gives just the order that a plain sort by every column does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from hedgerow.ranking.result import SCORE, ResultSpec
from hedgerow.ranking.top_k import sorted_order

# Many of these are one number once they are rounded to float32.
SCORES = [-np.inf, -1e300, -1e200, -1 - 1e-12, -1, -1e-300, -0.0, 0.0, 1e-300, 1e-40, 1, 1 + 1e-12, 1.5, 1e200, 1e300]


@pytest.mark.parametrize("group", ["user", None])
@pytest.mark.parametrize("user_type", [pa.int64(), pa.string()])
@pytest.mark.parametrize("run_length", [1, 5])
@pytest.mark.parametrize("count", [0, 1, 2, 40, 2000])
def test_order_is_that_of_a_plain_sort(group, user_type, run_length, count):
    rng = np.random.default_rng(count)
    users = np.repeat(rng.integers(-12, 12, count), run_length)[:count]
    columns = {
        "user": pa.array(users).cast(user_type),
        "item": rng.integers(0, 4, count),
        SCORE: np.where(rng.random(count) < 0.5, rng.choice(SCORES, count), rng.normal(size=count)),
        "price": rng.integers(0, 3, count),
    }
    rows = pa.table(columns)
    result = ResultSpec(group, "item", models=(), keep=("price",), k=3)
    assert sorted_order(rows, result).tolist() == pc.sort_indices(rows, result.order()).to_pylist()
