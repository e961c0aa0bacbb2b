"""What job files and training files share: the base of every section, and the types of their keys."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    WrapValidator,
)

from hedgerow.tables.declared_types import declared_type
from hedgerow.tables.urls import Location, Url

Item = TypeVar("Item")

_SCHEDULER_ADDRESS = re.compile(r"(\w+://)?(\[[\w:]+\]|[\w.-]+):\d{1,5}/?")


class Section(BaseModel):
    """A map of keys in a file, or the whole file. It refuses unknown keys, and cannot be changed once checked."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    called: ClassVar[str] = ""  # what errors call it, if it is a whole file


def or_just_path(value: Any) -> Any:
    """Let a section be written as just its path."""
    return value if isinstance(value, dict) else {"path": value}


def or_empty(value: Any) -> Any:
    """Let a section be written with nothing under it."""
    return value or {}


def one_message(message: str) -> WrapValidator:
    """Give a key that takes several forms this one error message, in place of one for each form."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def _as_location(value: Any, info: ValidationInfo) -> Location:
    """A URL, or an absolute path. A relative one starts from the context's `folder`, or else the working folder."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise ValueError("must be a path")
    text = text.removeprefix("file://")
    if "://" in text:
        return Url.parse(text)
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    try:
        return folder / Path(text.replace("\\", "/")).expanduser()  # job files are also written on Windows
    except RuntimeError:
        raise ValueError(f"there is no home folder for {text}") from None


def _as_list(value: Any) -> Any:
    if not value:
        return []
    return [value] if isinstance(value, str | os.PathLike | dict) else value


def _check_type_name(name: str) -> str:
    declared_type(name)
    return name


def _check_cluster(name: str) -> str:
    if name not in ("threads", "processes") and not _SCHEDULER_ADDRESS.fullmatch(name):
        raise ValueError("must be threads, processes, or a scheduler's address such as tcp://host:8786")
    return name


Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
OneOrMore = Annotated[list[Item], BeforeValidator(_as_list)]
JobPath = Annotated[Location, PlainValidator(_as_location)]
Paths = Annotated[OneOrMore[JobPath], Field(min_length=1)]
Types = dict[Name, Annotated[str, AfterValidator(_check_type_name)]]


class Placement(Section):
    """The keys under `run` that say where the work is done."""

    cluster: Annotated[str, AfterValidator(_check_cluster)] | None = None
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
