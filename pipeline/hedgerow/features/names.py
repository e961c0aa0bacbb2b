"""Ties a model's columns to the data's, by name."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from hedgerow.errors import ConfigError, DataError, Problems
from hedgerow.features.category_owners import place_categories
from hedgerow.features.columns import type_fault, value_type
from hedgerow.features.folding import without_inputs
from hedgerow.features.places import places_of
from hedgerow.forests.forest import Column, Element, Forest
from hedgerow.forests.lightgbm import for_sparse_rows


def bind(forest: Forest, types: Mapping[str, pa.DataType]) -> Forest:
    """Returns the forest with its columns named as in the data, and each category list on its column.

    A column that the data lacks keeps its name, for the caller to report with the place where it is missing.
    """
    columns = list(forest.columns)
    used = set(forest.used_columns)
    places = places_of(forest, types)
    for position, column in enumerate(columns):
        matches = places[column.name]
        if len(matches) > 1 and position in used:
            choices = [".".join(place) for place in matches]
            raise ConfigError(
                f"its feature '{column.name}' could be any of the columns {choices}; pick one with `rename`"
            )
        if matches:
            columns[position] = column._replace(name=matches[0][0], path=matches[0][1:])
    if not forest.named and any(columns[position].name not in types for position in used):
        raise ConfigError(
            f"it was trained without column names; list its {len(columns)} columns, in training order, as `features`, "
            "or name there one column of lists that holds them all"
        )
    value_types = {column.label: value_type(column, types[column.name]) for column in columns if column.name in types}
    forest = place_categories(replace(forest, columns=tuple(columns)), value_types)
    forest = without_inputs(forest, value_types)
    problems = Problems()
    for position in forest.used_columns:
        with problems.gather():
            _check_complete(forest.columns[position])
    problems.raise_any()
    return forest


def _check_complete(column: Column) -> None:
    """Raises `ConfigError` if the column still needs a category list from the user, or its `fill` does not suit it."""
    if column.list_is_lost:
        raise ConfigError(
            f"its list for '{column.label}' is damaged, as XGBoost before 3.4 saves any that is not ASCII; "
            "give the values, in their training order, as `categories`"
        )
    if column.list_is_unknown:
        key = f'"{column.label}"' if column.element else column.label  # YAML would take the brackets for a list
        raise ConfigError(
            f"it knows the category '{column.label}' only by codes, and stores no list of their values; give the "
            f"values in their training order, as `categories: {{{key}: [...]}}`, or, if the column holds the codes "
            f"themselves, say `categories: {{{key}: codes}}`"
        )
    if isinstance(column.fill, str) and not column.is_category:
        try:
            float(column.fill)
        except ValueError:
            raise ConfigError(f"`fill` for '{column.label}' must be a number, not '{column.fill}'") from None


def by_position(forest: Forest, is_float32: bool = False) -> Forest:
    """Returns the forest for a bare array, whose columns are named by position and, for most trainers, hold codes."""
    columns = []
    for position, column in enumerate(forest.columns):
        if column.categories is None or forest.arrays_hold_values:
            columns.append(column._replace(name=str(position), element=None))
        else:
            columns.append(Column(str(position), marker=column.marker))
    kind = pa.float32() if is_float32 else pa.float64()
    types = {column.name: kind for column in columns}
    return without_inputs(replace(forest, columns=tuple(columns)), types)


def for_sparse_matrix(forest: Forest, name: str, kind: pa.DataType) -> Forest:
    """Returns the forest for a sparse matrix, which has become a column of vectors with this name and type."""
    if forest.inputs:
        raise DataError("a pipeline or a calibrated model takes no sparse matrix; give a dense array or a frame")
    if forest.library == "LightGBM":
        forest = for_sparse_rows(forest)
    forest = in_one_list(by_position(forest), name, absent_is_missing=forest.library == "XGBoost")
    for position in forest.used_columns:
        if fault := type_fault(forest.columns[position], kind):
            raise DataError(f"each row of the matrix {fault}")
    return forest


def in_one_list(forest: Forest, name: str, absent_is_missing: bool = False) -> Forest:
    """Returns the forest for a column of lists or vectors, whose elements are its columns, in order."""
    width = len(forest.columns)
    columns = tuple(
        column._replace(name=name, element=Element(position, width, absent_is_missing))
        for position, column in enumerate(forest.columns)
    )
    return replace(forest, columns=columns)
