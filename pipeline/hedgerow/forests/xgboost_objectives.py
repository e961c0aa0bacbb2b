"""What each XGBoost objective means for the link and for the starting margin."""

import ctypes
import json
from collections.abc import Callable

import numpy as np

from hedgerow.forests.forest import Link

SIGMOID = Link("sigmoid", floor=-float(np.float32(88.7)))
EPSILON = np.float32(1e-6)


def _from_c(name: str, values: np.ndarray) -> np.ndarray:
    """Applies the C library's float function of this name to each value.

    XGBoost derives its margin with those functions, whose last bit NumPy's do not always share.
    """
    function = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, ctypes.CDLL(None)))
    return np.array([function(value) for value in values], np.float32)


def _logit(base: np.ndarray) -> np.ndarray:
    return -_from_c("logf", 1 / base - 1)


def _log(base: np.ndarray) -> np.ndarray:
    return _from_c("logf", base)


def _gaps(base: np.ndarray) -> np.ndarray:
    """Undoes the `rising` link."""
    gaps = np.maximum(np.diff(base) - EPSILON, EPSILON)
    return np.append(base[:1], gaps + _log(-_from_c("expm1f", -gaps)))


# Each objective's link, and the function that turns its base score into the starting margin, if they differ.
OBJECTIVES: dict[str, tuple[Link, Callable[[np.ndarray], np.ndarray] | None]] = {
    **dict.fromkeys(["binary:logistic", "reg:logistic"], (SIGMOID, _logit)),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], (Link("exp"), _log)),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], (Link("softmax"), None)),
    **dict.fromkeys(["reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:absoluteerror"], (Link(), None)),
    **dict.fromkeys(["reg:pseudohubererror", "binary:logitraw", "rank:pairwise", "rank:ndcg"], (Link(), None)),
    "rank:map": (Link(), None),
    "binary:hinge": (Link("step"), None),
    "reg:quantileerror": (Link("sorted"), None),
    "reg:expectileerror": (Link("rising"), _gaps),
}


def link_and_start(objective: str, base_score: str, outputs: int, version: tuple[int, ...]) -> tuple[Link, np.ndarray]:
    """Returns the objective's link, and the float32 sums of shape (outputs,) to which the trees are added."""
    if objective not in OBJECTIVES:
        raise ValueError(f"the objective '{objective}' is not supported")
    link, to_margin = OBJECTIVES[objective]
    if link.function == "sorted" and version < (3, 4):
        link = Link()
    if objective == "binary:logitraw" and version <= (1, 3, 0):  # its base score was then a probability
        to_margin = _logit
    base = np.broadcast_to(np.array(json.loads(base_score), np.float32), outputs).copy()
    if to_margin is _logit and version >= (3, 2):
        base = base.clip(EPSILON, 1 - EPSILON)
    return link, to_margin(base) if to_margin else base
