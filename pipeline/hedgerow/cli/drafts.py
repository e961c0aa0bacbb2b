"""Drafts a job from its tables and models, for `hedgerow init`."""

import json
import keyword
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

import pyarrow as pa

from hedgerow.cli.draft_joins import Features, Join, Layout, lacking_features, used_names
from hedgerow.cli.draft_tables import DraftTable, holds_table
from hedgerow.config.loader import location_of
from hedgerow.errors import ConfigError, Problems, some_of
from hedgerow.features.list_columns import list_fault
from hedgerow.forests.forest import Forest
from hedgerow.predict.loader import fetch_forest
from hedgerow.ranking.result import RANK, SCORE
from hedgerow.tables.stored import open_table


def draft_job(paths: Sequence[str], *, trust_pickle: bool) -> str:
    """Write the YAML of a job for these tables and models. The first path is the input.

    Whatever cannot be known is left for the user, so that the draft fails `check` rather than scoring wrongly.
    """
    tables, forests = _open_all(paths, trust_pickle=trust_pickle)
    layout = Layout(tables, Features(forests.values()))
    lines = [
        "# A draft: save it in this folder, and try it with `hedgerow check`.",
        *(_left_out_line(table, layout) for table in layout.left_out),
        "input:",
        f"  path: {_text(paths[0])}",
        _key_line("group", layout.group, role="user"),
        _key_line("item", layout.item, role="candidate"),
        *_join_lines(layout),
        *_derive_lines(list(forests.values()), layout),
        *_model_lines(forests, layout, trust_pickle=trust_pickle),
        "top_k: 10",
        "output:",
        "  path: ranked",
    ]
    return "\n".join(lines)


def _open_all(paths: Sequence[str], *, trust_pickle: bool) -> tuple[list[DraftTable], dict[str, Forest]]:
    problems = Problems()
    tables: list[DraftTable] = []
    forests = {}
    for path in paths:
        location = location_of(path, "DATA or MODEL")
        if not tables or holds_table(location):
            tables.append(DraftTable(path, open_table([location], None, {}, problems)))
        else:
            with problems.gather():
                forests[path] = fetch_forest(location, trust_pickle)
    if len(tables) == len(paths):
        problems.add(ConfigError("init needs at least one model, after the tables"))
    problems.raise_any()
    return tables, forests


def _left_out_line(table: DraftTable, layout: Layout) -> str:
    line = f"# {_text(table.path)} is left out, since it adds no feature."
    if {layout.group, layout.item} <= layout.shared_columns(table).keys():
        line += " To drop its pairs, list it under `exclude`."
    return line


def _join_lines(layout: Layout) -> list[str]:
    lines = []
    if layout.catalogue:
        lines.append("catalogue:  # a guess: it pairs every user with every item")
        lines += [f"  {line}" for line in _table_keys(layout.catalogue, layout)]
    if layout.lookups:
        lines.append("lookups:")
    for lookup in layout.lookups:
        first, *others = _table_keys(lookup, layout)
        lines += [f"  - {first}", *(f"    {line}" for line in others)]
    return lines


def _table_keys(join: Join, layout: Layout) -> list[str]:
    features = layout.features.among(join.types)
    note = f"  # supplies {some_of(map(_text, features), most=6)}" if features else ""
    if clashes := [name for name in features if layout.names.count(name) > 1]:
        note += f"; another table also has {some_of(map(_text, clashes))}, so one needs a prefix"
    lines = [f"path: {_text(join.table.path)}{note}"]
    if join.key:
        lines.append(f"key: {_key_text(join.key)}  # a guess")
    elif join is not layout.catalogue:
        lines.append("key:  # no shared columns are unique in it; give a column, [a, b], or {ours: theirs}")
    if join.prefix:
        lines.append(f"prefix: {_text(join.prefix)}  # a guess")
    return lines


def _key_text(key: Mapping[str, str]) -> str:
    if any(ours != theirs for ours, theirs in key.items()):
        return "{" + ", ".join(f"{_text(ours)}: {_text(theirs)}" for ours, theirs in key.items()) + "}"
    names = ", ".join(map(_text, key))
    return f"[{names}]" if len(key) > 1 else names


def _derive_lines(forests: Sequence[Forest], layout: Layout) -> list[str]:
    """Lines that ask how to work out each feature that is like no column."""
    names = [
        name
        for forest in forests
        if forest.named
        for name, similar in _similar_columns(forest, layout).items()
        if similar is None
    ]
    lines = [
        f"  {_text(name)}:  # no table has it; give an expression, or a column's name" for name in dict.fromkeys(names)
    ]
    return ["derive:", *lines] if lines else []


def _model_lines(forests: Mapping[str, Forest], layout: Layout, *, trust_pickle: bool) -> list[str]:
    lines = ["models:"]
    features = [name for forest in forests.values() for name in used_names(forest)]
    model_names: list[str] = []
    for path, forest in forests.items():
        name = _fresh_name(Path(path), taken=[*layout.names, *features, *model_names, RANK, SCORE])
        model_names.append(name)
        keys = [f"path: {_text(path)}"]
        if trust_pickle:
            keys.append("trust_pickle: true")
        keys += _category_keys(forest)
        keys += _output_keys(forest)
        keys += _feature_keys(forest, layout)
        lines.append(f"  {name}:")
        lines += [f"    {line}" for line in keys]
    if len(model_names) > 1:
        lines.append(f"score: {' + '.join(model_names)}  # a guess")
    return lines


def _key_line(key: str, guess: str | None, role: str) -> str:
    if guess:
        return f"  {key}: {_text(guess)}  # a guess"
    return f"  {key}:  # the column that names the {role}"


def _category_keys(forest: Forest) -> list[str]:
    """Lines that ask for each list of categories that the model needs and does not hold."""
    used = [forest.columns[position] for position in forest.used_columns]
    lines = [
        f"  {_text(column.name)}:  # its values in training order, as [a, b]; or codes, if the column holds the codes"
        for column in used
        if column.list_is_unknown or column.list_is_lost
    ]
    return ["categories:  # under the data's names for these columns", *lines] if lines else []


def _output_keys(forest: Forest) -> list[str]:
    """Lines that ask which of the model's values to rank by, where that is in doubt."""
    lines = []
    if forest.outputs > 1:
        lines.append(f"output:  # which of its outputs to rank by, 0 to {forest.outputs - 1}")
    if forest.link_doubt:
        lines.append("raw:  # its link is not known, so this must be true")
    return lines


def _feature_keys(forest: Forest, layout: Layout) -> list[str]:
    """Lines that ask which columns are the model's features, where their names do not say."""
    similar_columns = _similar_columns(forest, layout)
    if similar_columns and not forest.named:
        choices = ", ".join(_text(name) for name in layout.names if name not in (layout.group, layout.item))
        width = len(forest.columns)
        lists = [
            _text(name) for name, kind in layout.types.items() if kind != pa.null() and not list_fault(kind, width)
        ]
        or_list = f"; or a column of lists that holds them all, perhaps {' or '.join(lists)}" if lists else ""
        return [f"features:  # its {width} columns in training order, from [{choices}]{or_list}"]
    lines = [
        f"  {_text(name)}:  # no table has it; perhaps {_text(similar)}, or else move this line to `derive`"
        for name, similar in similar_columns.items()
        if similar is not None
    ]
    return ["rename:", *lines] if lines else []


def _similar_columns(forest: Forest, layout: Layout) -> dict[str, str | None]:
    """Each of the model's features that no table has, with a spare column whose name is close, if there is one."""
    taken = {layout.group, layout.item, *Features([forest]).among(layout.types)}
    spare = [name for name in layout.names if name not in taken]
    return {
        name: next(iter(get_close_matches(name, spare, n=1)), None) for name in lacking_features(forest, layout.types)
    }


def _fresh_name(path: Path, taken: Sequence[str]) -> str:
    """Name a model after its file, so that an expression can use the name and it is none of those `taken`."""
    name = re.sub(r"\W", "_", path.stem, flags=re.ASCII)
    if not name.isidentifier() or keyword.iskeyword(name):
        name = f"model_{name}"
    while name in taken:
        name += "_model"
    return name


def _text(value: object) -> str:
    """Write a value for YAML, in quotes unless YAML is sure to read it as it stands."""
    text = str(value)
    if re.fullmatch(r"[\w./][\w./=-]*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=False)
