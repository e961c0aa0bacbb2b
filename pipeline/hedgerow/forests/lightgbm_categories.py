"""What a LightGBM file tells of its category lists.

Its `pandas_categorical` line has a list for each column of category dtype, but does not say which those were.
A column's entry in `feature_infos` is `[low:high]` for a number, `code:code:...` for a categorical feature, and `none`
for a column that training left out, whatever its kind.
"""

import json
import re
from collections.abc import Sequence

import numpy as np

from hedgerow.forests.forest import Feature, LooseCategories
from hedgerow.forests.trees import Trees


def categorical_columns(trailer: str, infos: Sequence[str]) -> frozenset[int]:
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", trailer, re.MULTILINE)
    with_codes = [column for column, info in enumerate(infos) if info != "none" and not info.startswith("[")]
    return frozenset(with_codes).union(map(int, declared[1].split(",")) if declared else ())


def category_lists(
    trailer: str, infos: Sequence[str], trees: Trees, features: Sequence[Feature]
) -> tuple[LooseCategories, ...]:
    """`trailer` is the text after the trees."""
    stored = re.search(r"^pandas_categorical:(.*)$", trailer, re.MULTILINE)
    lists = (json.loads(stored[1]) if stored else None) or []
    if not all(isinstance(values, list) and all(isinstance(v, str | int | float) for v in values) for values in lists):
        raise ValueError("pandas_categorical is not a list of category lists")
    if not lists:
        return ()

    categorical = sorted(categorical_columns(trailer, infos))
    if "\nparameters:" not in trailer and [infos[column] for column in categorical] == list(map(_every_code, lists)):
        # `hedgerow train` wrote it, which gives a list to each categorical feature and to nothing else.
        return tuple(
            LooseCategories(tuple(values), fits={column: len(values)}, likely=column)
            for values, column in zip(lists, categorical, strict=True)
        )

    fractional = _split_between_fractions(trees, features)
    ranges = {
        column: codes
        for column, info in enumerate(infos)
        if column not in fractional and (codes := _code_range(info)) is not None
    }
    return tuple(
        LooseCategories(
            values=tuple(values),
            fits={column: len(codes) for column, codes in ranges.items() if codes.stop <= len(values)},
            likely=categorical[number] if len(categorical) == len(lists) else None,
        )
        for number, values in enumerate(lists)
    )


def _every_code(values: list[object]) -> str:
    return ":".join(map(str, range(-1, len(values))))


def _split_between_fractions(trees: Trees, features: Sequence[Feature]) -> set[int]:
    """The columns with a threshold that is not halfway between two whole numbers, and so cannot hold codes."""
    doubled = 2 * trees.threshold
    is_fractional = np.abs(doubled - np.round(doubled)) > 1e-6
    return {features[feature].columns[0] for feature in np.unique(trees.feature[is_fractional])}


def _code_range(info: str) -> range | None:
    """From the lowest of a column's training values to the highest, or None if they cannot have been codes."""
    if info == "none":
        return range(0)
    values = [float(value) for value in info.strip("[]").split(":")]
    if not info.startswith("["):
        values = [value for value in values if value >= 0]  # -1 stands for missing values
    if not all(0 <= value < 2**31 and value.is_integer() for value in values):
        return None
    return range(int(min(values)), int(max(values)) + 1) if values else range(0)
