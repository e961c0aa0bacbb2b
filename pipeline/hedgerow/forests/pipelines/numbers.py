"""Restates scikit-learn's imputer and scalers as steps, with their own operations in their own order."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.forests.pipelines.matrix import Matrix, Slot, is_null, is_same, sklearn_release
from hedgerow.forests.preprocessing import followed_by
from hedgerow.forests.steps import Among, Arithmetic, Fill, Replace, Step, Steps, ToFloat32

Operations = list[tuple[Any, Any]]  # each the name of an `Arithmetic`, and its operand for all columns or for each


def standard_scaled(scaler: Any, matrix: Matrix) -> Matrix:
    rounds_operands = sklearn_release() >= (1, 8) and not matrix.is_sparse
    operations = _centred_and_divided(scaler.mean_ if scaler.with_mean else None, scaler.scale_, matrix)
    return _scaled(matrix, operations, rounds_operands=rounds_operands)


def robust_scaled(scaler: Any, matrix: Matrix) -> Matrix:
    return _scaled(matrix, _centred_and_divided(scaler.center_, scaler.scale_, matrix))


def max_abs_scaled(scaler: Any, matrix: Matrix) -> Matrix:
    clips = [("at least", -1), ("at most", 1)] if getattr(scaler, "clip", False) else []
    return _scaled(matrix, [*_centred_and_divided(None, scaler.scale_, matrix), *clips])


def min_max_scaled(scaler: Any, matrix: Matrix) -> Matrix:
    low, high = scaler.feature_range
    clips = [("at least", low), ("at most", high)] if scaler.clip else []
    return _scaled(matrix, [("multiply", scaler.scale_), ("add", scaler.min_), *clips])


def weighted(weight: float, matrix: Matrix) -> Matrix:
    return _scaled(matrix, [("multiply", weight)], rounds_operands=True)


def _centred_and_divided(centres: np.ndarray | None, scales: np.ndarray | None, matrix: Matrix) -> Operations:
    operations: Operations = [] if centres is None else [("add", -centres)]
    if scales is not None:
        operations.append(("multiply", 1 / scales) if matrix.is_sparse else ("divide", scales))
    return operations


def _scaled(matrix: Matrix, operations: Operations, rounds_operands: bool = False) -> Matrix:
    """`rounds_operands` says that, for float32 data, the operands are first made float32 too."""
    slots = []
    for position, slot in enumerate(matrix.slots):
        narrow: list[Step] = []
        wide: list[Step] = []
        for name, operands in operations:
            operand = float(operands[position] if np.ndim(operands) else operands)
            narrow += [Arithmetic(name, float(np.float32(operand)) if rounds_operands else operand), ToFloat32()]
            wide.append(Arithmetic(name, operand))
        slots.append(slot.as_number().after(*matrix.in_its_precision(tuple(narrow), tuple(wide))))
    return matrix.holding(slots, matrix.float32_with, is_sparse=matrix.is_sparse)


def imputed(imputer: Any, matrix: Matrix) -> Matrix:
    marker = np.array(imputer.missing_values, object).item()
    is_empty = [is_null(statistic) for statistic in imputer.statistics_.tolist()]
    with np.errstate(invalid="ignore"):
        known = np.where(is_empty, 0, imputer.statistics_)
        fills = known.astype(getattr(imputer, "_fill_dtype", known.dtype)).tolist()
    slots = []
    for slot, fill, has_no_fill in zip(matrix.slots, fills, is_empty, strict=True):
        if not has_no_fill:
            slots.append(_filled(slot, marker, fill, matrix))
        elif imputer.keep_empty_features:
            slots.append(slot)
    holds_objects = imputer._fit_dtype.kind == "O"
    if imputer.add_indicator:
        slots += [_indicator(matrix.slots[at], marker, holds_objects) for at in imputer.indicator_.features_]
    return matrix.holding(slots, matrix.float32_with, is_sparse=matrix.is_sparse)


def _filled(slot: Slot, marker: Any, fill: Any, matrix: Matrix) -> Slot:
    is_one_hot = any(isinstance(step, Among) for step in slot.made.reading.steps)
    if matrix.is_sparse and fill == 0 and not is_one_hot:
        raise ValueError("its SimpleImputer stores zeros in a sparse matrix; impute before the matrix becomes sparse")
    steps: Steps = ()
    if not isinstance(fill, str) and not isinstance(marker, str):
        step = Fill(float(fill)) if is_null(marker) else Replace(float(marker), float(marker), float(fill))
        steps = (step, *matrix.rounded())
    swaps = None if slot.swaps is None else (*slot.swaps, (marker, fill))
    return replace(slot.after(*steps), swaps=swaps)


def _indicator(slot: Slot, marker: Any, may_be_text: bool) -> Slot:
    if may_be_text and slot.swaps is not None:
        codes, values = slot.as_codes([] if is_null(marker) else [marker])
        members = tuple(code for code, value in enumerate(values) if is_same(value, marker))
        partial = codes._replace(reading=codes.reading._replace(list_is_partial=True))
        return Slot(followed_by(partial, Among(members)), swaps=None)
    return slot.after(Among((), missing_too=True) if is_null(marker) else Among((float(marker),)))
