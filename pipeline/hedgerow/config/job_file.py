"""The keys of a job file. docs/job-file.md describes each one."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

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
    model_validator,
)

from hedgerow.engines.bitslice.masks import TILE_ROWS
from hedgerow.forests.forest import CategoryValue
from hedgerow.tables.declared_types import declared_type
from hedgerow.tables.urls import Location, Url

T = TypeVar("T")


def _path(text: Any, info: ValidationInfo) -> Location:
    text = os.fspath(text) if isinstance(text, os.PathLike) else text
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise ValueError("must be a path")
    if "://" in (text := text.removeprefix("file://")):
        return Url.parse(text)
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    try:
        return folder / Path(text.replace("\\", "/")).expanduser()  # job files are also written on Windows
    except RuntimeError:
        raise ValueError(f"there is no home folder for {text}") from None


def _tile_rows(rows: int) -> int:
    if rows not in TILE_ROWS:
        raise ValueError(f"must be one of {', '.join(map(str, TILE_ROWS))}")
    return rows


def _cluster(name: str) -> str:
    if name not in ("threads", "processes") and not re.fullmatch(r"(\w+://)?(\[[\w:]+\]|[\w.-]+):\d{1,5}/?", name):
        raise ValueError("must be threads, processes, or a scheduler's address such as tcp://host:8786")
    return name


def _local(path: Location) -> Location:
    if isinstance(path, Url):
        raise ValueError("must be a file, not a URL")
    return path


def _device(name: object) -> int | str:
    if re.fullmatch(r"[0-9]{1,3}", text := str(name)):
        return int(text)
    if not re.fullmatch(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", text := text.lower()):
        raise ValueError("must be a card's number, from 0, or its PCI address, such as 0000:3b:00.1")
    return text if text.count(":") == 2 else f"0000:{text}"


def or_just_path(value: Any) -> Any:
    return value if isinstance(value, dict) else {"path": value}


def _or_else(message: str) -> WrapValidator:
    """One message for a key that takes several forms, in place of one for each."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def _declared_type(name: str) -> str:
    declared_type(name)
    return name


JobPath = Annotated[Location, PlainValidator(_path)]
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
OneOrMore = Annotated[
    list[T],
    BeforeValidator(lambda value: [value] if isinstance(value, str | os.PathLike | dict) and value else value or []),
]
Paths = Annotated[OneOrMore[JobPath], Field(min_length=1)]
Types = dict[Name, Annotated[str, AfterValidator(_declared_type)]]
CountOrAll = Annotated[Count | Literal["all"], _or_else("must be a whole number from 1, or all")]
ListOrCodes = Annotated[
    list[CategoryValue] | Literal["codes"], _or_else("must be a list of strings or numbers, or the word codes")
]
Share = Annotated[float, Field(ge=0, le=1)]
Limits = Annotated[Share | dict[Name, Share], _or_else("must be a share from 0 to 1, or map columns to such shares")]
EngineName = Literal["auto", "bitslice", "walk", "compiled", "flat", "alveo"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    called: ClassVar[str] = ""  # in errors, if it is a whole file


class Input(Section):
    path: Paths
    group: Name | None = None
    item: Name | None = None
    types: Types = {}
    skip_damaged: bool = False


class LookupSpec(Section):
    path: Paths
    key: Name


class CascadeSpec(Section):
    trees: Count
    keep: Count


class ModelOptions(Section):
    raw: bool = False
    output: Annotated[int, Field(ge=0)] | None = None
    features: list[Name] | None = None
    rename: dict[Name, Name] = {}
    categories: dict[Name, ListOrCodes] = {}
    fill: Annotated[
        dict[Name, CategoryValue] | CategoryValue, _or_else("must be a value, or map columns to values")
    ] = {}
    missing: float | None = None
    rounds: CountOrAll | None = None
    trust_pickle: bool = False


class ModelFile(ModelOptions):
    path: JobPath


class Output(Section):
    path: JobPath
    keep: OneOrMore[Name] = []
    staging: JobPath | None = None
    versioned: bool = False


class Checks(Section):
    min_users: Annotated[int, Field(ge=0)] | None = None
    max_null_share: Limits | None = None
    max_unseen_share: Limits | None = None
    max_absent_share: Limits | None = None
    max_repeated_pairs: Annotated[int, Field(ge=0)] | None = None


class Card(Section):
    xclbin: Annotated[JobPath, AfterValidator(_local)]
    device: Annotated[int | str, PlainValidator(_device)] = 0
    batch_rows: Annotated[int, Field(ge=1, le=1 << 18)] | None = None
    timeout: Annotated[float, Field(gt=0, le=86400)] = 30


class Placement(Section):
    cluster: Annotated[str, AfterValidator(_cluster)] | None = None
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None


class Run(Placement):
    engine: EngineName = "auto"
    tile_rows: Annotated[int, AfterValidator(_tile_rows)] | None = None
    range_trees: Count | None = None
    alveo: Card | None = None

    @model_validator(mode="after")
    def _names_its_xclbin(self) -> "Run":
        if self.engine == "alveo" and not self.alveo:
            raise ValueError("the engine 'alveo' needs the kernel's file, as `alveo: {xclbin: FILE}`")
        return self


class JobSpec(Section):
    called = "a job"

    input: Annotated[Input, BeforeValidator(or_just_path)]
    models: Annotated[dict[Name, Annotated[ModelFile, BeforeValidator(or_just_path)]], Field(min_length=1)]
    lookups: OneOrMore[LookupSpec] = []
    filter: Name | None = None
    score: Name | None = None
    top_k: CountOrAll | None = None
    cascade: CascadeSpec | None = None
    output: Annotated[Output, BeforeValidator(or_just_path)]
    checks: Annotated[Checks, BeforeValidator(lambda value: value or {})] = Field(default_factory=Checks)
    run: Annotated[Run, BeforeValidator(lambda value: value or {})] = Field(default_factory=Run)


class Ranking(Section):
    """The arguments of `Ranker.top_k`."""

    k: CountOrAll
    group: Name
    item: Name
    cascade: CascadeSpec | None
    keep: OneOrMore[Name]
