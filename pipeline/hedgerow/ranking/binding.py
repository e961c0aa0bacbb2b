"""Binds models and expressions to some data's columns. Jobs and notebooks both come through here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.expressions.expression import Expression
from hedgerow.features.columns import type_fault
from hedgerow.features.names import bind
from hedgerow.predict.models import about_model
from hedgerow.ranking.pipeline import Scoring
from hedgerow.ranking.predictor import LoadedModel, Predictor
from hedgerow.ranking.result import ALL, ResultSpec
from hedgerow.tables.columns import JoinedColumns, LookupTable, TableColumns, no_fault, order_fault


@dataclass(frozen=True)
class Recipe:
    """How to score, whatever the data."""

    members: Sequence[LoadedModel]
    score: str | None
    filter: str | None
    lookups: Sequence[LookupTable]
    choice: EngineChoice = field(default_factory=EngineChoice)

    def check(self, models: Sequence[str], problems: Problems) -> None:
        """What can be known without data. `models` also names any that failed to load."""
        for member in self.members:
            if member.forest.outputs > 1 and member.output is None:
                outputs = f"it has {member.forest.outputs} outputs; pick one with `output`, from 0"
                problems.add(ConfigError(f"model {member.name}: {outputs}"))
        if self.score is None and len(models) > 1:
            problems.add(ConfigError(f"with several models, say how to rank, such as `score: {' + '.join(models)}`"))
        for key, text in ("score", self.score), ("filter", self.filter):
            with problems.gather():
                Expression(key, text or "0")

    def bind(self, layout: ResultSpec, candidates: TableColumns, problems: Problems) -> Scoring:
        """Raises one error with everything that is wrong, the given problems included."""
        self.check(layout.models, problems)
        _check_layout(layout, problems)
        columns = JoinedColumns(candidates, self.lookups)
        if not columns.are_known:
            problems.raise_any()
        members = _bind_models(self.members, columns, problems)
        score = _bind_expression("score", self.score, layout.models, columns, problems)
        row_filter = _bind_expression("filter", self.filter, layout.models, columns, problems)
        types = {}
        for name in layout.copied:
            fault_of = order_fault if layout.k else no_fault
            columns.require(name, "a key" if name in layout.keys else "to keep", fault_of, problems)
            with problems.gather():
                types[name] = columns.common_type(name, is_key=name in layout.keys)
        lookups = columns.lookups(order_fault, problems)
        problems.raise_any()
        predictor = Predictor(members, self.choice, layout.cascade.trees if layout.cascade else None)
        return Scoring(predictor, score, row_filter, lookups, layout, types)


def _check_layout(layout: ResultSpec, problems: Problems) -> None:
    if layout.k and len(layout.keys) < 2:
        problems.add(ConfigError("top_k needs input.group and input.item: the columns of the user and the candidate"))
    if layout.cascade and (layout.k or ALL) > layout.cascade.keep:
        problems.add(
            ConfigError(f"cascade needs top_k to be a number no greater than its `keep`, {layout.cascade.keep}")
        )
    for name, count in (Counter(layout.output_columns) | Counter(layout.scored_columns)).items():
        if count > 1:
            remedy = "the keys, rank, score, models and kept columns each need their own name"
            problems.add(ConfigError(f"the output would have {count} columns named '{name}'; {remedy}"))


def _bind_models(members: Sequence[LoadedModel], columns: JoinedColumns, problems: Problems) -> list[LoadedModel]:
    bound = []
    for member in members:
        with problems.gather():
            with about_model(member.name):
                forest = bind(member.forest, columns.types)
            bound.append(replace(member, forest=forest))
            for column in (forest.columns[at] for at in forest.used_columns):
                user, filled = f"for model {member.name}", column.fill is not None
                columns.require(column.name, user, partial(type_fault, column), problems, filled)
                if column.hashed and column.name in columns.declared:
                    _check_not_a_time(column.name, columns.types.get(column.name, pa.null()))
    return bound


def _check_not_a_time(name: str, kind: pa.DataType) -> None:
    if pa.types.is_temporal(kind):
        raise ConfigError(f"CatBoost knows the category '{name}' by its text, so declare it as string, not as a time")


def _bind_expression(
    key: str, text: str | None, models: Sequence[str], columns: JoinedColumns, problems: Problems
) -> Expression | None:
    if text is None:
        return None
    with problems.gather():
        expression, types = Expression(key, text, columns.declared), {}
        for name in expression.names:
            if name in models and name in columns.types:
                problems.add(ConfigError(f"{key}: '{name}' is both a model and a column; give the model another name"))
            elif name in columns.types:
                columns.require(name, f"for {key}", no_fault, problems)
                types[name] = columns.common_type(name)
            elif name not in models:
                hint = suggestion(name, [*models, *columns.types])
                problems.add(ConfigError(f"{key}: '{name}' is neither a model nor a column{hint}"))
            elif key == "filter":
                problems.add(ConfigError(f"filter: it runs before scoring, so it cannot use the model '{name}'"))
            else:
                types[name] = pa.float64()
        if len(types) == len(expression.names):  # a trial on no rows finds any misuse of a type
            expression.evaluate({name: pa.nulls(0, kind) for name, kind in types.items()}, 0)
        return expression
    return None
