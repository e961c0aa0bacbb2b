"""Columns as floats, and the integers that stand in for floats in a sort."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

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
