"""From sums to raw scores, and from raw scores to predictions."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from hedgerow.forests.forest import Finish, Link
from hedgerow.kernels.elementary import exp, log1p, sigmoid


def _softmax(raw: np.ndarray) -> np.ndarray:
    powers = exp(raw - raw.max(axis=0))
    return powers / reduce(np.add, powers)  # `sum` would pick its order by the array's shape


def _shares(counts: np.ndarray) -> np.ndarray:
    total = reduce(np.add, counts)
    return counts / np.where(total, total, 1)


def _rising(raw: np.ndarray) -> np.ndarray:
    """The first output, then steps up from it that are always positive."""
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
    scaled = sums if finish.scale == finish.divisor == 1 else sums * finish.scale / finish.divisor
    return scaled if finish.bias is None else scaled + finish.bias[:, None]


def apply_link(link: Link, raw: np.ndarray) -> np.ndarray:
    """`raw` and the result are `(outputs, rows)`."""
    with np.errstate(all="ignore"):
        is_plain = link == Link(link.function)
        scaled = raw if is_plain else np.maximum(raw, link.floor) / link.divisor * link.slope
        return _FUNCTIONS[link.function](scaled).astype(raw.dtype, copy=False)
