"""Restates comparisons of values that a trainer rounds to float32, so that the values need no rounding."""

import numpy as np


def float32_floor(values: np.ndarray) -> np.ndarray:
    """Returns the largest float32 that is at most each value."""
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
        return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > values)


def before_rounding(threshold: np.ndarray) -> np.ndarray:
    """Returns, for each threshold, the float64 `t` for which `x > t` just when `float32(x) > threshold`."""
    low = float32_floor(threshold)
    with np.errstate(over="ignore", invalid="ignore"):
        # For rounding, infinity lies where the next float32 would.
        ends = np.array([low, np.nextafter(low, np.float32(np.inf))], np.float64).clip(-(2.0**128), 2.0**128)
        middle = ends.sum(axis=0) / 2
        edge = np.where(middle.astype(np.float32) > low, np.nextafter(middle, -np.inf), middle)
    return np.where(low == np.inf, np.inf, edge)


def marker_bounds(marker: float | None, float32: bool) -> tuple[float, float] | None:
    """Returns the lowest and highest values that equal a missing marker, or None if there is no marker.

    `float32` says that the trainer rounds values to float32 before it compares them with the marker.
    """
    if marker is None or np.isnan(marker):
        return None
    if not float32 or np.isinf(marker):
        return float(marker), float(marker)
    below, above = before_rounding(np.array([-marker, marker], np.float32))
    return -float(below), float(above)
