"""Checks the config, the models, every footer and the output before any row is scored, and makes the plan."""

from dataclasses import dataclass
from pathlib import Path

from hedgerow.display import Facts, Shown
from hedgerow.engines.scorer import EngineChoice
from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.job.describing import describe_member
from hedgerow.job.members import load_member
from hedgerow.job.recipe import Recipe
from hedgerow.job.schema import JobSpec
from hedgerow.job.tables import StoredTable, open_lookup, open_table
from hedgerow.ranking.cascade import sampled_share
from hedgerow.ranking.layout import ALL, Cascade, Layout
from hedgerow.ranking.scoring import Scoring
from hedgerow.storage.destination import check_output
from hedgerow.storage.partitions import Partition, cut


@dataclass(frozen=True, repr=False)
class Plan(Shown):
    input: StoredTable
    partitions: list[Partition]
    scoring: Scoring
    output: Path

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

    output = spec.output.path.resolve()
    with problems.gather():
        check_output(
            output, [own for table in tables for own in table.sources], [own for table in tables for own in table.files]
        )

    cascade = spec.cascade and Cascade(spec.cascade.trees, spec.cascade.keep, sampled_share(candidates.rows))
    k = ALL if spec.top_k == "all" else spec.top_k
    layout = Layout(source.group, source.item, tuple(spec.models), tuple(spec.output.keep), k, cascade)
    choice = EngineChoice(spec.run.engine, spec.run.tile_rows, spec.run.range_trees)
    recipe = Recipe(members, spec.score, spec.filter, [lookup for lookup, _ in lookups], choice)
    return Plan(candidates, cut(candidates.footers), recipe.bind(layout, candidates.columns, problems), output)
