"""Turns the trees' sums into raw scores, and raw scores into predictions. Arrays have shape (outputs, rows)."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from hedgerow.forests.forest import Finish, Link
from hedgerow.kernels.elementary import exp, log1p, sigmoid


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


@np.errstate(all="ignore")
def apply_link(link: Link, raw: np.ndarray) -> np.ndarray:
    """Returns the predictions for raw scores. Both have shape (outputs, rows), and the same dtype."""
    is_just_a_function = link.floor == -np.inf and link.divisor == 1 and link.slope == 1
    scaled = raw if is_just_a_function else np.maximum(raw, link.floor) / link.divisor * link.slope
    return _FUNCTIONS[link.function](scaled).astype(raw.dtype, copy=False)
