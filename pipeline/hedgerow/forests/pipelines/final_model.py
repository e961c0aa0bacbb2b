"""Hands a pipeline's matrix to the model at its end, as that model's library would take it."""

import numpy as np

from hedgerow.forests.forest import Column, Forest, Input
from hedgerow.forests.lightgbm import for_sparse_rows
from hedgerow.forests.pipelines.matrix import Matrix, Slot, is_null
from hedgerow.forests.preprocessing import check_width, followed_by, with_inputs
from hedgerow.forests.steps import Lookup, Replace, Steps


def on_matrix(model: Forest, matrix: Matrix) -> Forest:
    check_width(model, len(matrix.slots))
    conversion: Steps = ()
    if matrix.is_sparse and model.library == "XGBoost":  # an absent entry is a missing value to it
        conversion = (Replace(0, 0, np.nan),)
    elif matrix.is_sparse and model.library == "LightGBM":
        model = for_sparse_rows(model)
    inputs = []
    for slot, column in zip(matrix.slots, _with_lists(model), strict=True):
        if column.hashed or column.categories is not None:
            inputs.append(_as_category(slot, column))
        else:
            inputs.append(followed_by(_as_number(slot, column, model), *conversion))
    return with_inputs(model, matrix.columns, inputs, named=matrix.named)


def _with_lists(model: Forest) -> list[Column]:
    """The model's columns, with the lists that LightGBM stores apart from them."""
    columns = list(model.columns)
    for loose in model.loose_categories:
        if loose.likely is None:
            raise ValueError("LightGBM does not record which of its columns were pandas categories; encode them first")
        columns[loose.likely] = columns[loose.likely]._replace(categories=loose.values)
    return columns


def _as_number(slot: Slot, column: Column, model: Forest) -> Input:
    if column.list_is_unknown and model.named and slot.swaps is not None:
        raise ValueError(f"it stores no list of the categories of '{column.name}'; encode them in the pipeline")
    return slot.as_number().made


def _as_category(slot: Slot, column: Column) -> Input:
    """For a model that has categories of its own, by a list or by their hashes."""
    if column.list_is_lost:
        raise ValueError(f"XGBoost has damaged its list for '{column.name}'; encode the column in the pipeline")
    if slot.swaps is not None and all(is_null(old) for old, _ in slot.swaps):
        fill = slot.swaps[0][1] if slot.swaps else None
        return Input(slot.made.source, column._replace(name="", fill=fill, marker=None))
    if column.categories is None:
        raise ValueError("CatBoost's `cat_features` must reach it as they are, or with just their nulls imputed")
    codes, values = slot.as_codes(list(column.categories))
    code_of = {category: code for code, category in enumerate(column.categories)}
    for_null = np.nan if column.null_code is None else column.null_code
    table = [for_null if is_null(value) else code_of.get(value, np.nan) for value in values]
    return followed_by(codes, Lookup(np.array(table, np.float64)))
