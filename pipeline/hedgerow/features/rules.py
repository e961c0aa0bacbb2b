"""Applies the rules that make a feature of one column's numbers, or of a product of several."""

from collections.abc import Sequence

import numpy as np

from hedgerow.forests.forest import Number, Product
from hedgerow.forests.steps import through
from hedgerow.values.numbers import without_band


def apply_rule(rule: Number | Product, columns: Sequence[np.ndarray]) -> np.ndarray:
    if isinstance(rule, Product):
        return through(rule.steps, _product(columns, rule.absent_zeros))
    (values,) = columns
    if rule.missing:
        values = without_band(values, rule.missing)
    if rule.zero:
        values = np.where(np.abs(values) <= np.float64(rule.zero), 0, values)
    if rule.whole == "down from float32":
        with np.errstate(over="ignore"):
            return np.floor(values.astype(np.float32))
    return np.trunc(values) if rule.whole else values


def _product(factors: Sequence[np.ndarray], absent_zeros: Sequence[bool]) -> np.ndarray:
    product = np.ones(len(factors[0]))
    has_zero = np.zeros(len(product), bool)
    with np.errstate(all="ignore"):
        for factor, zero_is_absent in zip(factors, absent_zeros, strict=True):
            product *= factor
            if zero_is_absent:
                has_zero |= factor == 0
    return np.where(has_zero, 0, product)
