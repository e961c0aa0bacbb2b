"""`base ** exponent` with the same bits on every CPU, and exact wherever a float can hold the answer.

It is `exp(exponent * log(base))`, with the logarithm and the product each carried as two floats, a value and its
rounding error. That leaves an error of about 2**-60 before the last rounding.
"""

import numpy as np

from hedgerow.kernels.elementary import LN2_HIGH, LN2_LOW, exp_of_sum, near_one_and_twos
from hedgerow.kernels.jit import inline, kernel

_LARGEST_EXPONENT = 2.0**900  # beyond it, splitting a product into halves could overflow
_THIRD_HIGH = 1 / 3
_THIRD_LOW = 2.0**-54 / 3


def power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """Return `base ** exponent`, for arrays that broadcast together. NaN in either gives NaN."""
    if exponent.ndim == 0 and exponent == 0.5:
        return np.sqrt(base)
    if exponent.ndim == 0 and exponent == 2:
        return base * base
    base, exponent = np.broadcast_arrays(base, exponent)
    results = np.empty(base.shape)
    _power(np.abs(base).ravel(), exponent.flatten(), results.reshape(-1))
    is_unusual = ~((base > 0) & (base < np.inf) & (np.abs(exponent) < _LARGEST_EXPONENT))
    if is_unusual.any():
        results[is_unusual] = _unusual_powers(base[is_unusual], exponent[is_unusual], results[is_unusual])
    return results


def _unusual_powers(base: np.ndarray, exponent: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The platform's power is used only for its sign, and where every platform's is exact."""
    rough = np.power(base, exponent)
    is_special = ~np.isfinite(base) | ~(np.abs(exponent) < _LARGEST_EXPONENT) | (base == 0) | np.isnan(rough)
    result = np.where(is_special, rough, np.copysign(sizes, rough))
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, result)


@inline
def _exact_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def _halves(x: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to `x`, so that their products are exact."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


@inline
def _exact_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and what the rounding lost."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@inline
def _log_near_one(x: float) -> tuple[float, float]:
    """log(x) = 2 (s + s**3 / 3 + s**5 / 5 + ...), where s = (x - 1) / (x + 1). The first two terms need two floats."""
    divisor, divisor_low = _exact_sum(x, 1.0)
    s = (x - 1) / divisor
    product, product_low = _exact_product(s, divisor)
    s_low = ((x - 1 - product) - product_low - s * divisor_low) / divisor

    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    cube_low += square_low * s
    third, third_low = _exact_product(cube, _THIRD_HIGH)
    third_low += cube * _THIRD_LOW + cube_low * _THIRD_HIGH

    series = 0.0
    for odd in range(29, 3, -2):
        series = series * square + 1 / odd
    total, total_low = _exact_sum(s, third)
    total, total_low = _exact_sum(total, total_low + third_low + s_low / (1 - square) + cube * square * series)
    return 2 * total, 2 * total_low


@kernel
def _power(bases: np.ndarray, exponents: np.ndarray, results: np.ndarray) -> None:
    """Raise each base to its exponent, which is overwritten. Only a positive, finite base gets the right result."""
    for position in range(len(results)):
        near_one, whole = near_one_and_twos(bases[position])
        log_near_one, log_near_one_low = _log_near_one(near_one)
        log_base, log_base_low = _exact_sum(whole * LN2_HIGH, log_near_one)
        log_base, log_base_low = _exact_sum(log_base, log_base_low + log_near_one_low + whole * LN2_LOW)
        product, product_low = _exact_product(exponents[position], log_base)
        product_low += exponents[position] * log_base_low
        results[position] = product
        exponents[position] = product_low if abs(product) < 750 else 0.0
    # In one loop, the chain of operations would be too long for the CPU to overlap two values.
    for position in range(len(results)):
        results[position] = exp_of_sum(results[position], exponents[position])
