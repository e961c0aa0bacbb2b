"""Ties a model's columns to the data's, by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from hedgerow.errors import ConfigError, Problems, some_of, suggestion
from hedgerow.features.placing import place_categories
from hedgerow.forests.forest import CategoryValue, Forest


def with_feature_list(forest: Forest, features: Sequence[str]) -> Forest:
    if len(features) != len(forest.columns):
        raise ConfigError(f"`features` lists {len(features)} columns, but the model has {len(forest.columns)}")
    if repeated := [name for name, count in Counter(features).items() if count > 1]:
        raise ConfigError(f"`features` repeats {some_of(repeated)}")
    columns = tuple(replace(column, name=name) for column, name in zip(forest.columns, features, strict=True))
    return replace(forest, columns=columns, named=True, given_names=frozenset(features))


def with_renames(forest: Forest, rename: Mapping[str, str]) -> Forest:
    columns = list(forest.columns)
    for position, name in zip(_positions(forest, rename, "rename"), rename.values(), strict=True):
        columns[position] = replace(columns[position], name=name)
    return replace(forest, columns=tuple(columns), given_names=forest.given_names | set(rename.values()))


def with_categories(forest: Forest, categories: Mapping[str, Sequence[CategoryValue]]) -> Forest:
    columns = list(forest.columns)
    for position, (name, values) in zip(_positions(forest, categories, "categories"), categories.items(), strict=True):
        if len(set(values)) < len(values):
            raise ConfigError(f"`categories` repeats a value for '{name}'")
        columns[position] = replace(columns[position], categories=tuple(values))
    loose = forest.loose_categories if len(categories) < len(forest.loose_categories) else ()
    return replace(forest, columns=tuple(columns), loose_categories=loose)


def _positions(forest: Forest, names: Iterable[str], option: str) -> list[int]:
    known = {column.name: position for position, column in enumerate(forest.columns)}
    positions, problems = [], Problems()
    for name in names:
        stored = name if name in known or not forest.spaces_became_underscores else name.replace(" ", "_")
        if stored in known:
            positions.append(known[stored])
        else:
            problems.add(ConfigError(f"`{option}` names '{name}', which the model lacks{suggestion(name, known)}"))
    problems.raise_any()
    return positions


def bind(forest: Forest, types: Mapping[str, pa.DataType]) -> Forest:
    """The forest with its columns named as in the data, and each category list on its column.

    A column that the data lacks keeps its name, for the caller to report with the place where it is missing.
    """
    stored_as = defaultdict(list)
    for name in types:
        stored_as[name.replace(" ", "_") if forest.spaces_became_underscores else name].append(name)
    columns, used = list(forest.columns), set(forest.used_columns)
    for position, column in enumerate(columns):
        matches = [] if column.name in forest.given_names else stored_as[column.name]
        if len(matches) > 1 and position in used:
            raise ConfigError(
                f"its feature '{column.name}' could be any of the columns {matches}; pick one with `rename`"
            )
        columns[position] = replace(column, name=matches[0]) if matches else column
    if not forest.named and any(columns[position].name not in types for position in used):
        raise ConfigError(
            f"it was trained without column names; list its {len(columns)} columns, in training order, as `features`"
        )
    return place_categories(replace(forest, columns=tuple(columns)), types)
