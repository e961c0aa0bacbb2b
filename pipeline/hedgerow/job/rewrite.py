"""Rewrites candidates by user, for `hedgerow partition`."""

from dataclasses import dataclass

import pyarrow as pa

from hedgerow.cluster.progress import Progress
from hedgerow.config.job_file import Output, Run
from hedgerow.display import Facts, Shown
from hedgerow.errors import Problems
from hedgerow.job.execution import running
from hedgerow.job.output import check_output, destination_of
from hedgerow.job.regrouping import Regrouping, regroup
from hedgerow.publishing.destination import publish, staged
from hedgerow.publishing.staging import new_run_id
from hedgerow.tables.columns import common_type, no_fault, order_fault
from hedgerow.tables.listing import confirm_unchanged
from hedgerow.tables.partitions import cut
from hedgerow.tables.stored import StoredTable, open_table
from hedgerow.tables.urls import Location


@dataclass(frozen=True, repr=False)
class Rewritten(Shown):
    """What `partition` wrote."""

    rows: int
    files: int
    output: Location

    def facts(self) -> Facts:
        return [("wrote", f"{self.rows:,} rows in {self.files:,} files to {self.output}")]


def rewrite_by_user(
    source: Location, output: Location, group: str, workers: int | None, progress: Progress | None
) -> Rewritten:
    """Copy a table to `output` with each user in one file. It is checked and published as a job's result is."""
    problems = Problems()
    output = output.resolve()
    table = open_table([source], group, {}, problems)
    schema = _output_schema(table, group, output, problems)
    target = Output.model_construct(path=output)
    with problems.gather():
        check_output(target, [table])
    problems.raise_any()

    destination = destination_of(target)
    run_id = new_run_id()
    partitions = cut(table.footers)
    with destination.held(run_id), staged(destination, run_id, run_id, {"grouped_by": group}) as stage:
        with running(Run(workers=workers), stage, partitions, progress) as runner:
            parts = regroup(Regrouping(group, schema, stage), partitions, runner)
        confirm_unchanged(table.sources, table.files)
        publish(destination, stage, parts)
    return Rewritten(table.rows, len(parts), output)


def _output_schema(table: StoredTable, group: str, output: Location, problems: Problems) -> pa.Schema:
    if not table.footers:
        return pa.schema([])
    # A hive key that has one value, and that the output's own path states again, would clash with it for readers.
    restated = {name.partition("=")[0] for name in output.parts if "=" in name}
    left_out = set()
    for name in restated:
        values = {file.hive_keys[name] for file in table.files if name in file.hive_keys}
        if len(values) == 1 and name != group:
            left_out.add(name)
    types = {}
    for name in dict.fromkeys([*table.columns.types, group]):
        if name not in left_out:
            table.columns.require(name, "to copy", order_fault if name == group else no_fault, problems)
            with problems.gather():
                types[name] = common_type(name, table.columns.types_of(name), is_key=name == group)
    return pa.schema(types)
