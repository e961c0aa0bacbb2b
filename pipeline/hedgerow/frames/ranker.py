"""`Ranker`: a job's models, score, filter and lookups, on the frames of a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import pyarrow as pa
from dask.system import CPU_COUNT

from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import EngineName, LookupSpec, Ranking, Run
from hedgerow.config.loader import validated
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, Problems
from hedgerow.features import inputs
from hedgerow.frames.dask_frames import lazy_score, lazy_top_k
from hedgerow.frames.in_memory import FrameRanker, finished
from hedgerow.frames.model import Model, load_model
from hedgerow.frames.results import library_of, like, with_scores
from hedgerow.predict.descriptions import describe_member
from hedgerow.ranking.binding import Recipe
from hedgerow.ranking.gates import notebook_checks
from hedgerow.ranking.predictor import LoadedModel
from hedgerow.ranking.result import ALL, SCORE, Cascade, ResultSpec
from hedgerow.tables.columns import LookupTable, TableColumns
from hedgerow.tables.stored import open_lookup

Frame = TypeVar("Frame")


class Ranker(Shown):
    """Takes a job's options, and gives a job's answers.

    Each model is a `Model`, a path, a fitted booster or estimator, or a dict of `path` and a model's keys. Each lookup
    is a dict of `key` and either `path` or `table`, a frame in memory.
    """

    def __init__(
        self,
        models: Mapping[str, Any],
        score: str | None = None,
        filter: str | None = None,
        lookups: Sequence[Mapping[str, Any]] = (),
        engine: EngineName = "auto",
        checks: Mapping[str, Any] | None = None,
        alveo: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(models, Mapping) or not models or not all(isinstance(name, str) for name in models):
            raise ConfigError('give the models by name, such as {"click": "click.txt"}')
        problems, members, tables = Problems(), [], []
        for name, source in models.items():
            with problems.gather():
                members.append(_member(name, source))
        for number, lookup in enumerate([lookups] if isinstance(lookups, Mapping) else lookups):
            with problems.gather():
                tables.append(_lookup(number, lookup, problems))
        with problems.gather():
            limits = notebook_checks(checks, "a Ranker", ["max_unseen_share", "max_absent_share"])
        choice = engine_choice(validated(Run, "run", {"engine": engine, "alveo": alveo}))
        self._recipe, self._names = Recipe(members, score, filter, tables, choice), tuple(models)
        self._recipe.check(self._names, problems)
        problems.raise_any()
        self._frames = FrameRanker(self._recipe, limits)

    def facts(self) -> Facts:
        recipe = self._recipe
        return [
            *(("lookup", f"{own.name}, by {own.key}") for own in recipe.lookups),
            *([("filter", recipe.filter)] if recipe.filter else []),
            *(("model", f"{member.name}: {describe_member(member)}") for member in recipe.members),
            ("score", recipe.score or self._names[0]),
        ]

    def score(self, frame: Frame) -> Frame:
        """The frame, less any rows that the filter drops, with a column for each model and `score`."""
        layout, added = ResultSpec(None, None, self._names), [*self._names, SCORE]
        names = getattr(frame, "column_names" if library_of(frame) == "pyarrow" else "columns", ())
        if taken := [name for name in added if name in list(names)]:
            raise ConfigError(f"the frame already has a column '{taken[0]}'; drop it, or give the model another name")
        if library_of(frame) == "dask":
            return lazy_score(self._frames, frame, layout)
        scores, passed = self._frames.score(frame, layout, CPU_COUNT)
        return with_scores(frame, scores.select(added), passed)

    def top_k(
        self,
        frame: Frame,
        k: int | Literal["all"],
        group: str,
        item: str,
        cascade: Mapping[str, int] | None = None,
        keep: Sequence[str] = (),
    ) -> Frame:
        """Each group's best `k` rows, with the columns of a job's output. A key may be a pandas or Dask index."""
        given = validated(Ranking, "", {"k": k, "group": group, "item": item, "cascade": cascade, "keep": keep})
        early = Cascade(given.cascade.trees, given.cascade.keep) if given.cascade else None
        layout = ResultSpec(group, item, self._names, tuple(given.keep), ALL if given.k == "all" else given.k, early)
        if library_of(frame) == "dask":
            return lazy_top_k(self._frames, frame, layout)
        best, scoring = self._frames.best(frame, layout, CPU_COUNT)
        return like(frame, finished(best, layout), scoring.types)


def _member(name: str, source: Any) -> LoadedModel:
    if isinstance(source, Mapping):
        if "path" not in source:
            raise ConfigError(f"model {name}: its keys need a `path`")
        source = load_model(source["path"], **{key: value for key, value in source.items() if key != "path"})
    return replace((source if isinstance(source, Model) else load_model(source)).member, name=name)


def _lookup(number: int, given: Mapping[str, Any], problems: Problems) -> LookupTable:
    if not isinstance(given, Mapping) or "table" not in given:
        return open_lookup(validated(LookupSpec, "lookups", given), {}, problems)[0]
    table = inputs.as_table(given["table"], None) if library_of(given["table"]) != "dask" else None
    if table is None or given.keys() != {"table", "key"}:
        raise ConfigError("a lookup takes `key` and either `path` or `table`, a pandas, Arrow or Polars frame")
    name, table = f"table {number + 1}", pa.table(table)
    return LookupTable(name, given["key"], TableColumns([(table.schema, [name])]), table)
