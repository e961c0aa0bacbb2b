"""Turns the trees' sums into raw scores, and raw scores into predictions. Arrays have shape (outputs, rows)."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from hedgerow.forests.forest import Calibrated, Finish, Isotonic, Link, Sigmoid
from hedgerow.kernels.elementary import exp, log, log1p, sigmoid


def _softmax(raw: np.ndarray) -> np.ndarray:
    powers = exp(raw - raw.max(axis=0))
    return powers / reduce(np.add, powers)  # `sum` would pick its order by the array's shape


def _shares(counts: np.ndarray) -> np.ndarray:
    """Divides each class's count by the row's total. A row without counts stays zero."""
    total = reduce(np.add, counts)
    return counts / np.where(total, total, 1)


def _rising(raw: np.ndarray) -> np.ndarray:
    """Keeps the first output, and makes each later one a step up from the one before, by a positive amount."""
    small = exp(-np.abs(raw[1:])).astype(raw.dtype)
    steps = np.maximum(raw[1:], 0) + log1p(small.astype(np.float64)).astype(raw.dtype) + 1e-6
    return np.cumsum(np.vstack([raw[:1], steps]), axis=0)


_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda raw: raw,
    "sigmoid": sigmoid,
    "softmax": _softmax,
    "exp": exp,
    "softplus": lambda raw: log1p(exp(raw)),
    "signed_square": lambda raw: np.sign(raw) * raw * raw,
    "step": lambda raw: raw > 0,
    "shares": _shares,
    "sorted": lambda raw: np.sort(raw, axis=0),
    "rising": _rising,
    "mean_and_variance": lambda raw: np.vstack([raw[:1], exp(2 * raw[1:])]),
}


def apply_finish(finish: Finish, sums: np.ndarray) -> np.ndarray:
    """Returns the raw scores for the trees' sums. Both have shape (outputs, rows)."""
    raw = sums
    if finish.scale != 1 or finish.divisor != 1:
        raw = raw * finish.scale / finish.divisor
    if finish.bias is not None:
        raw = raw + finish.bias[:, None]
    return raw


def _on_curve(curve: Sigmoid | Isotonic, x: np.ndarray) -> np.ndarray:
    if isinstance(curve, Isotonic):
        return np.interp(x, curve.x, curve.y)
    return sigmoid(-(curve.slope * x.astype(np.float64) + curve.intercept))


def _calibrated(member: Calibrated, raw: np.ndarray) -> np.ndarray:
    x = raw if member.curves_take == "raw scores" else apply_link(member.link, raw)
    if member.curves_take == "logits":
        eps = np.finfo(x.dtype).eps
        x = x.clip(eps, 1 - eps).astype(np.float64)
        x = log(x / (1 - x))
    shares = np.array(list(map(_on_curve, member.curves, x)))
    if len(shares) == 1:  # of two classes, only the second
        return shares
    return np.where(shares.any(axis=0), _shares(shares), 1 / len(shares))


@np.errstate(all="ignore")
def apply_link(link: Link, raw: np.ndarray) -> np.ndarray:
    """Returns the predictions for raw scores. Both have shape (outputs, rows), and one dtype unless it calibrates."""
    if link.members:
        each = map(_calibrated, link.members, np.split(raw, len(link.members)))
        return reduce(np.add, each) / len(link.members)
    is_just_a_function = link.floor == -np.inf and link.divisor == 1 and link.slope == 1
    scaled = raw if is_just_a_function else np.maximum(raw, link.floor) / link.divisor * link.slope
    return _FUNCTIONS[link.function](scaled).astype(raw.dtype, copy=False)
