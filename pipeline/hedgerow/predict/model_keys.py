"""Applies the keys that a user gives with a model, such as `rounds` and `rename`. Each returns a changed forest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from hedgerow.errors import ConfigError, Problems, some_of, suggestion
from hedgerow.features.names import in_one_list
from hedgerow.forests.float32 import marker_bounds
from hedgerow.forests.forest import CategoryValue, Forest


def with_rounds(forest: Forest, rounds: int | str | None) -> Forest:
    """Keeps the first `rounds` rounds. None keeps those that early stopping chose, if it did, and "all" keeps all."""
    count = forest.best_rounds if rounds is None else rounds
    if not isinstance(count, int):
        return forest
    if count > len(forest.round_ends):
        raise ConfigError(f"`rounds` is {count}, but it has only {len(forest.round_ends)}")
    return forest.first_rounds(count)


def with_feature_list(forest: Forest, features: Sequence[str] | str) -> Forest:
    """Names all the model's columns, in training order. One name alone is that of a column of lists that holds them."""
    if isinstance(features, str):
        if any(column.element for column in forest.columns):
            raise ConfigError("`features` cannot name one list for it, since it takes vectors already; use `rename`")
        return replace(in_one_list(forest, features), named=True, given_names=frozenset([features]))
    if len(features) != len(forest.columns):
        raise ConfigError(f"`features` lists {len(features)} columns, but the model has {len(forest.columns)}")
    if repeated := [name for name, count in Counter(features).items() if count > 1]:
        raise ConfigError(f"`features` repeats {some_of(repeated)}")
    columns = tuple(
        column._replace(name=name, element=None) for column, name in zip(forest.columns, features, strict=True)
    )
    return replace(forest, columns=columns, named=True, given_names=frozenset(features))


def with_renames(forest: Forest, rename: Mapping[str, str]) -> Forest:
    """Renames some columns. `rename` maps the model's name for each to the data's."""
    if not rename:
        return forest
    columns = list(forest.columns)
    for position, old_name in _named_columns(forest, rename, "rename").items():
        column = columns[position]
        element = None if old_name == column.label else column.element  # one element may move to a column of its own
        columns[position] = column._replace(name=rename[old_name], element=element)
    return replace(forest, columns=tuple(columns), given_names=forest.given_names | set(rename.values()))


def with_categories(forest: Forest, categories: Mapping[str, Sequence[CategoryValue] | Literal["codes"]]) -> Forest:
    """Gives columns their category lists, by name.

    The word `codes` says that a column already holds the numbers that the trees' conditions compare.
    """
    if not categories:
        return forest
    if forest.inputs:
        raise ConfigError("`categories` cannot apply to a pipeline, whose own steps say which values it knows")
    columns = list(forest.columns)
    positions = _named_columns(forest, categories, "categories")
    for position, name in positions.items():
        given = categories[name]
        values = None if given == "codes" else tuple(given)
        if columns[position].hashed:
            raise ConfigError(f"`categories` cannot apply to '{name}', since CatBoost knows a value by its hash")
        if values is None and forest.arrays_hold_values:
            raise ConfigError(f"`codes` cannot apply to '{name}', since {forest.library} takes only values")
        if values and len(set(values)) < len(values):
            raise ConfigError(f"`categories` repeats a value for '{name}'")
        columns[position] = columns[position]._replace(categories=values, list_is_lost=False, list_is_unknown=False)
    return replace(forest, columns=tuple(columns), given_categories=frozenset(positions))


def with_fills(forest: Forest, fill: Mapping[str, CategoryValue] | CategoryValue) -> Forest:
    """Sets the value that stands in for a null, by column name.

    One value alone is for every column in which the trainer refuses a null.
    """
    if not isinstance(fill, Mapping):
        readings = forest.inputs or enumerate(forest.columns)
        fill = {forest.columns[position].label: fill for position, column in readings if column.needs_value}
        if not fill:
            raise ConfigError("it takes a null in any column, so say which to fill: `fill: {column: value}`")
    if not fill:
        return forest
    columns = list(forest.columns)
    for position, name in _named_columns(forest, fill, "fill").items():
        columns[position] = columns[position]._replace(fill=fill[name])
    return replace(forest, columns=tuple(columns))


def with_marker(forest: Forest, missing: float | None) -> Forest:
    """Makes the number `missing` mean a missing value in every column. None leaves the model as it is."""
    if missing is None:
        return forest
    marker = marker_bounds(missing, float32=forest.float32_input)
    return replace(forest, columns=tuple(column._replace(marker=marker) for column in forest.columns))


def _named_columns(forest: Forest, names: Iterable[str], key: str) -> dict[int, str]:
    """The position of each column that one of the user's keys names, with that name.

    A list's name stands for each element that is not named itself. It raises `ConfigError` for all unknown names.
    """
    known = defaultdict(list)
    for position, column in enumerate(forest.columns):
        for name in {column.name, column.label}:
            known[name].append(position)
    named: dict[int, str] = {}
    problems = Problems()
    for name in names:
        stored_name = name
        if name not in known and forest.spaces_became_underscores:
            stored_name = name.replace(" ", "_")
        if stored_name not in known:
            problems.add(ConfigError(f"`{key}` names '{name}', which the model lacks{suggestion(name, known)}"))
        for position in known.get(stored_name, ()):
            if position not in named or stored_name == forest.columns[position].label:
                named[position] = name
    problems.raise_any()
    return named
