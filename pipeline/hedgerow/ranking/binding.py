"""Checks models and expressions against some data's columns, and makes the `Pipeline` that applies them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from hedgerow.config.job_file import Checks
from hedgerow.engines.evaluator import EngineChoice
from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.expressions.expression import Expression
from hedgerow.features.columns import type_fault
from hedgerow.features.names import bind, by_position, for_sparse_matrix
from hedgerow.joins.catalogue import Catalogue
from hedgerow.joins.columns import JoinedColumns
from hedgerow.joins.loaded import lookups_for
from hedgerow.joins.lookups import Lookup
from hedgerow.joins.tables import JoinedTable
from hedgerow.predict.contributions import Explainer
from hedgerow.predict.models import LoadedModel, about_model
from hedgerow.ranking.derivations import bind_derived, in_order_of_use
from hedgerow.ranking.fixed_caps import with_caps_judged
from hedgerow.ranking.gates import check_names
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ALL, ResultSpec
from hedgerow.tables.columns import TableColumns, no_fault, order_fault

MOST_NARROW_COLUMNS = 16  # batches of no more leave a worker more room for lookups


@dataclass(frozen=True)
class PipelineSpec:
    """What a job, a `Ranker` or a call of `predict` asks for, before it has met any data."""

    models: Sequence[LoadedModel]
    engine: EngineChoice
    checks: Checks
    catalogue: JoinedTable | None = None
    lookups: Sequence[JoinedTable] = ()
    derive: Mapping[str, str] = field(default_factory=dict)
    exclude: Sequence[JoinedTable] = ()
    filter: str | None = None
    score: str | None = None
    input_row_count: int = 0  # 0 where it is not known beforehand

    @property
    def joined_tables(self) -> list[JoinedTable]:
        """Those that supply columns, in the order in which they are joined."""
        return [self.catalogue, *self.lookups] if self.catalogue else list(self.lookups)

    def check_scoring(self, model_names: Sequence[str], problems: Problems) -> None:
        """What can be known about the score without data. `model_names` also has any that failed to load."""
        for model in self.models:
            if model.forest.outputs > 1 and model.output is None:
                outputs = f"it has {model.forest.outputs} outputs; pick one with `output`, from 0"
                problems.add(ConfigError(f"model {model.name}: {outputs}"))
        if self.score is None and len(model_names) > 1:
            example = " + ".join(model_names)
            problems.add(ConfigError(f"with several models, say how to rank, such as `score: {example}`"))
        for key, text in ("score", self.score), ("filter", self.filter):
            with problems.gather():
                Expression(key, text or "0")
        with problems.gather():
            in_order_of_use(self.derive)

    def bind(self, result: ResultSpec | None, candidates: TableColumns, problems: Problems) -> Pipeline:
        """The pipeline for candidates with these columns. Without a `result`, it only predicts.

        It raises one error with everything that is wrong, the given problems included.
        """
        model_names = result.models if result else ()
        if result:
            self.check_scoring(model_names, problems)
            _check_result(result, problems)
        if result and result.reasons:
            _check_can_explain(self.models, problems)
        columns = JoinedColumns(candidates, self.joined_tables)
        if not columns.are_known or not all(table.columns.places for table in self.exclude):
            problems.raise_any()
        derived = bind_derived(self.derive, model_names, columns, problems)
        models = _bind_models(self.models, columns, problems)
        score = bind_expression("score", self.score, model_names, columns, problems)
        row_filter = bind_expression("filter", self.filter, model_names, columns, problems)
        if result and result.keeps_added:
            result = replace(result, keep=tuple(columns.unambiguous()))
        types = _bind_copied_columns(result, columns, problems) if result else {}
        catalogue, lookups, exclusions = self.bind_tables(columns, problems)
        pipeline = Pipeline(
            models=models,
            engine=self.engine,
            result=result,
            needed_columns=columns.required_of_candidates(),
            types=types,
            catalogue=catalogue,
            lookups=lookups,
            derived=derived,
            exclusions=exclusions,
            filter=row_filter,
            score=score,
            counts_nulls=self.checks.max_null_share is not None,
            input_row_count=self.input_row_count,
        )
        return with_caps_judged(self._checked(pipeline))

    def bind_tables(
        self, columns: JoinedColumns, problems: Problems
    ) -> tuple[Catalogue | None, list[Lookup], list[Lookup]]:
        """The catalogue, lookups and exclusions, each with just its required columns. It raises on any problem."""
        roles = [(table, "the catalogue" if table is self.catalogue else "the lookup") for table in self.joined_tables]
        roles += [(table, "the exclusion") for table in self.exclude]
        keys = [columns.key_of(table, role, problems) for table, role in roles]
        shapes = []
        for (table, role), key in zip(roles, keys, strict=True):
            with problems.gather():
                shape = columns.shape_of(table, key, is_unique=role == "the lookup")
                shapes.append((shape, table.source_for(shape)))
        problems.raise_any()
        catalogue = Catalogue(*shapes.pop(0)) if self.catalogue else None
        has_large_batches = bool(catalogue) or len(columns.required_of_candidates()) > MOST_NARROW_COLUMNS
        indexed = lookups_for(shapes, has_large_batches)
        return catalogue, indexed[: len(self.lookups)], indexed[len(self.lookups) :]

    def bind_by_position(self, is_float32: bool) -> Pipeline:
        """The pipeline that predicts for a bare array."""
        models = [replace(model, forest=by_position(model.forest, is_float32)) for model in self.models]
        return self._checked(Pipeline(models, self.engine))

    def bind_sparse(self, vectors: pa.Field) -> Pipeline:
        """The pipeline that predicts for a sparse matrix, once it is this column of vectors."""
        models = [
            replace(model, forest=for_sparse_matrix(model.forest, vectors.name, vectors.type)) for model in self.models
        ]
        return self._checked(Pipeline(models, self.engine))

    def _checked(self, pipeline: Pipeline) -> Pipeline:
        problems = Problems()
        engine = self.engine.engine
        for model in self.models:
            if reason := self.engine.refusal(model.forest.trees):
                problems.add(ConfigError(f"model {model.name}: the engine '{engine}' cannot take it, since {reason}"))
        check_names(self.checks, pipeline, problems)
        problems.raise_any()
        return pipeline


def _check_result(result: ResultSpec, problems: Problems) -> None:
    if result.k and result.item is None:
        problems.add(ConfigError("top_k needs input.item: the column that identifies the candidate"))
    for key, is_given in ("max_per", bool(result.max_per)), ("output.shape: lists", result.as_lists):
        if is_given and not result.k:
            problems.add(ConfigError(f"{key} needs top_k, which may be `all`"))
    if result.reasons and not result.models:
        problems.add(ConfigError("reasons are the contributions to a model's score, so they need a model"))
    if result.cascade and result.max_per:
        reason = "a cascade cuts rows without regard to the caps, so lists would come up short"
        problems.add(ConfigError(f"max_per cannot be used with cascade: {reason}; leave the cascade out"))
    if result.cascade and (result.k or ALL) > result.cascade.keep:
        keep = result.cascade.keep
        problems.add(ConfigError(f"cascade needs top_k to be a number no greater than its `keep`, {keep}"))
    for name, count in (Counter([*result.output_columns, *result.carried]) | Counter(result.scored_columns)).items():
        if count > 1:
            remedy = "the keys, rank, score, models, and kept or capped columns each need their own name"
            problems.add(ConfigError(f"the output would have {count} columns named '{name}'; {remedy}"))


def _check_can_explain(models: Sequence[LoadedModel], problems: Problems) -> None:
    """It comes before the models are bound, so that a refusal is told along with any fault in the columns."""
    for model in models:
        try:
            Explainer(model)
        except ConfigError as error:
            problems.add(ConfigError(f"reasons: {error}"))


def _bind_models(models: Sequence[LoadedModel], columns: JoinedColumns, problems: Problems) -> list[LoadedModel]:
    """The models with their columns named as in the data."""
    bound = []
    for model in models:
        with problems.gather():
            with about_model(model.name):
                forest = bind(model.forest, columns.types)
            bound.append(replace(model, forest=forest))
            for position in forest.used_columns:
                column = forest.columns[position]
                purpose = f"for model {model.name}"
                columns.require(column.name, purpose, partial(type_fault, column), problems, column.fill is not None)
                if column.hashed and column.name in columns.declared:
                    _check_not_a_time(column.name, columns.types.get(column.name, pa.null()))
    return bound


def _check_not_a_time(name: str, kind: pa.DataType) -> None:
    if pa.types.is_temporal(kind):
        raise ConfigError(f"CatBoost knows the category '{name}' by its text, so declare it as string, not as a time")


def bind_expression(
    key: str, text: str | None, model_names: Sequence[str], columns: JoinedColumns, problems: Problems
) -> Expression | None:
    """An expression such as `score` or `filter`, with each name in it known to be just one model or column."""
    if text is None:
        return None
    with problems.gather():
        expression = Expression(key, text, columns.declared)
        types = {}
        for name in expression.names:
            if name in model_names and name in columns.types:
                problems.add(ConfigError(f"{key}: '{name}' is both a model and a column; give the model another name"))
            elif name in columns.types:
                columns.require(name, f"for {key}", no_fault, problems)
                types[name] = columns.common_type(name)
            elif name not in model_names:
                hint = suggestion(name, [*model_names, *columns.types])
                known_kinds = "neither a model nor a column" if model_names else "not a column"
                problems.add(ConfigError(f"{key}: '{name}' is {known_kinds}{hint}"))
            elif key == "filter":
                problems.add(ConfigError(f"filter: it runs before scoring, so it cannot use the model '{name}'"))
            else:
                types[name] = pa.float64()
        if len(types) == len(expression.names):  # a trial on no rows finds any misuse of a type
            expression.evaluate({name: pa.nulls(0, kind) for name, kind in types.items()}, 0)
        return expression
    return None


def _bind_copied_columns(result: ResultSpec, columns: JoinedColumns, problems: Problems) -> dict[str, pa.DataType]:
    """The type that each key and kept column has in the result."""
    types = {}
    for name in result.copied:
        is_key = name in result.keys
        purpose = "a key" if is_key else "to keep" if name in result.keep else "for max_per"
        columns.require(name, purpose, order_fault if result.k else no_fault, problems)
        with problems.gather():
            types[name] = columns.common_type(name, is_key=is_key)
    return types
