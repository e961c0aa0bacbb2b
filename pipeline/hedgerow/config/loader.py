"""From a job or training file to its checked keys, with each fault put in the user's terms."""

from collections.abc import Iterator, Mapping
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

AnySection = TypeVar("AnySection", bound=Section)

# Our words for some of pydantic's types of error.
_WANTED = {
    "int_parsing": "must be a whole number",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
    "string_type": "must be one name or text",
    "list_type": "must be a list, such as [a, b]",
    "dict_type": "must hold `key: value` pairs",
    "model_type": "must hold `key: value` pairs",
}


def location_of(path: object, label: str) -> Location:
    """Read a path or URL from Python or the command line as a job file would. Errors call it `label`."""
    try:
        return Output.model_validate({"path": path}).path
    except ValidationError as error:
        raise ConfigError(f"{label}: {_describe(Output, error.errors()[0])}") from None


def load_spec(
    kind: type[AnySection],
    path: Path,
    params: Mapping[str, object],
    overrides: Mapping[str, object],
    problems: Problems,
) -> AnySection | None:
    """Read a job or training file, apply its overrides and parameters, and check its keys against `kind`.

    Faults are noted in `problems`. If they are all in optional keys, the rest is still returned, so that it can be
    checked in the same breath. Otherwise the result is None.
    """
    document = Document.read(path)
    if not isinstance(document.data, dict):
        needed = ", ".join(name for name, field in kind.model_fields.items() if field.is_required())
        raise ConfigError(f"{path} is not {kind.called}: it needs the keys {needed}")
    for key, value in overrides.items():
        override(document, key, value)
    data = substitute(document, params, problems)
    context = {"folder": path.absolute().parent}
    paths_are_known = not problems.errors
    try:
        spec = kind.model_validate(data, context=context)
    except ValidationError as error:
        spec = None
        for fault in error.errors()[: MOST_PROBLEMS + 1]:
            # A value that still holds a parameter is wrong only for want of it, which has been reported.
            is_about_value = fault["type"] not in ("missing", "extra_forbidden")
            lacks_parameter = not paths_are_known and "${" in str(fault["input"])
            if not (is_about_value and lacks_parameter):
                problems.add(document.error(fault["loc"], _describe(kind, fault)))
            _drop(data, fault["loc"])
        with suppress(ValidationError):
            spec = kind.model_validate(data, context=context)
    return spec if paths_are_known else None


def validated(kind: type[AnySection], section: str, given: object) -> AnySection:
    """Checks keys that were passed from Python, as they would be in this section of a job file."""
    problems = Problems()
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"])) or section
            problems.add(ConfigError(f"{key}: {_describe(kind, fault)}"))
    raise problems.combined()


def _describe(root: type[Section], fault: Any) -> str:
    """One of pydantic's errors, in plain words."""
    kind = fault["type"]
    given = fault["input"]
    if kind == "extra_forbidden":
        return "unknown key" + _where_it_belongs(root, fault["loc"])
    if kind == "missing":
        return "this key is needed"
    if isinstance(given, str | list | dict) and not given:
        return "needs a value"
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    wanted = _WANTED.get(kind, fault["msg"].replace("Input should", "must"))
    if "://" in str(given):  # a URL may hold a secret
        return wanted
    return f"{wanted}, not {str(given)[:60]!r}"


def _subsections(kind: type[Section]) -> dict[str, type[Section]]:
    """Those of a section's keys that hold further sections, each with the class of those."""
    subsections = {}
    for name, field in kind.model_fields.items():
        for section in _sections_in(field.annotation):
            subsections[name] = section
    return subsections


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    """The sections that a type mentions, however deep within lists, maps and unions."""
    arguments = get_args(annotation)
    if not arguments and isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in arguments:
        yield from _sections_in(argument)


def _where_it_belongs(root: type[Section], location: Keys) -> str:
    """A hint to append for an unknown key: the section that has such a key, a close name, or the keys allowed."""
    key = str(location[-1])
    top_keys = list(root.model_fields)
    if root.called:  # a whole file may also have parameters
        top_keys.insert(0, "params")
    here = root
    for name in location[:-1]:  # some are not keys, but a model's name or a place in a list
        here = _subsections(here).get(str(name), here)
    homes = [f"under `{name}`" for name, section in _subsections(root).items() if key in section.model_fields]
    if key in top_keys:
        homes.append("at the top level")
    if homes:
        return f" (it belongs {' or '.join(homes)}; check the indentation)"
    known = top_keys if here is root else list(here.model_fields)
    return suggestion(key, known) or f" (the keys here are {', '.join(known)})"


def _drop(data: Any, location: Keys) -> None:
    """Remove the value at this location, if there is one."""
    with suppress(LookupError, TypeError):
        for key in location[:-1]:
            data = data[key]
        del data[location[-1]]
