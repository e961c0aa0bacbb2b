"""`Ranker`: a job's models, score, filter and lookups, on the frames of a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import pyarrow as pa
from dask.system import CPU_COUNT

from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import EngineName, LookupSpec, Run, TopKArguments
from hedgerow.config.loader import validated
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, Problems
from hedgerow.features import inputs
from hedgerow.frames.dask_frames import lazy_score, lazy_top_k
from hedgerow.frames.in_memory import Extent, FrameRunner, checks_from
from hedgerow.frames.model import Model, load_model
from hedgerow.frames.ranking import best_of, scores_of, with_ranks
from hedgerow.frames.results import library_of, like, with_scores
from hedgerow.joins.columns import LookupTable, open_lookup
from hedgerow.predict.descriptions import one_line_description
from hedgerow.predict.models import LoadedModel
from hedgerow.ranking.binding import PipelineSpec
from hedgerow.ranking.result import ALL, SCORE, Cascade, ResultSpec
from hedgerow.tables.columns import TableColumns

Frame = TypeVar("Frame")


class Ranker(Shown):
    """Takes a job's options, and gives a job's answers, on a pandas, Arrow, Polars or Dask frame.

    Each method returns the kind of frame that it is given. A Dask result is lazy.

    Args:
        models: Each model by name: a `Model`, a path, a fitted booster or estimator, or a dict of `path` and the
            keys that `load_model` takes.
        score: An expression over the models' names and the columns. With one model, it may be left out.
        filter: An expression over the columns. Only rows where it is true are scored.
        lookups: Tables to join to the frame. Each is a dict of `key`, and either `path` or `table`, a frame in memory.
        engine: As `run.engine` in a job. It never changes a score.
        checks: May set `max_unseen_share` and `max_absent_share`, as in a job.
        alveo: As `run.alveo` in a job.

    Raises:
        ConfigError: With every problem in the arguments that can be found without a frame.

    Example:
        ranker = hedgerow.Ranker({"click": "click.txt"}, score="click * price", filter="in_stock")
        best = ranker.top_k(candidates, k=10, group="user_id", item="item_id")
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
        problems = Problems()
        loaded = []
        for name, source in models.items():
            with problems.gather():
                loaded.append(_load(name, source))
        tables = []
        for number, lookup in enumerate([lookups] if isinstance(lookups, Mapping) else lookups):
            with problems.gather():
                tables.append(_lookup_table(number, lookup, problems))
        spec = PipelineSpec(
            models=loaded,
            engine=engine_choice(validated(Run, "run", {"engine": engine, "alveo": alveo})),
            checks=checks_from(checks, "a Ranker", ["max_unseen_share", "max_absent_share"]),
            lookups=tables,
            filter=filter,
            score=score,
        )
        self._model_names = tuple(models)
        spec.check_scoring(self._model_names, problems)
        problems.raise_any()
        self._runner = FrameRunner(spec, Extent.WHOLE)

    def facts(self) -> Facts:
        """The labelled lines that describe it: its lookups, filter, models and score."""
        spec = self._runner.spec
        facts = [("lookup", f"{lookup.name}, by {lookup.key}") for lookup in spec.lookups]
        if spec.filter:
            facts.append(("filter", spec.filter))
        facts += [("model", f"{model.name}: {one_line_description(model)}") for model in spec.models]
        return [*facts, ("score", spec.score or self._model_names[0])]

    def score(self, frame: Frame) -> Frame:
        """Score every row that passes the filter.

        Returns:
            Those rows of the frame, in order, with a column for each model and one named `score`.

        Raises:
            DataError: A column is missing or of the wrong type, a score is NaN or +inf, or a check fails.
            ConfigError: The frame already has one of the new columns, or an expression does not fit its columns.
        """
        result = ResultSpec(None, None, self._model_names)
        added = [*self._model_names, SCORE]
        present = list(getattr(frame, "column_names" if library_of(frame) == "pyarrow" else "columns", ()))
        if taken := [name for name in added if name in present]:
            raise ConfigError(f"the frame already has a column '{taken[0]}'; drop it, or give the model another name")
        if library_of(frame) == "dask":
            return lazy_score(self._runner.spec, frame, result)
        scores, passed = scores_of(frame, self._runner, result, CPU_COUNT)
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
        """Rank each user's candidates, and keep the best.

        Args:
            frame: The candidates, in any order. A named level of a pandas index counts as a column.
            k: How many rows to keep for each user, or "all".
            group: The column that identifies the user.
            item: The column that identifies the candidate. Ties go to the smallest.
            cascade: `trees` and `keep`, for an approximate, quicker ranking.
            keep: Columns of the frame or the lookups to copy to the result.

        Returns:
            The columns of a job's output: the group, the item, `rank`, `score`, each model's, and the kept ones.

        Raises:
            DataError: A column is missing or of the wrong type, a key is null, a score is NaN or +inf, or a check
                fails.
            ConfigError: An argument is wrong, or an expression does not fit the frame's columns.
        """
        given = validated(TopKArguments, "", {"k": k, "group": group, "item": item, "cascade": cascade, "keep": keep})
        result = ResultSpec(
            group=group,
            item=item,
            models=self._model_names,
            keep=tuple(given.keep),
            k=ALL if given.k == "all" else given.k,
            cascade=Cascade(given.cascade.trees, given.cascade.keep) if given.cascade else None,
        )
        if library_of(frame) == "dask":
            return lazy_top_k(self._runner.spec, frame, result)
        best, copied_types = best_of(frame, self._runner, result, CPU_COUNT)
        return like(frame, with_ranks(best, result), copied_types)


def _load(name: str, source: Any) -> LoadedModel:
    if isinstance(source, Mapping):
        keys = dict(source)
        if "path" not in keys:
            raise ConfigError(f"model {name}: its keys need a `path`")
        source = load_model(keys.pop("path"), **keys)
    model = source if isinstance(source, Model) else load_model(source)
    return replace(model.loaded, name=name)


def _lookup_table(number: int, given: Mapping[str, Any], problems: Problems) -> LookupTable:
    if not isinstance(given, Mapping) or "table" not in given:
        lookup, _ = open_lookup(validated(LookupSpec, "lookups", given), {}, problems)
        return lookup
    rows = None if library_of(given["table"]) == "dask" else inputs.as_table(given["table"], None)
    if rows is None or given.keys() != {"table", "key"}:
        raise ConfigError("a lookup takes `key` and either `path` or `table`, a pandas, Arrow or Polars frame")
    name = f"table {number + 1}"
    return LookupTable(name, given["key"], TableColumns([(rows.schema, [name])]), pa.table(rows))
