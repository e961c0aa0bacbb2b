"""scikit-learn's categories: the lists that its encoder made, and the sets that its plain trees split by."""

from typing import Any

import numpy as np

from hedgerow.forests.forest import Column

LEAF, NUMERIC, BITSET, HASHED = -1, 0, 1, 2  # the values of a tree's `split_kind`
MOST_SET_MEMBERS = 1 << 25  # over all of a model's splits


def encoded_columns(names: list[str], is_categorical: np.ndarray, encoder: Any) -> list[Column]:
    """Returns every column, with the fitted `OrdinalEncoder`'s list on each categorical one."""
    columns = [Column(name) for name in names]
    for position, values in zip(np.flatnonzero(is_categorical), encoder.categories_, strict=True):
        columns[position] = _listed_column(names[position], values)
    return columns


def _listed_column(name: str, encoded: np.ndarray) -> Column:
    """Returns a column with the list that the encoder made for it.

    The encoder lists the values, then None, then NaN. NaN is a missing value to it, but None is a category.
    """
    not_nan = [value for value in encoded.tolist() if value == value]
    values = tuple(value for value in not_nan if value is not None)
    if encoded.dtype.kind in "mM" or not all(isinstance(value, str | int | float) for value in values):
        raise ValueError(f"the categories of '{name}' are not all strings or numbers")
    if None not in not_nan:
        return Column(name, values)
    if len(not_nan) < len(encoded):
        raise ValueError(f"it tells None from NaN in '{name}', and a null could be either; train with just one of them")
    return Column(name, values, null_code=len(values))


def left_sets(tree: Any, room: int) -> dict[int, np.ndarray]:
    """Returns, for each category split of a `tree_`, the codes that go left. Together they may number up to `room`.

    An extra tree stores just a seed for each split, which sends half of all the codes left. To keep the sets small,
    each holds only the codes that the splits above it let through.
    """
    if not hasattr(tree, "split_kind"):  # before scikit-learn 1.10
        return {}
    kinds = tree.split_kind
    if not np.isin(kinds, [LEAF, NUMERIC, BITSET, HASHED]).all():
        raise ValueError("it has a kind of split that is not supported")
    if (kinds <= NUMERIC).all():
        return {}

    left = tree.children_left
    right = tree.children_right
    column_of = tree.feature
    words = tree._left_cat_bitset
    all_codes = {
        column: np.arange(count, dtype=np.uint32) for column, count in enumerate(tree._n_categories) if count >= 0
    }
    sets = {}
    waiting = [(0, all_codes)]  # a node, and for each category column the codes that can reach it
    while waiting:
        node, reaching = waiting.pop()
        if kinds[node] == NUMERIC:
            waiting += [(left[node], reaching), (right[node], reaching)]
        elif kinds[node] != LEAF:
            column = column_of[node]
            codes = reaching[column]
            goes_left = _goes_left(kinds[node], words[node], codes)
            sets[int(node)] = codes[goes_left]
            room -= int(goes_left.sum())
            if room < 0:
                raise ValueError(
                    f"its category splits name more than the limit of {MOST_SET_MEMBERS:,} values in all; "
                    "train fewer or shallower trees, or on fewer categories"
                )
            waiting.append((left[node], reaching | {column: codes[goes_left]}))
            waiting.append((right[node], reaching | {column: codes[~goes_left]}))
    return sets


def _goes_left(kind: int, words: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Says which of the codes a split sends left.

    `words` has a bit for each code, or else starts with the seed of a hash ("lowbias32") whose last bit decides.
    """
    if kind == BITSET:
        return np.unpackbits(words.view(np.uint8), bitorder="little")[codes] == 1
    mixed = codes ^ words[0]
    mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x846CA68B)
    mixed = mixed ^ (mixed >> 16)
    return (mixed & 1) == 1
