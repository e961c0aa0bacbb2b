"""Works out which column owns each category list, for LightGBM, which stores the lists without saying.

A placing gives each list a column, and keeps the lists in column order. The file rules many out, and the user's keys
and the data's types favour some. If the most favoured placings would not all score alike, the user must choose.

Tables here have a row for each list, and a column for each of the model's columns.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hedgerow.errors import ConfigError, some_of
from hedgerow.forests.forest import CategoryValue, Forest, LooseCategories
from hedgerow.values.arrays import is_text

RULED_OUT = -np.inf
REMEDY = "give every list as `categories: {column: [values]}`, with the values as on the file's pandas_categorical line"


def place_categories(forest: Forest, types: Mapping[str, pa.DataType]) -> Forest:
    """Returns the forest with each loose list on its column, given the types of its columns' values by label.

    It raises `ConfigError` if the lists fit no placing, or if a doubt about the placing could change a score.
    """
    lists = forest.loose_categories
    if not lists:
        return forest
    evidence = np.full((len(lists), len(forest.columns)), RULED_OUT)
    for number, loose in enumerate(lists):
        evidence[number, list(loose.fits)] = _evidence(forest, loose, types)

    # Among equals, take the placing that uses most categorical features, as ordinary training does.
    is_categorical = np.isin(np.arange(len(forest.columns)), list(forest.categorical_columns))
    tie_break = np.where(is_categorical, 1, 0)
    owners = _best_placing(evidence * (len(lists) + 1) + tie_break)
    if owners is None:
        if len(forest.given_categories) >= len(lists):
            return replace(forest, loose_categories=())
        raise ConfigError(f"it stores {len(lists)} category lists that do not fit the data's columns; {REMEDY}")
    if forest.categorical_columns <= set(owners):
        _rule_out_poorer_fits(evidence, lists, owners, is_categorical)
    if doubtful := _doubtful_columns(forest, evidence):
        raise ConfigError(
            "it stores its category lists without their columns, and nothing settles which list, if any, belongs to "
            f"{some_of(map(repr, doubtful), most=6)}; {REMEDY}"
        )

    columns = list(forest.columns)
    for position, loose in zip(owners, lists, strict=True):
        if position not in forest.given_categories:
            columns[position] = columns[position]._replace(categories=loose.values)
    return replace(forest, columns=tuple(columns), loose_categories=())


def _evidence(forest: Forest, loose: LooseCategories, types: Mapping[str, pa.DataType]) -> list[float]:
    """Returns a weight for each column that the list fits, which says how much speaks for that column."""
    has_strings = any(isinstance(value, str) for value in loose.values)
    has_words = any(isinstance(value, str) and not _is_numeral(value) for value in loose.values)
    weights: list[float] = []
    for position in loose.fits:
        column = forest.columns[position]
        kind = types.get(column.label, pa.null())
        is_given = position in forest.given_categories
        if is_given and column.categories == loose.values:
            weights.append(len(forest.loose_categories) + 1)  # more than the data's types can add up to
        elif is_text(kind):
            weights.append(1 if has_strings or (position == loose.likely and not is_given) else 0)
        elif has_words and not (pa.types.is_null(kind) or is_given or position == loose.likely):
            weights.append(RULED_OUT)
        else:
            weights.append(1 if pa.types.is_dictionary(kind) else 0)
    return weights


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _rule_out_poorer_fits(
    evidence: np.ndarray, lists: tuple[LooseCategories, ...], owners: list[int], is_categorical: np.ndarray
) -> None:
    """Rules out weak rivals in `evidence`, for a model that looks ordinary: every categorical feature has a list.

    A number column may still own one, as an ordered category, while the feature was named in `categorical_feature`.
    But any column of zeros and ones fits any list, so it is a rival only if its values span as much of the list.
    """
    for number, (loose, owner) in enumerate(zip(lists, owners, strict=True)):
        if not is_categorical[owner]:
            continue
        changes_no_value = loose.values == tuple(range(len(loose.values)))
        owner_span = loose.fits[owner] or len(loose.values)
        for position, span in loose.fits.items():
            if not is_categorical[position] and (changes_no_value or span < owner_span):
                evidence[number, position] = RULED_OUT


def _best_totals(evidence: np.ndarray) -> np.ndarray:
    """Returns a table whose `[i, j]` is the most evidence for the first `i` lists on the first `j` columns."""
    totals = np.full(np.add(evidence.shape, 1), RULED_OUT)
    totals[0] = 0
    for number, weights in enumerate(evidence):
        totals[number + 1, 1:] = np.maximum.accumulate(totals[number, :-1] + weights)
    return totals


def _best_placing(evidence: np.ndarray) -> list[int] | None:
    """Returns each list's column in a placing with the most evidence, or None if all are ruled out."""
    totals = _best_totals(evidence)
    if totals[-1, -1] == RULED_OUT:
        return None
    owners = []
    end = evidence.shape[1]
    for row in totals[:0:-1]:  # from the last list, each on the first column that reaches its best total
        end = int(row[: end + 1].argmax()) - 1
        owners.append(end)
    return owners[::-1]


def _doubtful_columns(forest: Forest, evidence: np.ndarray) -> list[str]:
    """Names the used columns on which the best placings disagree: about which list it has, or whether it has one."""
    before = _best_totals(evidence)
    after = _best_totals(evidence[::-1, ::-1])[::-1, ::-1]  # the lists from `i` on, on the columns from `j` on
    most = before[-1, -1]
    may_own = before[:-1, :-1] + evidence + after[1:, 1:] == most
    may_own_none = (before[:, :-1] + after[:, 1:] == most).any(axis=0)
    doubtful = []
    for position in sorted(set(forest.used_columns) - forest.given_categories):
        outcomes: set[tuple[CategoryValue, ...] | None] = {None} if may_own_none[position] else set()
        outcomes.update(forest.loose_categories[number].values for number in np.flatnonzero(may_own[:, position]))
        if len(outcomes) > 1:
            doubtful.append(forest.columns[position].label)
    return doubtful
