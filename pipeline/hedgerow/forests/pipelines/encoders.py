"""Restates scikit-learn's encoders as steps.

Each is asked what it makes of every value that could reach it, so its options for unknown, rare and dropped values
need no code here.
"""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from hedgerow.forests.forest import Input
from hedgerow.forests.pipelines.matrix import Matrix, Slot, transform_with
from hedgerow.forests.preprocessing import followed_by
from hedgerow.forests.steps import Among, Lookup


def one_hot_encoded(encoder: Any, matrix: Matrix) -> Matrix:
    unknown = "ignore" if encoder.handle_unknown == "error" else encoder.handle_unknown
    inputs, answers = _answers(encoder, matrix, handle_unknown=unknown, sparse_output=True, dtype=np.float64)
    answers = answers.tocsc()
    slots = []
    for (codes, count), outputs in zip(inputs, pairwise(accumulate(encoder._n_features_outs, initial=0)), strict=True):
        for output in range(*outputs):
            rows = answers.indices[answers.indptr[output] : answers.indptr[output + 1]]
            slots.append(Slot(followed_by(codes, Among(tuple(rows[rows < count].tolist()))), swaps=None))
    return matrix.holding(slots, _float32_with(encoder.dtype), is_sparse=encoder.sparse_output)


def ordinal_encoded(encoder: Any, matrix: Matrix) -> Matrix:
    unknown = np.nan if encoder.handle_unknown == "error" else encoder.unknown_value
    settings = {"handle_unknown": "use_encoded_value", "unknown_value": unknown, "dtype": np.float64}
    slots = _looked_up(*_answers(encoder, matrix, **settings))
    return matrix.holding(slots, _float32_with(encoder.dtype), is_sparse=False)


def target_encoded(encoder: Any, matrix: Matrix) -> Matrix:
    return matrix.holding(_looked_up(*_answers(encoder, matrix)), float32_with=None, is_sparse=False)


def _answers(encoder: Any, matrix: Matrix, **settings: Any) -> tuple[list[tuple[Input, int]], Any]:
    """Each column's codes with their count, and what the encoder gives with these settings: row r is for code r."""
    listed = [slot.as_codes(known.tolist()) for slot, known in zip(matrix.slots, encoder.categories_, strict=True)]
    trial = np.empty((max(len(values) for _, values in listed), len(listed)), object)
    for position, (_, values) in enumerate(listed):
        trial[:, position] = values[0]
        trial[: len(values), position] = values
    return [(codes, len(values)) for codes, values in listed], transform_with(encoder, trial, **settings)


def _looked_up(inputs: list[tuple[Input, int]], answers: np.ndarray) -> list[Slot]:
    """Every input has the same number of outputs, side by side."""
    slots = []
    for (codes, count), outputs in zip(inputs, np.hsplit(answers, len(inputs)), strict=True):
        slots += [Slot(followed_by(codes, Lookup(values[:count].copy())), swaps=None) for values in outputs.T]
    return slots


def _float32_with(dtype: Any) -> frozenset[int] | None:
    return frozenset() if np.can_cast(dtype, np.float32) else None
