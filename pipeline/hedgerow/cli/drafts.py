"""Drafts a job from its data and models, for `hedgerow init`."""

import json
import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

import pyarrow as pa

from hedgerow.config.loader import location_of
from hedgerow.errors import Problems
from hedgerow.forests.forest import Forest
from hedgerow.predict.loader import fetch_forest
from hedgerow.ranking.result import RANK, SCORE
from hedgerow.tables.stored import open_table
from hedgerow.values.arrays import is_text
from hedgerow.values.promotion import is_exact_number
from hedgerow.values.uuids import is_uuid

GROUP_WORDS = "user|customer|member|account|query|qid|session|visitor|group"
ITEM_WORDS = "item|product|candidate|doc|article|post|sku|video|offer"


def draft_job(data: str, models: Sequence[str], *, trust_pickle: bool) -> str:
    """Write the YAML of a job that would score this data with these models.

    Whatever cannot be known is left for the user, so that the draft fails `check` rather than scoring wrongly.
    """
    problems = Problems()
    types = open_table([location_of(data, "DATA")], None, {}, problems).columns.types
    forests = {}
    for path in models:
        with problems.gather():
            forests[path] = fetch_forest(location_of(path, "MODEL"), trust_pickle)
    problems.raise_any()

    group, item = _guess_keys(types, forests.values())
    other_columns = [name for name in types if name not in (group, item)]
    lines = [
        "# A draft: save it in this folder, and try it with `hedgerow check`.",
        "input:",
        f"  path: {_text(data)}",
        _key_line("group", group, role="user"),
        _key_line("item", item, role="candidate"),
        "models:",
    ]
    model_names: list[str] = []
    for path, forest in forests.items():
        name = _fresh_name(Path(path), taken=[*types, *model_names, RANK, SCORE])
        model_names.append(name)
        keys = [f"path: {_text(path)}"]
        if trust_pickle:
            keys.append("trust_pickle: true")
        keys += _category_keys(forest)
        keys += _output_keys(forest)
        keys += _feature_keys(forest, other_columns)
        lines.append(f"  {name}:")
        lines += [f"    {line}" for line in keys]
    if len(model_names) > 1:
        lines.append(f"score: {' + '.join(model_names)}")
    lines += ["top_k: 10", "output:", "  path: ranked"]
    return "\n".join(lines)


def _guess_keys(types: Mapping[str, pa.DataType], forests: Iterable[Forest]) -> tuple[str | None, str | None]:
    """Guess the group and item columns by their names. Columns that are not features come first, then ids."""
    features = {column.name for forest in forests for column in forest.columns}
    keys = [name for name, kind in types.items() if is_text(kind) or is_uuid(kind) or is_exact_number(kind)]
    keys.sort(key=lambda name: (name in features, not name.lower().endswith("id")))
    group = next((name for name in keys if re.search(GROUP_WORDS, name, re.IGNORECASE)), None)
    item = next((name for name in keys if name != group and re.search(ITEM_WORDS, name, re.IGNORECASE)), None)
    return group, item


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


def _feature_keys(forest: Forest, columns: list[str]) -> list[str]:
    """Lines that ask where to find the model's features that are not among the data's `columns`."""
    stored = set(columns)
    if forest.spaces_became_underscores:
        stored.update(name.replace(" ", "_") for name in columns)
    used = [forest.columns[position].name for position in forest.used_columns]
    lacking = [name for name in used if name not in stored]
    if not lacking:
        return []
    if not forest.named:
        choices = ", ".join(map(_text, columns))
        return [f"features:  # its {len(forest.columns)} columns in training order, from [{choices}]"]
    lines = ["rename:"]
    for name in lacking:
        close = get_close_matches(name, columns, n=1)
        hint = f"; perhaps {_text(close[0])}" if close else ""
        lines.append(f"  {_text(name)}:  # the data lacks this column{hint}")
    return lines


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
