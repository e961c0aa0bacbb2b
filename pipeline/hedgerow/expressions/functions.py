"""The operators and functions of expressions, on float64 arrays. NaN is null.

Each gives the same bits on every CPU.
"""

import ast
from collections.abc import Callable

import numpy as np

from hedgerow.kernels.elementary import exp, log, log1p, log2, log10, sigmoid
from hedgerow.kernels.powers import power

Operation = Callable[..., np.ndarray]


def _clip(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(x, low), high)


def coalesce(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(first), second, first)


OPERATORS: dict[type, Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}

# Each with its number of arguments.
FUNCTIONS: dict[str, tuple[Operation, int]] = {
    "abs": (np.abs, 1),
    "ceil": (np.ceil, 1),
    "clip": (_clip, 3),
    "exp": (exp, 1),
    "floor": (np.floor, 1),
    "log": (log, 1),
    "log10": (log10, 1),
    "log1p": (log1p, 1),
    "log2": (log2, 1),
    "pow": (power, 2),
    "round": (np.rint, 1),
    "sigmoid": (sigmoid, 1),
    "sqrt": (np.sqrt, 1),
}

# These take two or more arguments, and join them two at a time.
CHAINED_FUNCTIONS: dict[str, Operation] = {"max": np.maximum, "min": np.minimum}
