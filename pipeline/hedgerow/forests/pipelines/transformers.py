"""Follows a matrix through any of the transformers that hedgerow reads, and refuses the others."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.forests.forest import Column
from hedgerow.forests.pipelines import encoders, numbers
from hedgerow.forests.pipelines.matrix import Matrix, transform_with
from hedgerow.forests.steps import IfFloat32, through

TRIED_ROWS = 32
MOST_TRIED_COLUMNS = 16
WAY_OUT = "make its columns with `derive` or beforehand, and train a pipeline that starts from those"


def sklearn_name(estimator: Any) -> str:
    """Its class's name, if that class is scikit-learn's own. A subclass may do anything."""
    kind = type(estimator)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""


def does_nothing(transformer: Any) -> bool:
    is_identity = sklearn_name(transformer) == "FunctionTransformer" and transformer.func is None
    return is_identity or transformer is None or (isinstance(transformer, str) and transformer == "passthrough")


def transformed(transformer: Any, matrix: Matrix) -> Matrix:
    if does_nothing(transformer):
        return matrix
    name = sklearn_name(transformer)
    if name not in _TRANSFORMERS:
        raise ValueError(f"its pipeline has a {type(transformer).__name__}, which hedgerow cannot follow; {WAY_OUT}")
    result = _TRANSFORMERS[name](transformer, matrix)
    if name.endswith("Scaler"):
        _confirm_scaler(transformer, is_sparse=matrix.is_sparse)
    return result


def _confirm_scaler(scaler: Any, is_sparse: bool) -> None:
    """A later release may work in another order or precision, so some columns are tried against the scaler itself."""
    from scipy import sparse

    width = scaler.n_features_in_
    plain = replace(Matrix.of((Column(""),) * width, named=False), is_sparse=is_sparse)
    slots = _TRANSFORMERS[type(scaler).__name__](scaler, plain).slots[:MOST_TRIED_COLUMNS]
    rows = np.random.default_rng(0).normal(size=(TRIED_ROWS, width))
    for dtype in np.float32, np.float64:
        given = rows.astype(dtype)
        theirs = transform_with(scaler, sparse.csr_array(given) if is_sparse else given, copy=True)
        for position, slot in enumerate(slots):
            (step,) = slot.made.reading.steps
            assert isinstance(step, IfFloat32)
            ours = through(step.then if dtype == np.float32 else step.otherwise, given[:, position])
            column = theirs[:, [position]]
            if not np.array_equal(ours, (column.toarray() if is_sparse else column).ravel(), equal_nan=True):
                raise ValueError(f"its {type(scaler).__name__} works in a way that hedgerow does not know")


def _through_pipeline(pipeline: Any, matrix: Matrix) -> Matrix:
    for _, transformer in pipeline.steps:
        matrix = transformed(transformer, matrix)
    return matrix


def _side_by_side(parent: Any, matrix: Matrix) -> Matrix:
    import sklearn

    parts = []
    for name, transformer, _ in parent.transformers_:
        positions = parent._transformer_to_input_indices[name]
        if positions and not (isinstance(transformer, str) and transformer == "drop"):
            chosen = replace(matrix, slots=tuple(matrix.slots[position] for position in positions))
            part = transformed(transformer, chosen)
            weight = (parent.transformer_weights or {}).get(name)
            parts.append(part if weight is None else numbers.weighted(weight, part))
    joined = replace(matrix, slots=tuple(slot for part in parts for slot in part.slots), is_sparse=False)
    output = getattr(parent, "_sklearn_output_config", {}).get("transform", sklearn.get_config()["transform_output"])
    if output != "default":  # a frame, in which each column keeps its type
        return joined
    return joined.holding(list(joined.slots), joined.float32_with, is_sparse=parent.sparse_output_)


_TRANSFORMERS: dict[str, Callable[[Any, Matrix], Matrix]] = {
    "Pipeline": _through_pipeline,
    "ColumnTransformer": _side_by_side,
    "FrozenEstimator": lambda frozen, matrix: transformed(frozen.estimator, matrix),
    "SimpleImputer": numbers.imputed,
    "StandardScaler": numbers.standard_scaled,
    "MinMaxScaler": numbers.min_max_scaled,
    "MaxAbsScaler": numbers.max_abs_scaled,
    "RobustScaler": numbers.robust_scaled,
    "OneHotEncoder": encoders.one_hot_encoded,
    "OrdinalEncoder": encoders.ordinal_encoded,
    "TargetEncoder": encoders.target_encoded,
}
