"""From raw scores to predictions."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from hedgerow.engines.elementary import exp, log1p
from hedgerow.forests.forest import Link


def _softmax(raw: np.ndarray) -> np.ndarray:
    powers = exp(raw - raw.max(axis=0))
    return powers / reduce(np.add, powers)  # `sum` would pick its order by the array's shape


_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda raw: raw,
    "sigmoid": lambda raw: 1 / (1 + exp(-raw)),
    "softmax": _softmax,
    "exp": exp,
    "softplus": lambda raw: log1p(exp(raw)),
    "signed_square": lambda raw: np.sign(raw) * raw * raw,
}


def apply_link(link: Link, raw: np.ndarray) -> np.ndarray:
    """`raw` and the result are `(outputs, rows)`."""
    with np.errstate(all="ignore"):
        return _FUNCTIONS[link.function](raw / link.divisor * link.slope)
