"""What a LightGBM file tells of its category lists.

Its `pandas_categorical` line has a list for each column of category dtype, but does not say which those were.
A column's entry in `feature_infos` is `[low:high]` for a number, `code:code:...` for a categorical feature, and `none`
for a column that training left out, whatever its kind.
"""

import json
import re
from collections.abc import Sequence

import numpy as np

from hedgerow.forests.forest import CategoryValue, Feature, LooseCategories
from hedgerow.forests.trees import Trees


def categorical_columns(trailer: str, infos: Sequence[str]) -> frozenset[int]:
    """Returns the positions of the columns that were trained as categories. `trailer` is the text after the trees."""
    columns = {column for column, info in enumerate(infos) if info != "none" and not info.startswith("[")}
    if declared := re.search(r"^\[categorical_feature: ([\d,]+)\]$", trailer, re.MULTILINE):
        columns.update(int(column) for column in declared[1].split(","))
    return frozenset(columns)


def category_lists(
    trailer: str, infos: Sequence[str], trees: Trees, features: Sequence[Feature]
) -> tuple[LooseCategories, ...]:
    """Returns each stored list with the columns that it could belong to. `trailer` is the text after the trees."""
    lists = _stored_lists(trailer)
    if not lists:
        return ()

    categorical = sorted(categorical_columns(trailer, infos))
    has_parameters = "\nparameters:" in trailer
    if not has_parameters and [infos[column] for column in categorical] == list(map(_every_code, lists)):
        # `hedgerow train` wrote it, which gives a list to each categorical feature and to nothing else.
        return tuple(
            LooseCategories(tuple(values), fits={column: len(values)}, likely=column)
            for values, column in zip(lists, categorical, strict=True)
        )

    fractional = _split_between_fractions(trees, features)
    code_ranges = {}
    for column, info in enumerate(infos):
        codes = None if column in fractional else _code_range(info)
        if codes is not None:
            code_ranges[column] = codes
    return tuple(
        LooseCategories(
            values=tuple(values),
            fits={column: len(codes) for column, codes in code_ranges.items() if codes.stop <= len(values)},
            likely=categorical[number] if len(categorical) == len(lists) else None,
        )
        for number, values in enumerate(lists)
    )


def _stored_lists(trailer: str) -> list[list[CategoryValue]]:
    line = re.search(r"^pandas_categorical:(.*)$", trailer, re.MULTILINE)
    if not line:
        return []
    lists = json.loads(line[1]) or []
    for values in lists:
        if not isinstance(values, list) or not {str, int, float, bool}.issuperset(map(type, values)):
            raise ValueError("pandas_categorical is not a list of category lists")
    return lists


def _every_code(values: list[CategoryValue]) -> str:
    """Returns the entry in `feature_infos` of a categorical feature that has each of this list's codes."""
    return ":".join(map(str, range(-1, len(values))))


def _split_between_fractions(trees: Trees, features: Sequence[Feature]) -> set[int]:
    """Finds the columns that cannot hold codes, as they have a threshold not halfway between two whole numbers."""
    doubled = 2 * trees.threshold
    is_fractional = np.abs(doubled - np.round(doubled)) > 1e-6
    return {features[feature].columns[0] for feature in np.unique(trees.feature[is_fractional])}


def _code_range(info: str) -> range | None:
    """Returns the range of a column's training values, or None if they cannot have been codes."""
    if info == "none":
        return range(0)
    values = np.array(info.strip("[]").split(":"), np.float64)
    if not info.startswith("["):
        values = values[values >= 0]  # -1 stands for missing values
    if not ((values >= 0) & (values < 2**31) & (values == np.floor(values))).all():
        return None
    return range(int(values.min()), int(values.max()) + 1) if len(values) else range(0)
