"""`exp` and `log` from basic float operations, which round alike everywhere.

The platform's versions vary with the CPU and with a value's place in its array, so two workers could rank the same
candidates differently. `exp` and `log` are within one unit in the last place of the true value.
"""

import math
from decimal import Context, Decimal

import numpy as np

from hedgerow.kernels.jit import inline, kernel

_EXACT = Context(prec=50)
_STEP_BITS = 7
_STEPS = 1 << _STEP_BITS


def _split(value: Decimal, bits: int = 53) -> tuple[float, float]:
    """Return a float of this many significant bits near the value, and the rest."""
    fraction, exponent = math.frexp(float(value))
    high = math.ldexp(round(math.ldexp(fraction, bits)), exponent - bits)
    return high, float(_EXACT.subtract(value, Decimal(high)))


LN2_HIGH, LN2_LOW = _split(_EXACT.ln(2), bits=32)  # short, so that whole multiples of it are exact
_ROOT = _EXACT.power(2, _EXACT.divide(1, _STEPS))
_HIGH, _LOW = np.array([_split(_EXACT.power(_ROOT, step)) for step in range(_STEPS)]).T.copy()
_LOG2_OF_E = float(_EXACT.divide(1, _EXACT.ln(2)))
_LOG10_OF_E = float(_EXACT.divide(1, _EXACT.ln(10)))
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-1074, 1024))
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(-307, 309)])


def sigmoid(x: np.ndarray) -> np.ndarray:
    """Return `1 / (1 + exp(-x))`, as float64."""
    result = exp(x, sign=-1)
    result += 1
    return np.reciprocal(result, out=result)


def exp(x: np.ndarray, sign: int = 1) -> np.ndarray:
    """Return `exp(sign * x)`, as float64."""
    result = np.multiply(x, sign, out=np.empty(np.shape(x)))
    _exp_in_place(result.reshape(-1))
    return result


@inline
def _two_to(power: int) -> float:
    return np.int64((power + 1023) << 52).view(np.float64)


@inline
def exp_of_sum(x: float, x_low: float) -> float:
    """Return `exp(x + x_low)`, where `x_low` is any part of the argument that is too small for `x` to hold.

    exp(x) = 2**(k / 128) * exp(r), with the first from a table and r small enough for a short series.
    """
    # Beyond these bounds the result is 0 or infinite anyway. NaN becomes a bound too.
    within = (x if x < 750 else 750.0) if x > -750 else -750.0
    k = np.int32(np.rint(within * (_STEPS / LN2_HIGH)))
    # NaN is put back here and not in the result, which would keep LLVM from making vector code.
    r = (within if x == x else x) - k * (LN2_HIGH / _STEPS) - (k * (LN2_LOW / _STEPS) - x_low)
    series = r + r * r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))))
    high = _HIGH[k & (_STEPS - 1)]
    low = _LOW[k & (_STEPS - 1)]
    twos = k >> _STEP_BITS
    # In two factors, since the whole power of two may be out of range.
    return (high + (low + high * series)) * _two_to(twos >> 1) * _two_to(twos - (twos >> 1))


@kernel
def _exp_in_place(values: np.ndarray) -> None:
    for position in range(len(values)):
        values[position] = exp_of_sum(values[position], 0.0)


def log(x: np.ndarray) -> np.ndarray:
    """Return the natural logarithm.

    log(2**k * (1 + f)) = k log 2 + 2 atanh(s), where s = f / (2 + f), with the large terms added last.
    """
    with np.errstate(all="ignore"):
        fraction, k = np.frexp(x)
        small = fraction < math.sqrt(0.5)
        f = np.where(small, 2 * fraction, fraction) - 1
        k = k - small  # one less where the fraction was doubled
        s = f / (2 + f)
        half_square = f * f / 2
        series = np.zeros_like(s)
        for power in range(25, 1, -2):
            series = (series + 2 / power) * (s * s)
        result = k * LN2_HIGH + (f - (half_square - (s * (half_square + series) + k * LN2_LOW)))
        return np.where((x > 0) & (x < np.inf), result, np.log(x))


def log1p(x: np.ndarray) -> np.ndarray:
    """Return `log(1 + x)`, corrected for what that sum loses to rounding."""
    with np.errstate(all="ignore"):
        rounded = 1 + x
        lost = (x - (rounded - 1)) / rounded
        return log(rounded) + np.where(np.isfinite(lost), lost, 0)


def log2(x: np.ndarray) -> np.ndarray:
    """Return the logarithm to base 2, which is whole just at the powers of 2."""
    return _between_powers(x, log(x) * _LOG2_OF_E, _POWERS_OF_TWO, -1074)


def log10(x: np.ndarray) -> np.ndarray:
    """Return the logarithm to base 10, which is whole just at the powers of 10."""
    return _between_powers(x, log(x) * _LOG10_OF_E, _POWERS_OF_TEN, -307)


def _between_powers(x: np.ndarray, estimate: np.ndarray, powers: np.ndarray, first_exponent: int) -> np.ndarray:
    """Make a logarithm whole at each power of its base and nowhere else, so that `floor` and `ceil` are right."""
    place = np.searchsorted(powers, x, side="right") - 1
    whole = (place + first_exponent).astype(np.float64)
    inside = np.clip(estimate, np.nextafter(whole, np.inf), np.nextafter(whole + 1, -np.inf))
    corrected = np.where(powers[place] == x, whole, inside)
    return np.where((place >= 0) & (x < np.inf), corrected, estimate)
