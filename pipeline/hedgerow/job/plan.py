"""What a job is going to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from hedgerow.display import Facts, Shown
from hedgerow.predict.descriptions import one_line_description
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ALL, ResultSpec
from hedgerow.tables.partitions import Partition
from hedgerow.tables.stored import StoredTable
from hedgerow.tables.urls import Location


@dataclass(frozen=True, repr=False)
class Plan(Shown):
    """A job that has passed its checks, as `Job.check` gives it. Print it, or show it in a notebook."""

    input: StoredTable
    joined: list[StoredTable]  # every other table that the job reads
    candidate_count: int  # the input's rows, or the pairs that they make with the catalogue
    partitions: Sequence[Partition]
    pipeline: Pipeline
    result: ResultSpec
    output: Location
    fingerprint: str  # of everything that the result depends on

    @property
    def model_hashes(self) -> dict[str, str]:
        """The SHA-256 of each model's file."""
        return {model.name: model.forest.sha256 for model in self.pipeline.models}

    @property
    def footer(self) -> dict[str, object]:
        """What each output file will record of the job."""
        return {"fingerprint": self.fingerprint, "models": self.model_hashes}

    def facts(self) -> Facts:
        """The labelled lines that `hedgerow check` prints."""
        pipeline = self.pipeline
        result = self.result
        size = f"{self.input.rows:,} rows, {len(self.input.files):,} files, {len(self.partitions):,} partitions"
        facts = [("input", size)]
        if catalogue := pipeline.catalogue:
            by_key = f", by {catalogue.shape.key}" if catalogue.shape.key.ours else ""
            items = f"{catalogue.rows:,} rows of {catalogue.shape.name}{by_key}"
            facts.append(("catalogue", f"{items}, making {self.candidate_count:,} pairs"))
        for lookup in pipeline.lookups:
            shape = lookup.shape
            facts.append(("lookup", f"{len(shape.columns):,} columns of {shape.name}, by {shape.key}"))
        facts += [("derive", f"{name}: {expression.text}") for name, expression in pipeline.derived.items()]
        facts += [("exclude", f"{table.shape.name}, by {table.shape.key}") for table in pipeline.exclusions]
        if pipeline.filter:
            facts.append(("filter", pipeline.filter.text))
        facts += [("model", f"{model.name}: {one_line_description(model)}") for model in pipeline.models]
        facts.append(("score", pipeline.score.text if pipeline.score else result.models[0]))
        if result.cascade:
            facts.append(("cascade", f"finish the best {result.cascade.keep:,} after {result.cascade.trees:,} rounds"))
        kept = "every row" if result.k in (None, ALL) else f"the top {result.k:,}"
        facts.append(("keep", f"{kept} for each {result.group}" if result.k else f"{kept}, unranked"))
        facts.append(("output", f"{self.output} ({', '.join(result.output_columns)})"))
        return facts
