"""Points feature vectors at the elements of a column of lists, many elements at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hedgerow.features.inputs import element_values
from hedgerow.features.list_columns import ListReader
from hedgerow.features.number_columns import point_at_rows
from hedgerow.forests.forest import Column, Feature, Number

WIDEST_DENSE_LIST = 1 << 11  # a wider one is likely to be sparse, and then only its tested elements take room


class ListFeatures:
    """What some features take from one column of lists. `elements` are the model columns in it, by their position.

    `plain_features` are the numbers of those that are just an element's numbers.
    """

    def __init__(self, elements: dict[int, Column], features: Sequence[Feature]) -> None:
        self._reader = ListReader(elements.values())
        self.name = self._reader.name
        self.floats_per_row = max(len(self._reader.wanted), min(self._reader.width, WIDEST_DENSE_LIST))
        self._in_list = {position: column.element.position for position, column in elements.items() if column.element}
        self._to_convert: dict[int, Column] = {}
        plain = {}
        for number, feature in enumerate(features):
            read = {position: elements[position] for position in feature.columns if position in elements}
            if read and feature.rule == Number() and _is_plain(read[feature.columns[0]]):
                plain[number] = self._in_list[feature.columns[0]]
            else:
                self._to_convert |= read
        self.plain_features = list(plain)
        self._plain_positions = np.array(list(plain.values()), int)

    def locate(
        self, stored: pa.Array, table: np.ndarray, weights: np.ndarray | None
    ) -> tuple[dict[int, pa.Array | np.ndarray], object]:
        """Fills in the plain features' entries in a table of vectors.

        It returns the data for each model column that the other features need, and what keeps the memory alive.
        """
        floats, place_of = self._reader.read(stored, weights)
        point_at_rows(table, self.plain_features, floats.T, place_of[self._plain_positions])
        others = {
            position: element_values(column, floats[:, place_of[self._in_list[position]]], stored.type)
            for position, column in self._to_convert.items()
        }
        return others, floats


def features_in_lists(columns: Sequence[Column], features: Sequence[Feature]) -> list[ListFeatures]:
    """Returns an entry for each column of lists that any of a model's columns is in."""
    by_list: dict[object, dict[int, Column]] = defaultdict(dict)
    for position, column in enumerate(columns):
        if column.element:
            by_list[column.name, column.path, replace(column.element, position=0)][position] = column
    return [ListFeatures(elements, features) for elements in by_list.values()]


def _is_plain(column: Column) -> bool:
    return column == Column(column.name, path=column.path, element=column.element)
