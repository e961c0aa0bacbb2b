"""`exp` and `log` from basic float operations, which round alike everywhere.

The platform's versions vary with the CPU and with a value's place in its array, so two workers could rank the same
candidates differently. `exp` and `log` are within one unit in the last place of the true value.
"""

import math
from collections.abc import Callable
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
_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))
_SUBNORMAL_SHIFT = 54  # two to this power makes any subnormal float a normal one
_NEARLY_WHOLE = 1e-9  # far more than a logarithm can be out by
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


@inline
def near_one_and_twos(x: float) -> tuple[float, np.int32]:
    """Split a positive, finite float into a factor from sqrt(1/2) to sqrt(2), and the power of two that remains."""
    is_subnormal = x < 2.0**-1022
    bits = np.float64(x * 2.0**_SUBNORMAL_SHIFT if is_subnormal else x).view(np.int64)
    twos = (bits - _BITS_OF_ROOT_HALF) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    return near_one, np.int32(twos - _SUBNORMAL_SHIFT if is_subnormal else twos)


@inline
def _log_of(x: float) -> float:
    """log(2**k * (1 + f)) = k log 2 + 2 atanh(s), where s = f / (2 + f), with the large terms added last."""
    near_one, k = near_one_and_twos(x)
    f = near_one - 1
    s = f / (2 + f)
    half_square = f * f / 2
    series = 0.0
    for power in range(25, 1, -2):
        series = (series + 2 / power) * (s * s)
    result = k * LN2_HIGH + (f - (half_square - (s * (half_square + series) + k * LN2_LOW)))
    if x > 0:
        return result if x < np.inf else np.inf
    return -np.inf if x == 0 else np.nan


@kernel
def _log_in_place(values: np.ndarray) -> None:
    for position in range(len(values)):
        values[position] = _log_of(values[position])


@kernel
def _log1p_in_place(values: np.ndarray) -> None:
    for position in range(len(values)):
        rounded = 1 + values[position]
        lost = (values[position] - (rounded - 1)) / rounded
        values[position] = _log_of(rounded) + (lost if abs(lost) < np.inf else 0.0)


def _on_a_copy(in_place: Callable[[np.ndarray], None], x: np.ndarray) -> np.ndarray:
    result = np.array(x, np.float64, order="C")
    if result.size:  # a trial on no rows compiles nothing
        in_place(result.reshape(-1))
    return result


def log(x: np.ndarray) -> np.ndarray:
    """Return the natural logarithm, as float64."""
    return _on_a_copy(_log_in_place, x)


def log1p(x: np.ndarray) -> np.ndarray:
    """Return `log(1 + x)` as float64, corrected for what that sum loses to rounding."""
    return _on_a_copy(_log1p_in_place, x)


def log2(x: np.ndarray) -> np.ndarray:
    """Return the logarithm to base 2, which is whole just at the powers of 2."""
    return _log_to_base(x, _LOG2_OF_E, _POWERS_OF_TWO, -1074)


def log10(x: np.ndarray) -> np.ndarray:
    """Return the logarithm to base 10, which is whole just at the powers of 10."""
    return _log_to_base(x, _LOG10_OF_E, _POWERS_OF_TEN, -307)


def _log_to_base(x: np.ndarray, log_of_e: float, powers: np.ndarray, first_exponent: int) -> np.ndarray:
    """`powers` are those of the base, from its `first_exponent` up."""
    estimate = log(x)
    estimate *= log_of_e
    with np.errstate(invalid="ignore"):
        is_near = np.abs(estimate - np.rint(estimate)) < _NEARLY_WHOLE
    estimate[is_near] = _between_powers(np.asarray(x)[is_near], estimate[is_near], powers, first_exponent)
    return estimate


def _between_powers(x: np.ndarray, estimate: np.ndarray, powers: np.ndarray, first_exponent: int) -> np.ndarray:
    """Make a logarithm whole at each power of its base and nowhere else, so that `floor` and `ceil` are right."""
    place = np.searchsorted(powers, x, side="right") - 1
    whole = (place + first_exponent).astype(np.float64)
    inside = np.clip(estimate, np.nextafter(whole, np.inf), np.nextafter(whole + 1, -np.inf))
    corrected = np.where(powers[place] == x, whole, inside)
    return np.where((place >= 0) & (x < np.inf), corrected, estimate)
