"""The operators and functions of expressions, on float64 arrays. NaN is null, and a truth is 1, 0 or NaN.

Each gives the same bits on every CPU.
"""

import ast
import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from hedgerow.engines.elementary import exp, log, log1p, sigmoid

Operation = Callable[..., np.ndarray]


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    if exponent.ndim == 0 and exponent == 0.5:
        return np.sqrt(base)
    if exponent.ndim == 0 and exponent in range(1, 17):
        return reduce(np.multiply, [base] * int(exponent))
    # The platform's power is used only for its sign, and where every platform's is exact.
    rough = np.power(base, exponent)
    is_special = ~np.isfinite(base * exponent) | (base == 0) | np.isnan(rough)
    result = np.where(is_special, rough, np.copysign(exp(exponent * log(np.abs(base))), rough))
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, result)


def _not(truth: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(truth), np.nan, truth == 0)


def both(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As in SQL, false and null is false."""
    return np.where((a == 0) | (b == 0), 0.0, np.where(np.isnan(a) | np.isnan(b), np.nan, 1.0))


def either(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _not(both(_not(a), _not(b)))


def _where(truth: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(truth), np.nan, np.where(truth != 0, a, b))


OPERATORS: dict[type, Operation] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: _power},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.UAdd: np.positive, ast.USub: np.negative},
    **{ast.Not: _not, ast.And: both, ast.Or: either},
}

# Each with its number of arguments; None is two or more.
FUNCTIONS: dict[str, tuple[Operation, int | None]] = {
    "abs": (np.abs, 1),
    "ceil": (np.ceil, 1),
    "clip": (lambda x, low, high: np.minimum(np.maximum(x, low), high), 3),
    "coalesce": (lambda *values: reduce(lambda a, b: np.where(np.isnan(a), b, a), values), None),
    "exp": (exp, 1),
    "floor": (np.floor, 1),
    "log": (log, 1),
    "log10": (lambda x: log(x) / math.log(10), 1),
    "log1p": (log1p, 1),
    "log2": (lambda x: log(x) / math.log(2), 1),
    "max": (lambda *values: reduce(np.maximum, values), None),
    "min": (lambda *values: reduce(np.minimum, values), None),
    "pow": (_power, 2),
    "round": (np.rint, 1),
    "sigmoid": (sigmoid, 1),
    "sqrt": (np.sqrt, 1),
    "where": (_where, 3),
}
