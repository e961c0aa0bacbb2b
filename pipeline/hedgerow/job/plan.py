"""What a job is going to do."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from hedgerow.display import Facts, Shown
from hedgerow.job.evaluating import EvaluationPlan
from hedgerow.job.fingerprints import Fingerprints
from hedgerow.joins.tables import JoinedTable
from hedgerow.predict.descriptions import one_line_description
from hedgerow.ranking.fallback import Fallback
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ALL, ResultSpec
from hedgerow.ranking.shapes import shaped_schema
from hedgerow.tables.footers import Footer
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
    ruled_out: Sequence[Footer]  # input files that are in no partition, since the filter drops all their rows
    pipeline: Pipeline
    result: ResultSpec
    fallback: Fallback | None
    fallback_users: JoinedTable | None
    output: Location
    fingerprints: Fingerprints
    evaluation: EvaluationPlan | None
    evaluation_facts: Facts  # its labels and its baseline, as they were when the job was checked

    @property
    def model_hashes(self) -> dict[str, str]:
        """The SHA-256 of each model's file."""
        return {model.name: model.forest.sha256 for model in self.pipeline.models}

    @property
    def snapshots(self) -> dict[str, str]:
        """The version that is read of each Delta or Iceberg table."""
        return {root: version for table in (self.input, *self.joined) for root, version in table.snapshots.items()}

    @property
    def footer(self) -> dict[str, object]:
        """What each output file will record of the job."""
        return {"fingerprint": self.fingerprints.of_result, "models": self.model_hashes}

    @property
    def output_schema(self) -> pa.Schema:
        """That of each output file."""
        return shaped_schema(self.pipeline.output_schema, self.result)

    def facts(self) -> Facts:
        """The labelled lines that `hedgerow check` prints."""
        pipeline = self.pipeline
        result = self.result
        size = f"{self.input.rows:,} rows, {len(self.input.files):,} files, {len(self.partitions):,} partitions"
        facts = [("input", size)]
        facts += [("table", f"{root}, at {version}") for root, version in self.snapshots.items()]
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
            unread = f"; it rules out {len(self.ruled_out):,} of the files" if self.ruled_out else ""
            facts.append(("filter", pipeline.filter.text + unread))
        facts += [("model", f"{model.name}: {one_line_description(model)}") for model in pipeline.models]
        facts.append(("score", pipeline.score.text if pipeline.score else result.models[0]))
        if result.cascade:
            facts.append(("cascade", f"finish the best {result.cascade.keep:,} after {result.cascade.trees:,} rounds"))
        if result.min_score is not None:
            facts.append(("min_score", str(result.min_score)))
        facts += [("max_per", f"{share:,} for each {name}") for name, share in result.max_per]
        kept = "every row" if result.k in (None, ALL) else f"the top {result.k:,}"
        if not result.k:
            facts.append(("keep", f"{kept}, unranked"))
        else:
            facts.append(("keep", f"{kept} for each {result.group}" if result.group else f"{kept}, as one list"))
        if self.fallback:
            everyone = f", also for each {result.group} in {self.fallback_users.name}" if self.fallback_users else ""
            unknown = [name for name in result.keep if name not in self.fallback.known]
            nulls = f"; filled rows have no {', '.join(unknown)}" if unknown else ""
            facts.append(("fallback", f"{len(self.fallback.items):,} values of {result.item}{everyone}{nulls}"))
        if result.reasons:
            facts.append(("reasons", f"each row's {result.reasons:,} largest contributions"))
        as_lists = ", as lists" if result.as_lists else ""
        facts.append(("output", f"{self.output} ({', '.join(self.output_schema.names)}){as_lists}"))
        return facts + self.evaluation_facts
