"""The integers that stand in for floats in a sort."""

import numpy as np

from hedgerow.values.numbers import rising_with


def test_only_floats_that_round_alike_get_one_number():
    tied_in_float32 = [[-np.inf, -1e300], [-2], [-1e-45], [-1e-300, -0.0, 0.0, 1e-300], [1, 1 + 1e-12], [1e300, np.inf]]
    numbers = [np.unique(rising_with(np.array(floats, np.float64))).item() for floats in tied_in_float32]
    assert numbers == sorted(set(numbers))
