"""Checks the config, the models, every footer and the output before any row is scored, and makes the plan."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from hedgerow.arrays import plain_type
from hedgerow.engines.scorer import EngineChoice
from hedgerow.errors import ConfigError, DataError, Problems, suggestion
from hedgerow.features.columns import type_fault
from hedgerow.features.names import bind
from hedgerow.features.numbers import is_number
from hedgerow.job.columns import InputColumns
from hedgerow.job.members import about_model, load_member
from hedgerow.job.schema import JobSpec
from hedgerow.ranking.expression import Expression
from hedgerow.ranking.layout import RANK, SCORE, Layout
from hedgerow.ranking.predictor import Member, Predictor
from hedgerow.ranking.scoring import Scoring
from hedgerow.storage.destination import check_output
from hedgerow.storage.footers import read_footers
from hedgerow.storage.listing import InputFile, Source, list_files
from hedgerow.storage.partitions import Partition, cut


@dataclass(frozen=True)
class Plan:
    files: list[InputFile]
    skipped: list[Path]
    partitions: list[Partition]
    scoring: Scoring
    top_k: int | None
    output: Path
    schema: pa.Schema

    @property
    def rows(self) -> int:
        return sum(partition.rows for partition in self.partitions)

    def __str__(self) -> str:
        layout, score = self.scoring.layout, self.scoring.score
        lines = [("input", f"{self.rows:,} rows, {len(self.files):,} files, {len(self.partitions):,} partitions")]
        for name, member in zip(layout.models, self.scoring.predictor.members, strict=True):
            forest = member.forest
            gives = "raw score" if member.raw else f"{forest.link.function} link"
            size = f"{len(forest.trees):,} trees on {len(forest.used_columns):,} columns"
            lines.append(("model", f"{name}: {forest.library}, {size}, {gives}"))
        lines.append(("score", score.text if score else layout.models[0]))
        lines.append(
            ("keep", f"the top {self.top_k:,} for each {layout.group}" if self.top_k else "every row, unranked")
        )
        lines.append(("output", f"{self.output} ({', '.join(self.schema.names)})"))
        return "\n".join(f"{label:<7} {text}" for label, text in lines)


def preflight(spec: JobSpec, problems: Problems) -> Plan:
    """Raises one error with everything that is wrong, the given problems included."""
    layout = Layout(spec.input.group, spec.input.item, tuple(spec.models), tuple(spec.output.keep))
    _check_layout(layout, spec, problems)
    sources = [Source.of(path) for path in spec.input.path]
    files = list_files(sources, problems)
    footers = read_footers(files, layout.group, spec.input.types, spec.input.skip_damaged, problems)
    skipped = sorted({file.path for file in files} - {footer.file.path for footer in footers})
    if files and (spec.input.skip_damaged or not skipped) and not any(footer.row_groups for footer in footers):
        problems.add(DataError(f"the input {sources[0]} has no rows, so the result would be empty"))
    columns = InputColumns(footers, spec.input.types)
    for name in spec.input.types.keys() - columns.types.keys() if footers else ():
        problems.add(ConfigError(f"input.types names '{name}', which is not a column{suggestion(name, columns.types)}"))
    members = _bind_models(spec, columns, problems)
    score = _check_score(spec, columns, problems)
    types = _copied_types(layout, columns, bool(spec.top_k), problems) if footers else {}
    output = spec.output.path.resolve()
    with problems.gather():
        check_output(output, sources, files)
    problems.raise_any()

    choice = EngineChoice(spec.run.engine, spec.run.tile_rows, spec.run.range_trees)
    scoring = Scoring(Predictor(list(members.values()), choice), score, layout, types)
    results = {name: pa.from_numpy_dtype(member.forest.start.dtype) for name, member in members.items()}
    every_type = {RANK: pa.int64(), **types, SCORE: pa.float64(), **results}
    schema = pa.schema([(name, every_type[name]) for name in layout.columns(ranked=bool(spec.top_k))])
    return Plan(files, skipped, cut(footers), scoring, spec.top_k, output, schema)


def _check_layout(layout: Layout, spec: JobSpec, problems: Problems) -> None:
    if spec.top_k and len(layout.keys) < 2:
        problems.add(ConfigError("top_k needs input.group and input.item: the columns of the user and the candidate"))
    for name, count in Counter(layout.columns(ranked=bool(spec.top_k))).items():
        if count > 1:
            problems.add(
                ConfigError(
                    f"the output would have {count} columns named '{name}'; "
                    "the keys, rank, score, models and kept columns each need their own name"
                )
            )


def _bind_models(spec: JobSpec, columns: InputColumns, problems: Problems) -> dict[str, Member]:
    members = {}
    for name, model in spec.models.items():
        with problems.gather():
            member = load_member(name, model.path, model)
            with about_model(name):
                if member.forest.outputs > 1 and member.output is None:
                    raise ConfigError(f"it has {member.forest.outputs} outputs; pick one with `output`, from 0")
                if not columns.file_count:
                    continue
                forest = bind(member.forest, columns.types)
            members[name] = replace(member, forest=forest)
            for column in (forest.columns[at] for at in forest.used_columns):
                columns.require(
                    column.name, f"for model {name}", partial(type_fault, column), problems, column.fill is not None
                )
    return members


def _check_score(spec: JobSpec, columns: InputColumns, problems: Problems) -> Expression | None:
    if spec.score is None:
        if len(spec.models) > 1:
            problems.add(
                ConfigError(f"with several models, say how to rank, such as `score: {' + '.join(spec.models)}`")
            )
        return None
    with problems.gather():
        score = Expression(spec.score)
        for name in score.names:
            if name in spec.models and name in columns.types:
                problems.add(ConfigError(f"score: '{name}' is both a model and a column; give the model another name"))
            elif name in columns.types:
                columns.require(
                    name, "for score", lambda kind: None if is_number(kind) else f"is {kind}, not a number", problems
                )
            elif name not in spec.models and columns.file_count:
                hint = suggestion(name, [*spec.models, *columns.types])
                problems.add(ConfigError(f"score: '{name}' is neither a model nor a column{hint}"))
        return score
    return None


def _copied_types(layout: Layout, columns: InputColumns, ranked: bool, problems: Problems) -> dict[str, pa.DataType]:
    def order_fault(kind: pa.DataType) -> str | None:
        unordered = pa.types.is_nested(plain_type(kind)) or kind == pa.float16()
        return f"is {kind}, which has no order to settle ties by" if ranked and unordered else None

    types = {}
    for name in layout.copied:
        columns.require(name, "a key" if name in layout.keys else "to keep", order_fault, problems)
        if name in columns.types:
            with problems.gather():
                types[name] = columns.common_type(name, is_key=name in layout.keys)
    return types
