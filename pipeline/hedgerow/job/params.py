"""Applies the command line to a job's document: `--set` overrides, then `${name}` parameters."""

import re
from collections.abc import Mapping
from typing import Any

from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.job.document import Document, Keys


def override(document: Document, key: str, value: str) -> None:
    *sections, last = key.split(".")
    data = document.data
    for depth, name in enumerate(sections):
        if sections[0] == "models" and depth == 1 and isinstance(data.get(name), str):
            data[name] = {"path": data[name]}
        data[name] = data.get(name) or {}
        data = data[name]
        if not isinstance(data, dict):
            raise ConfigError(f"--set {key}: '{name}' has no keys under it")
    data[last] = Document(value, f"--set {key}").data
    document.forget_line((*sections, last))


def substitute(document: Document, given: Mapping[str, object], problems: Problems) -> dict[str, Any]:
    """The data without `params`. Values go into text that is already parsed, so they cannot add or change keys."""
    data = dict(document.data)
    declared = data.pop("params", None) or {}
    if not isinstance(declared, dict) or any(isinstance(value, dict | list) for value in declared.values()):
        raise document.error(("params",), "must map each name to one value, or to null")
    for name in given.keys() - declared.keys():
        problems.add(ConfigError(f"{document.name} has no parameter '{name}'{suggestion(name, declared)}"))
    values = {name: given.get(name, default) for name, default in declared.items()}
    for name, value in values.items():
        # An empty value is usually an unset shell variable, and would aim the run at another folder.
        if value is None or not str(value).strip():
            problems.add(document.error(("params", name), f"needs a value; pass -p {name}=..."))

    def expand(node: Any, location: Keys) -> Any:
        def value_of(match: re.Match[str]) -> str:
            if match[1] not in values:
                problems.add(document.error(location, f"{match[0]} is not in `params`{suggestion(match[1], values)}"))
            return match[0] if values.get(match[1]) in (None, "") else str(values[match[1]])

        if isinstance(node, dict):
            return {key: expand(value, (*location, key)) for key, value in node.items()}
        if isinstance(node, list):
            return [expand(value, (*location, at)) for at, value in enumerate(node)]
        return re.sub(r"\$\{([^${}]*)\}", value_of, node) if isinstance(node, str) else node

    return expand(data, ())
