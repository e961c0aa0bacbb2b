"""`Ranker`: a job's models, score, filter and lookups, on the frames of a notebook."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

from dask.system import CPU_COUNT

from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import EngineName, RankerArguments, Run, Shape, TopKArguments
from hedgerow.config.loader import validated
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, Problems
from hedgerow.frames.dask_frames import lazy_columns, lazy_score, lazy_top_k
from hedgerow.frames.given_tables import GivenTables
from hedgerow.frames.in_memory import Extent, FrameRunner, checks_from
from hedgerow.frames.lazy_polars import query_top_k, query_with_columns
from hedgerow.frames.model import Model, load_model
from hedgerow.frames.polars_queries import is_lazy_polars
from hedgerow.frames.ranking import added_to, top_k_of
from hedgerow.frames.results import library_of, with_columns
from hedgerow.predict.descriptions import one_line_description
from hedgerow.predict.models import LoadedModel
from hedgerow.ranking.binding import PipelineSpec
from hedgerow.ranking.result import ALL, SCORE, Cascade, ResultSpec

Frame = TypeVar("Frame")


class Ranker(Shown):
    """Takes a job's options, and gives a job's answers, on a pandas, Arrow, Polars or Dask frame.

    Each method returns the kind of frame that it is given. The result for a Dask frame or a LazyFrame is lazy.

    Args:
        models: Each model by name: a `Model`, a path, a fitted booster or estimator, or a dict of `path` and the
            keys that `load_model` takes. With none, the ranker still gives `features`.
        score: An expression over the models' names and the columns. With one model, it may be left out.
        filter: An expression over the columns. Only rows where it is true are scored.
        lookups: Tables to join to the frame. Each is a dict of `key`, any `prefix`, and either `path` or `table`, a
            frame in memory.
        engine: As `run.engine` in a job. It never changes a score.
        checks: May set `max_unseen_share` and `max_absent_share`, as in a job.
        alveo: As `run.alveo` in a job.
        catalogue: Items to pair with every row of the frame, or with those that match its `key`. It is given as a
            lookup is.
        derive: New columns, each by an expression over the others.
        exclude: Tables of keys whose rows to drop. Each is a dict of `key`, and either `path` or `table`.

    Raises:
        ConfigError: With every problem in the arguments that can be found without a frame.

    Example:
        ranker = hedgerow.Ranker({"click": "click.txt"}, score="click * price", filter="in_stock")
        best = ranker.top_k(candidates, k=10, group="user_id", item="item_id")
    """

    def __init__(
        self,
        models: Mapping[str, Any] | None = None,
        score: str | None = None,
        filter: str | None = None,
        lookups: Sequence[Mapping[str, Any]] = (),
        engine: EngineName = "auto",
        checks: Mapping[str, Any] | None = None,
        alveo: Mapping[str, Any] | None = None,
        *,
        catalogue: Mapping[str, Any] | None = None,
        derive: Mapping[str, str] | None = None,
        exclude: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        models = {} if models is None else models
        if not isinstance(models, Mapping) or not all(isinstance(name, str) for name in models):
            raise ConfigError('give the models by name, such as {"click": "click.txt"}')
        problems = Problems()
        loaded = []
        for name, source in models.items():
            with problems.gather():
                loaded.append(_load(name, source))
        tables = GivenTables(problems)
        spec = PipelineSpec(
            models=loaded,
            engine=engine_choice(validated(Run, "run", {"engine": engine, "alveo": alveo})),
            checks=checks_from(checks, "a Ranker", ["max_unseen_share", "max_absent_share"]),
            lookups=tables.lookups(lookups),
            catalogue=tables.catalogue(catalogue),
            derive=validated(RankerArguments, "", {"derive": derive}).derive,
            exclude=tables.exclusions(exclude),
            filter=filter,
            score=score,
        )
        self._model_names = tuple(models)
        spec.check_scoring(self._model_names, problems)
        problems.raise_any()
        self._runner = FrameRunner(spec, Extent.WHOLE)
        only_columns = replace(spec, models=(), exclude=(), filter=None, score=None)
        checks_on_lookups = spec.checks.model_copy(update={"max_unseen_share": None})
        self._column_runner = FrameRunner(replace(only_columns, checks=checks_on_lookups), Extent.WHOLE)

    def facts(self) -> Facts:
        """The labelled lines that describe it: its tables, expressions and models."""
        spec = self._runner.spec
        tables = [("catalogue", spec.catalogue)] if spec.catalogue else []
        tables += [("lookup", table) for table in spec.lookups]
        facts = [(role, str(table)) for role, table in tables]
        facts += [("derive", f"{name}: {text}") for name, text in spec.derive.items()]
        facts += [("exclude", str(table)) for table in spec.exclude]
        if spec.filter:
            facts.append(("filter", spec.filter))
        facts += [("model", f"{model.name}: {one_line_description(model)}") for model in spec.models]
        return [*facts, ("score", spec.score or next(iter(self._model_names), "none"))]

    def features(self, frame: Frame) -> Frame:
        """Add the joined and derived columns, just as scoring would see them, to train a model on.

        `exclude` and `filter` do not apply, since what a user has seen is just what training needs.

        Returns:
            Every row of the frame, or with a catalogue every pair, with each column of the tables and of `derive`.
            A name that two tables share is left out, as no model could use it.

        Raises:
            DataError: A key or an operand is missing or of the wrong type, or no key is found in a lookup.
        """
        result = ResultSpec(None, None, (), keeps_added=True)
        if library_of(frame) == "dask":
            return lazy_columns(self._column_runner.for_partitions(result), frame, result)
        if is_lazy_polars(frame):
            return query_with_columns(frame, self._column_runner, result, CPU_COUNT)
        added, index = added_to(frame, self._column_runner, result, CPU_COUNT)
        return with_columns(frame, index, added)

    def score(self, frame: Frame) -> Frame:
        """Score every row that is not excluded, and that passes the filter.

        Returns:
            Those rows of the frame, in order, with a column for each model and one named `score`. With a
            catalogue they are pairs, which also have the columns that `features` gives.

        Raises:
            DataError: A column is missing or of the wrong type, a score is NaN or +inf, or a check fails.
            ConfigError: The frame already has one of the new columns, or an expression does not fit its columns.
        """
        self._check_has_score()
        result = ResultSpec(None, None, self._model_names, keeps_added=self._runner.spec.catalogue is not None)
        added = [*self._model_names, SCORE]
        present = _column_names(frame)
        if taken := [name for name in added if name in present]:
            raise ConfigError(f"the frame already has a column '{taken[0]}'; drop it, or give the model another name")
        if library_of(frame) == "dask":
            return lazy_score(self._runner.for_partitions(result), frame, result)
        if is_lazy_polars(frame):
            return query_with_columns(frame, self._runner, result, CPU_COUNT)
        columns, index = added_to(frame, self._runner, result, CPU_COUNT)
        return with_columns(frame, index, columns)

    def top_k(
        self,
        frame: Frame,
        k: int | Literal["all"],
        group: str | None = None,
        item: str | None = None,
        cascade: Mapping[str, int] | None = None,
        keep: Sequence[str] = (),
        *,
        min_score: float | None = None,
        max_per: Mapping[str, int] | None = None,
        fallback: Mapping[str, Any] | None = None,
        shape: Shape = "rows",
        reasons: int | None = None,
    ) -> Frame:
        """Rank each user's candidates, and keep the best.

        Args:
            frame: The candidates, in any order. A named level of a pandas index counts as a column.
            k: How many rows to keep for each user, or "all".
            group: The column that identifies the user. Without one, all rows are ranked as one list.
            item: The column that identifies the candidate, which must be given. Ties go to the smallest.
            cascade: `trees` and `keep`, for an approximate, quicker ranking.
            keep: Columns of the frame or the lookups to copy to the result.
            min_score: Rows with a lower score are dropped.
            max_per: For each of some columns, how many rows of a list may have one value.
            fallback: `items` to fill short lists from, and any `users` who must all get a list. Each is a path, or
                a frame in memory.
            shape: "lists" gives a row for each user, with no `rank`, and every other column a list in rank order.
            reasons: How many of its largest contributions to put beside each row, in a column `reasons`.

        Returns:
            The columns of a job's output: the group, the item, `rank`, `score`, each model's, and the kept ones.

        Raises:
            DataError: A column is missing or of the wrong type, a key is null, a score is NaN or +inf, or a check
                fails.
            ConfigError: An argument is wrong, or an expression does not fit the frame's columns.
        """
        self._check_has_score()
        arguments: dict[str, object] = {"k": k, "group": group, "item": item, "cascade": cascade, "keep": keep}
        arguments |= {"min_score": min_score, "max_per": max_per, "shape": shape, "reasons": reasons}
        given = validated(TopKArguments, "", arguments)
        result = ResultSpec(
            group=group,
            item=item,
            models=self._model_names,
            keep=tuple(given.keep),
            k=ALL if given.k == "all" else given.k,
            cascade=Cascade(given.cascade.trees, given.cascade.keep) if given.cascade else None,
            min_score=given.min_score,
            max_per=tuple(given.max_per.items()),
            as_lists=given.shape == "lists",
            reasons=given.reasons,
        )
        problems = Problems()
        spare = None if fallback is None else GivenTables(problems).fallback(fallback)
        problems.raise_any()
        if library_of(frame) == "dask":
            return lazy_top_k(self._runner.for_partitions(result), frame, result, spare)
        if is_lazy_polars(frame):
            return query_top_k(frame, self._runner, result, spare, CPU_COUNT)
        return top_k_of(frame, self._runner, result, spare, CPU_COUNT)

    def _check_has_score(self) -> None:
        if not self._model_names and not self._runner.spec.score:
            raise ConfigError("this Ranker has no models and no `score`, so it gives only `features`")


def _column_names(frame: Any) -> Collection[object]:
    if is_lazy_polars(frame):
        return frame.collect_schema().names()
    return getattr(frame, "column_names" if library_of(frame) == "pyarrow" else "columns", ())


def _load(name: str, source: Any) -> LoadedModel:
    if isinstance(source, Mapping):
        keys = dict(source)
        if "path" not in keys:
            raise ConfigError(f"model {name}: its keys need a `path`")
        source = load_model(keys.pop("path"), **keys)
    model = source if isinstance(source, Model) else load_model(source)
    return replace(model.loaded, name=name)
