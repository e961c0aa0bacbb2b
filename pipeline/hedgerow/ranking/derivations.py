"""Checks a job's `derive` against the columns that its tables have."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import pyarrow as pa

from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.expressions.expression import Expression
from hedgerow.joins.columns import JoinedColumns
from hedgerow.tables.columns import no_fault


def in_order_of_use(texts: Mapping[str, str]) -> dict[str, list[str]]:
    """The names that each derived column uses, with every column after those that it uses.

    It raises `ConfigError` for a cycle, or for an expression that cannot be read.
    """
    problems = Problems()
    uses = {}
    for name, text in texts.items():
        with problems.gather():
            uses[name] = Expression(f"derive.{name}", text).names
    problems.raise_any()
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        remedy = "; a derived column needs a name of its own" if len(cycle) == 2 else ""
        raise ConfigError(f"derive: there is a cycle, since {' uses '.join(map(repr, cycle))}{remedy}") from None
    # The user's own order stands wherever it will do.
    is_in_order = all(used not in list(uses)[at:] for at, names in enumerate(uses.values()) for used in names)
    return uses if is_in_order else {name: uses[name] for name in order if name in uses}


def bind_derived(
    texts: Mapping[str, str], model_names: Sequence[str], columns: JoinedColumns, problems: Problems
) -> dict[str, Expression]:
    """The expressions in the order in which to work them out. Each one's column is added to `columns`.

    One that has a fault is added with the null type, which any use accepts, so that it causes no further errors.
    """
    order: Mapping[str, object] = {}
    with problems.gather():
        order = in_order_of_use(texts)
    expressions = {}
    for name in order or texts:
        if name in columns.types or name in model_names:
            taken_by = "a model" if name in model_names else "a column"
            problems.add(ConfigError(f"derive.{name}: '{name}' is already {taken_by}; choose another name"))
            continue
        kind = pa.null()
        counts_time = False
        if order:
            with problems.gather():
                expression = expressions[name] = Expression(f"derive.{name}", texts[name], columns.declared)
                types = {used: _operand_type(name, used, model_names, columns, problems) for used in expression.names}
                kind = expression.values({used: pa.nulls(0, kind) for used, kind in types.items()}, 0).type
                times = {used for used in types if pa.types.is_temporal(types[used])}
                counts_time = bool(times) and times <= columns.declared
        columns.add_derived(name, kind, counts_time)
    return expressions


def _operand_type(
    derived: str, name: str, model_names: Sequence[str], columns: JoinedColumns, problems: Problems
) -> pa.DataType:
    if name in model_names and name not in columns.types:
        raise ConfigError(f"derive.{derived}: it is worked out before scoring, so it cannot use the model '{name}'")
    if name not in columns.types:
        raise ConfigError(f"derive.{derived}: '{name}' is not a column{suggestion(name, columns.types)}")
    columns.require(name, f"for derive.{derived}", no_fault, problems)
    return columns.common_type(name)
