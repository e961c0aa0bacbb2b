"""Checks the config, the models, every footer and the output before any row is scored, and makes the plan."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import JobSpec, Output
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.predict.descriptions import describe_member
from hedgerow.predict.models import load_member
from hedgerow.publishing.destination import Destination, check_apart
from hedgerow.publishing.folders import Folder
from hedgerow.publishing.prefixes import Prefix
from hedgerow.ranking.binding import Recipe
from hedgerow.ranking.cascade import sampled_share
from hedgerow.ranking.gates import check_names
from hedgerow.ranking.pipeline import Scoring
from hedgerow.ranking.predictor import LoadedModel
from hedgerow.ranking.result import ALL, Cascade, ResultSpec
from hedgerow.tables.partitions import Partition, cut
from hedgerow.tables.stored import StoredTable, open_lookup, open_table
from hedgerow.tables.urls import Location, Url
from hedgerow.version import BUILD


@dataclass(frozen=True, repr=False)
class Plan(Shown):
    input: StoredTable
    lookups: list[StoredTable]
    partitions: list[Partition]
    scoring: Scoring
    output: Location
    fingerprint: str  # of everything that the result depends on

    @property
    def model_hashes(self) -> dict[str, str]:
        return {member.name: member.forest.sha256 for member in self.scoring.predictor.members}

    @property
    def footer(self) -> dict[str, object]:
        return {"fingerprint": self.fingerprint, "models": self.model_hashes}

    def facts(self) -> Facts:
        scoring, layout = self.scoring, self.scoring.layout
        facts = [
            ("input", f"{self.input.rows:,} rows, {len(self.input.files):,} files, {len(self.partitions):,} partitions")
        ]
        for shape in (lookup.shape for lookup in scoring.lookups):
            facts.append(("lookup", f"{len(shape.columns):,} columns of {shape.name}, by {shape.key}"))
        facts += [("filter", scoring.filter.text)] if scoring.filter else []
        facts += [("model", f"{member.name}: {describe_member(member)}") for member in scoring.predictor.members]
        facts.append(("score", scoring.score.text if scoring.score else layout.models[0]))
        if layout.cascade:
            facts.append(("cascade", f"finish the best {layout.cascade.keep:,} after {layout.cascade.trees:,} rounds"))
        kept = "every row" if layout.k in (None, ALL) else f"the top {layout.k:,}"
        facts.append(("keep", f"{kept} for each {layout.group}" if layout.k else f"{kept}, unranked"))
        return [*facts, ("output", f"{self.output} ({', '.join(scoring.schema.names)})")]


def destination_of(output: Output) -> Destination:
    path, staging = output.path, output.staging
    if isinstance(path, Url) and (staging is None or (isinstance(staging, Url) and staging.parts[0] == path.parts[0])):
        return Prefix(path, staging, output.versioned)
    if isinstance(path, Url) or isinstance(staging, Url):
        raise ConfigError("output.staging must be on the same file system, or in the same bucket, as output.path")
    if output.versioned:
        raise ConfigError("output.versioned is for object storage; on a file system, a result is replaced in one step")
    return Folder(path, staging)


def check_output(output: Output, tables: Sequence[StoredTable]) -> None:
    destination = destination_of(output)
    sources, files = (
        [own for table in tables for own in table.sources],
        [own for table in tables for own in table.files],
    )
    check_apart(destination.output, sources, files)
    destination.check()


def _fingerprint(spec: JobSpec, tables: Sequence[StoredTable], members: Sequence[LoadedModel]) -> str:
    """Paths are resolved, so that it does not matter from which folder the job is run."""
    config = [(key, value) for key, value in spec if key != "run"]
    files = [
        [(str(file.path.resolve()), file.size, file.version, file.changed_at, file.hive_keys) for file in table.files]
        for table in tables
    ]
    facts = [BUILD, config, files, [member.forest.sha256 for member in members]]

    def plain(value: Any) -> object:
        return str(value.resolve()) if isinstance(value, Location) else dict(value)

    return hashlib.sha256(json.dumps(facts, default=plain).encode()).hexdigest()[:32]


def preflight(spec: JobSpec, problems: Problems) -> Plan:
    """Raises one error with everything that is wrong, the given problems included."""
    source, types = spec.input, spec.input.types
    candidates = open_table(source.path, source.group, types, problems, source.skip_damaged)
    lookups = [open_lookup(own, types, problems) for own in spec.lookups]
    tables = [candidates, *(table for _, table in lookups)]
    known = {name for table in tables for name in table.columns.types}
    for name in types.keys() - known if all(table.footers for table in tables) else ():
        problems.add(ConfigError(f"input.types names '{name}', which is not a column{suggestion(name, known)}"))

    members = []
    for name, model in spec.models.items():
        with problems.gather():
            members.append(load_member(name, model.path, model))

    with problems.gather():
        check_output(spec.output, tables)

    cascade = Cascade(spec.cascade.trees, spec.cascade.keep, sampled_share(candidates.rows)) if spec.cascade else None
    k = ALL if spec.top_k == "all" else spec.top_k
    layout = ResultSpec(source.group, source.item, tuple(spec.models), tuple(spec.output.keep), k, cascade)
    recipe = Recipe(members, spec.score, spec.filter, [lookup for lookup, _ in lookups], engine_choice(spec.run))
    scoring = replace(
        recipe.bind(layout, candidates.columns, problems), counts_nulls=spec.checks.max_null_share is not None
    )
    check_names(spec.checks, scoring, problems)
    problems.raise_any()
    return Plan(
        candidates,
        tables[1:],
        cut(candidates.footers),
        scoring,
        spec.output.path.resolve(),
        _fingerprint(spec, tables, members),
    )
