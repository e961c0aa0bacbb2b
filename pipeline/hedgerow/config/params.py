"""Applies the command line to a job's document: `--set` overrides, then `${name}` parameters."""

import datetime
import numbers
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hedgerow.config.document import EXPRESSION_KEYS, MOST_DEPTH, Document, Keys, Limits
from hedgerow.errors import MOST_PROBLEMS, ConfigError, Problems, suggestion
from hedgerow.expressions.source import quoted_positions

PARAMETER = re.compile(r"\$\{([^${}]*)\}")
PATH_SECTIONS = "input", "catalogue", "output", "validation"  # like each model, these may be written as just their path


def override(document: Document, key: str, value: object) -> None:
    """Set a dotted key, such as `run.workers`, in the document's data.

    A string is read as YAML, as on the command line. Any other value is taken as it is.
    """
    if not isinstance(key, str) or key.count(".") >= MOST_DEPTH:
        raise ConfigError(f"--set takes a key such as run.workers, of at most {MOST_DEPTH} levels")
    label = f"--set {key}"
    *sections, last = key.split(".")
    data = document.data
    for depth, name in enumerate(sections):
        section = data.get(name) or {}
        is_model = depth == 1 and sections[0] == "models"
        may_be_path = is_model or (depth == 0 and name in PATH_SECTIONS)
        if not isinstance(section, dict):
            if not may_be_path:
                raise ConfigError(f"{label}: '{name}' has no keys under it")
            section = {"path": section}
        data[name] = section
        data = section
    data[last] = Document(value, label).data if isinstance(value, str) else _as_document_data(value, label)
    document.forget_line((*sections, last))


def _as_document_data(given: object, label: str) -> Any:
    """A Python value as a job file would hold it: text, None, lists and maps."""
    limits = Limits(label)

    def text_of(value: object) -> str:
        if isinstance(value, bool | np.bool_):
            return "true" if value else "false"
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, str | numbers.Number | datetime.date):
            return str(value)
        raise ConfigError(f"{label}: a job file cannot hold a value of the type {type(value).__name__}")

    def convert(value: object, depth: int) -> Any:
        limits.count_value(depth)
        if isinstance(value, Mapping):
            return {text_of(key): convert(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [convert(item, depth + 1) for item in value]
        return None if value is None else text_of(value)

    return convert(given, depth=0)


def substitute(document: Document, given: Mapping[str, object], problems: Problems) -> dict[str, Any]:
    """Give the document's data without `params`, and with each `${name}` replaced by its value.

    Values go into text that is already parsed, so they cannot add or change keys. A parameter that has no value stays
    as typed, and is noted in `problems`.
    """
    data = dict(document.data)
    declared = data.pop("params", None) or {}
    values = _parameter_values(document, declared, given, problems)
    limits = Limits(document.name)

    def expand(node: Any, location: Keys) -> Any:
        def value_of(match: re.Match[str]) -> str:
            placeholder = match[0]
            name = match[1]
            if name not in values and len(problems.errors) <= MOST_PROBLEMS:
                problems.add(document.error(location, f"{placeholder} is not in `params`{suggestion(name, values)}"))
            text = values.get(name) or placeholder
            if match.start() in quoted:  # a quote in the value must not end the expression's text
                text = re.sub(r"""['"\\]""", r"\\\g<0>", text)
            limits.count_text(text)
            return text

        limits.count_value(depth=len(location))
        if isinstance(node, dict):
            return {key: expand(value, (*location, key)) for key, value in node.items()}
        if isinstance(node, list):
            return [expand(value, (*location, position)) for position, value in enumerate(node)]
        if node is None:
            return None
        limits.count_text(node)
        quoted = quoted_positions(node) if location[0] in EXPRESSION_KEYS else set()
        return PARAMETER.sub(value_of, node)

    return expand(data, ())


def _parameter_values(
    document: Document, declared: object, given: Mapping[str, object], problems: Problems
) -> dict[str, str]:
    """Each declared parameter's text. One that has no value is noted as a problem, and left empty."""
    if not isinstance(declared, dict) or any(isinstance(value, dict | list) for value in declared.values()):
        raise document.error(("params",), "must map each name to one value, or to null")
    for name in given.keys() - declared.keys():
        problems.add(ConfigError(f"{document.name} has no parameter '{name}'{suggestion(name, declared)}"))
    values = {}
    for name, default in declared.items():
        value = given.get(name, default)
        values[name] = "" if value is None else str(value)
        # An empty value is usually an unset shell variable, and would aim the run at another folder.
        if not values[name].strip():
            problems.add(document.error(("params", name), f"needs a value; pass -p {name}=..."))
        # It would stay as typed, so that every night's run wrote to one folder named ${date}.
        elif name not in given and (inner := PARAMETER.search(default)):
            problems.add(document.error(("params", name), f"a default cannot hold {inner[0]}; put that in the keys"))
    return values
