"""Numbers and booleans on their way between Arrow and NumPy, and the integers that stand in for floats in a sort."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.values.arrays import from_numpy, is_missing, to_numpy
from hedgerow.values.numbers import as_floats, rising_with


def test_only_floats_that_round_alike_get_one_number():
    tied_in_float32 = [[-np.inf, -1e300], [-2], [-1e-45], [-1e-300, -0.0, 0.0, 1e-300], [1, 1 + 1e-12], [1e300, np.inf]]
    numbers = [np.unique(rising_with(np.array(floats, np.float64))).item() for floats in tied_in_float32]
    assert numbers == sorted(set(numbers))


@pytest.mark.parametrize("scale", [0, 2, 9, 22, 23])
@pytest.mark.parametrize("largest", [999, 2**53, 2**53 + 1, 2**62, 2**64 + 5, 10**27])
def test_a_decimal_becomes_the_nearest_float(scale, largest):
    shares = np.random.default_rng(scale).uniform(-1, 1, 200)
    digits = [largest, -largest, *(int(share * min(largest, 2**53)) for share in shares)]
    decimals = [Decimal(number).scaleb(-scale) for number in digits]
    column = pa.array([Decimal(7), *decimals, None], pa.decimal128(38, scale))[1:]
    np.testing.assert_array_equal(as_floats(column), [*map(float, decimals), np.nan])


def test_booleans_keep_their_places_in_any_slice():
    truths = np.random.default_rng(0).random(40) < 0.5
    for first in range(18):
        for last in range(first, 40):
            assert to_numpy(pa.array(truths)[first:last]).tolist() == truths[first:last].tolist()
            assert from_numpy(truths[first:last:2]).to_pylist() == truths[first:last:2].tolist()


@pytest.mark.parametrize("kind", [pa.float16(), pa.float32(), pa.float64()])
def test_nulls_and_nans_are_missing(kind):
    column = pa.array([np.nan, 1, None, np.nan, np.inf]).cast(kind)[1:]
    assert is_missing(column).tolist() == [False, True, True, False]
