"""From a job or training file to its checked keys, with each fault put in the user's terms."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from hedgerow.config.document import Document, Keys
from hedgerow.config.fields import Section
from hedgerow.config.job_file import Output
from hedgerow.config.params import override, substitute
from hedgerow.errors import MOST_PROBLEMS, ConfigError, Problems, suggestion
from hedgerow.tables.urls import Location

S = TypeVar("S", bound=Section)


def location_of(path: object, label: str) -> Location:
    """A path or URL from Python or the command line, as a job file would take it."""
    try:
        return Output.model_validate({"path": path}).path
    except ValidationError as error:
        raise ConfigError(f"{label}: {_describe(Output, error.errors()[0])}") from None


def load_spec(
    kind: type[S], path: Path, params: Mapping[str, object], overrides: Mapping[str, object], problems: Problems
) -> S | None:
    """With faults in optional keys, the rest is still returned, so that it can be checked in the same breath."""
    document = Document.read(path)
    if not isinstance(document.data, dict):
        needed = ", ".join(name for name, field in kind.model_fields.items() if field.is_required())
        raise ConfigError(f"{path} is not {kind.called}: it needs the keys {needed}")
    for key, value in overrides.items():
        override(document, key, value)
    data, context = substitute(document, params, problems), {"folder": path.absolute().parent}
    paths_are_known = not problems.errors
    try:
        spec = kind.model_validate(data, context=context)
    except ValidationError as error:
        spec = None
        for fault in error.errors()[: MOST_PROBLEMS + 1]:
            if "${" not in str(fault["input"]) or paths_are_known or fault["type"] in ("missing", "extra_forbidden"):
                problems.add(document.error(fault["loc"], _describe(kind, fault)))
            _drop(data, fault["loc"])
        with suppress(ValidationError):
            spec = kind.model_validate(data, context=context)
    return spec if paths_are_known else None


def validated(kind: type[S], section: str, given: object) -> S:
    """Checks keys that were passed from Python, as they would be in this section of a job file."""
    problems = Problems()
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        for fault in error.errors():
            problems.add(ConfigError(f"{'.'.join(map(str, fault['loc'])) or section}: {_describe(kind, fault)}"))
    raise problems.combined()


def _describe(root: type[Section], fault: Any) -> str:
    """One of pydantic's errors, in plain words."""
    kind, location, given = fault["type"], fault["loc"], fault["input"]
    if kind == "extra_forbidden":
        return "unknown key" + _where_it_belongs(root, location)
    if kind == "missing":
        return "this key is needed"
    if isinstance(given, str | list | dict) and not given:
        return "needs a value"
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    wanted = {
        "int_parsing": "must be a whole number",
        "float_parsing": "must be a number",
        "bool_parsing": "must be true or false",
        "string_type": "must be one name or text",
        "list_type": "must be a list, such as [a, b]",
        **dict.fromkeys(["dict_type", "model_type"], "must hold `key: value` pairs"),
    }.get(kind, fault["msg"].replace("Input should", "must"))
    return wanted if "://" in str(given) else f"{wanted}, not {str(given)[:60]!r}"  # a URL may hold a secret


def _sections(kind: type[Section]) -> dict[str, type[Section]]:
    """Those of its keys that hold sections of their own."""

    def within(annotation: Any) -> list[type[Section]]:
        if isinstance(annotation, type) and not get_args(annotation):
            return [annotation] if issubclass(annotation, Section) else []
        return [found for part in get_args(annotation) for found in within(part)]

    return {name: found for name, field in kind.model_fields.items() for found in within(field.annotation)}


def _where_it_belongs(root: type[Section], location: Keys) -> str:
    key, here, top = str(location[-1]), root, [*(["params"] if root.called else []), *root.model_fields]
    for name in location[:-1]:  # some are not keys, but a model's name or a place in a list
        here = _sections(here).get(str(name), here)
    homes = [f"under `{name}`" for name, section in _sections(root).items() if key in section.model_fields]
    homes += ["at the top level"] if key in top else []
    if homes:
        return f" (it belongs {' or '.join(homes)}; check the indentation)"
    known = top if here is root else list(here.model_fields)
    return suggestion(key, known) or f" (the keys here are {', '.join(known)})"


def _drop(data: Any, location: Keys) -> None:
    with suppress(LookupError, TypeError):
        for key in location[:-1]:
            data = data[key]
        del data[location[-1]]
