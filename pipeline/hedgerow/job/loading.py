"""From a job file to a checked `JobSpec`, with each fault put in the user's terms."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.job.document import Document, Keys
from hedgerow.job.params import override, substitute
from hedgerow.job.schema import SECTIONS, JobSpec, Output, Section
from hedgerow.storage.urls import Location

S = TypeVar("S", bound=Section)


def location_of(path: object, label: str) -> Location:
    """A path or URL from Python or the command line, as a job file would take it."""
    try:
        return Output.model_validate({"path": path}).path
    except ValidationError as error:
        raise ConfigError(f"{label}: {_describe(error.errors()[0])}") from None


def load_spec(
    path: Path, params: Mapping[str, object], overrides: Mapping[str, str], problems: Problems
) -> JobSpec | None:
    """With faults in optional keys, the rest is still returned, so that it can be checked in the same breath."""
    document = Document.read(path)
    if not isinstance(document.data, dict):
        raise ConfigError(f"{path} is not a job: it needs the keys input, models and output")
    for key, value in overrides.items():
        override(document, key, value)
    data, context = substitute(document, params, problems), {"folder": path.absolute().parent}
    paths_are_known = not problems.errors
    try:
        spec = JobSpec.model_validate(data, context=context)
    except ValidationError as error:
        spec = None
        for fault in error.errors():
            if "${" not in str(fault["input"]) or paths_are_known or fault["type"] in ("missing", "extra_forbidden"):
                problems.add(document.error(fault["loc"], _describe(fault)))
            _drop(data, fault["loc"])
        with suppress(ValidationError):
            spec = JobSpec.model_validate(data, context=context)
    return spec if paths_are_known else None


def validated(kind: type[S], section: str, given: object) -> S:
    """Checks keys that were passed from Python, as they would be in this section of a job file."""
    problems = Problems()
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        for fault in error.errors():
            within = {**fault, "loc": (section, *fault["loc"])} if section else fault
            problems.add(ConfigError(f"{'.'.join(map(str, fault['loc'])) or section}: {_describe(within)}"))
    raise problems.combined()


def _describe(fault: Any) -> str:
    """One of pydantic's errors, in plain words."""
    kind, location, given = fault["type"], fault["loc"], fault["input"]
    if kind == "extra_forbidden":
        return "unknown key" + _where_it_belongs(location)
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


def _where_it_belongs(location: Keys) -> str:
    key = str(location[-1])
    top = ["params", *JobSpec.model_fields]
    section = "alveo" if location[:-1] == ("run", "alveo") else str(location[0])
    known = list(SECTIONS[section].model_fields) if len(location) > 1 else top
    homes = [f"under `{name}`" for name, section in SECTIONS.items() if key in section.model_fields]
    homes += ["at the top level"] if key in top else []
    if homes:
        return f" (it belongs {' or '.join(homes)}; check the indentation)"
    return suggestion(key, known) or f" (the keys here are {', '.join(known)})"


def _drop(data: Any, location: Keys) -> None:
    with suppress(LookupError, TypeError):
        for key in location[:-1]:
            data = data[key]
        del data[location[-1]]
