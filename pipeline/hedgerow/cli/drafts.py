"""Drafts a job from its data and models, for `hedgerow init`."""

import json
import keyword
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from hedgerow.config.loader import location_of
from hedgerow.errors import Problems
from hedgerow.forests.forest import Forest
from hedgerow.predict.models import fetch_forest
from hedgerow.ranking.result import RANK, SCORE
from hedgerow.tables.stored import open_table
from hedgerow.values.arrays import is_text
from hedgerow.values.promotion import is_exact_number
from hedgerow.values.uuids import is_uuid

GROUP_WORDS = "user|customer|member|account|query|qid|session|visitor|group"
ITEM_WORDS = "item|product|candidate|doc|article|post|sku|video|offer"


def draft_job(data: str, models: Sequence[str], trust_pickle: bool) -> str:
    """Whatever cannot be known is left for the user, so that the draft fails `check` rather than scoring wrongly."""
    problems, forests = Problems(), {}
    types = open_table([location_of(data, "DATA")], None, {}, problems).columns.types
    for path in models:
        with problems.gather():
            forests[path] = fetch_forest(location_of(path, "MODEL"), trust_pickle)
    problems.raise_any()

    features = {column.name for forest in forests.values() for column in forest.columns}
    keys = [name for name, kind in types.items() if is_text(kind) or is_uuid(kind) or is_exact_number(kind)]
    keys.sort(key=lambda name: (name in features, not name.lower().endswith("id")))
    group = next((name for name in keys if re.search(GROUP_WORDS, name, re.IGNORECASE)), None)
    item = next((name for name in keys if name != group and re.search(ITEM_WORDS, name, re.IGNORECASE)), None)

    lines = ["# A draft: save it in this folder, and try it with `hedgerow check`.", "input:", f"  path: {_text(data)}"]
    for key, name, role in ("group", group, "user"), ("item", item, "candidate"):
        lines.append(f"  {key}: {_text(name)}  # a guess" if name else f"  {key}:  # the column that names the {role}")
    lines.append("models:")
    names: list[str] = []
    for path, forest in forests.items():
        names.append(_fresh_name(Path(path), [*types, *names, RANK, SCORE]))
        lines += [f"  {names[-1]}:", f"    path: {_text(path)}", *["    trust_pickle: true"] * trust_pickle]
        lines += [f"    {line}" for line in _category_keys(forest)]
        lines += [f"    {line}" for line in _model_keys(forest, [name for name in types if name not in (group, item)])]
    lines += [f"score: {' + '.join(names)}"] * (len(names) > 1)
    return "\n".join([*lines, "top_k: 10", "output:", "  path: ranked"])


def _category_keys(forest: Forest) -> list[str]:
    tested = [forest.columns[position] for position in forest.used_columns]
    lines = [
        f"  {_text(column.name)}:  # its values in training order, as [a, b]; or codes, if the column holds the codes"
        for column in tested
        if column.list_is_unknown or column.list_is_lost
    ]
    return ["categories:  # under the data's names for these columns", *lines] if lines else []


def _model_keys(forest: Forest, columns: list[str]) -> list[str]:
    lines = [f"output:  # which of its outputs to rank by, 0 to {forest.outputs - 1}"] if forest.outputs > 1 else []
    if forest.link_doubt:
        lines.append("raw:  # its link is not known, so this must be true")
    stored = {*columns, *(name.replace(" ", "_") for name in columns if forest.spaces_became_underscores)}
    lacking = [forest.columns[at].name for at in forest.used_columns if forest.columns[at].name not in stored]
    if lacking and not forest.named:
        choices = ", ".join(map(_text, columns))
        return [*lines, f"features:  # its {len(forest.columns)} columns in training order, from [{choices}]"]
    for number, name in enumerate(lacking):
        close = "".join(f"; perhaps {_text(own)}" for own in get_close_matches(name, columns, n=1))
        lines += ["rename:"] * (number == 0) + [f"  {_text(name)}:  # the data lacks this column{close}"]
    return lines


def _fresh_name(path: Path, taken: Sequence[str]) -> str:
    name = re.sub(r"\W", "_", path.stem, flags=re.ASCII)
    name = name if name.isidentifier() and not keyword.iskeyword(name) else f"model_{name}"
    while name in taken:
        name += "_model"
    return name


def _text(value: object) -> str:
    """Quoted unless YAML is sure to read it as it stands."""
    text = str(value)
    return (
        text
        if re.fullmatch(r"[\w./][\w./=-]*", text) and text.lower() != "null"
        else json.dumps(text, ensure_ascii=False)
    )
