"""Finds which of the data's columns, or of their fields, a model could mean by each of its names."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import pyarrow as pa

from hedgerow.features.structs import field_type, paths_in
from hedgerow.forests.forest import Forest

# A column's name, and then the names of any fields within it.
Place: TypeAlias = tuple[str, ...]


def places_of(forest: Forest, types: Mapping[str, pa.DataType]) -> dict[str, list[Place]]:
    """Returns, for each of the model's column names, the places that fit it best. There may be none, or several.

    A column fits better than a field, and either fits better than one whose name differs in letter case.
    """

    def as_stored(name: str) -> str:
        return name.replace(" ", "_") if forest.spaces_became_underscores else name

    def in_any_case(name: str) -> str:
        return as_stored(name).lower()

    names = dict.fromkeys(column.name for column in forest.columns)
    places = [(name, *path) for name, kind in types.items() for path in [(), *paths_in(kind)]]
    by_own_name = _by_spelling(places, str)
    by_stored_name = _by_spelling(places, as_stored)
    found = {name: (by_own_name if name in forest.given_names else by_stored_name)[name] for name in names}
    found = {name: _columns_first(fitting) for name, fitting in found.items()}

    # Made-up names are left out: LightGBM's `Column_1` is its second column, and Polars' `column_1` may be its first.
    lacking = [name for name in names if not found[name] and forest.named and name not in forest.given_names]
    taken = {place for fitting in found.values() for place in fitting}
    by_any_case = _by_spelling([place for place in places if place not in taken], in_any_case)
    rivals = Counter(map(in_any_case, lacking))
    for name in lacking:
        if rivals[in_any_case(name)] == 1:  # a model's `Age` and `age` cannot both be the column `AGE`
            found[name] = _columns_first(by_any_case[in_any_case(name)])

    # A struct that is always null may have lost its fields, as in pandas, or in a part of a Dask frame.
    only_nulls = [place for place in places if field_type(types[place[0]], place[1:]) == pa.null()]
    for name in names:
        if not found[name] and "." in name:
            found[name] = _within(only_nulls, name, str if name in forest.given_names else in_any_case)
    return found


def _by_spelling(places: Iterable[Place], spell: Callable[[str], str]) -> dict[str, list[Place]]:
    spelled = defaultdict(list)
    for place in places:
        spelled[spell(".".join(place))].append(place)
    return spelled


def _columns_first(places: list[Place]) -> list[Place]:
    """Just the whole columns among the places, if there are any."""
    return [place for place in places if len(place) == 1] or places


def _within(structs: Iterable[Place], name: str, spell: Callable[[str], str]) -> list[Place]:
    """The place that a dotted name would have in the first of these structs that it starts with."""
    for struct in structs:
        start = ".".join(struct) + "."
        if spell(name).startswith(spell(start)):
            return [(*struct, *name[len(start) :].split("."))]
    return []
