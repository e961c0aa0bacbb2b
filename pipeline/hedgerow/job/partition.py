"""Rewrites candidates by user, for `hedgerow partition`."""

from dataclasses import dataclass

import pyarrow as pa

from hedgerow.cluster.progress import Progress, running
from hedgerow.config.job_file import Output, Run
from hedgerow.display import Facts, Shown
from hedgerow.errors import Problems
from hedgerow.job.preflight import check_output, destination_of
from hedgerow.job.regrouping import Regrouping, regroup
from hedgerow.publishing.destination import publish, staged
from hedgerow.publishing.staging import new_run_id
from hedgerow.tables.columns import common_type, no_fault, order_fault
from hedgerow.tables.listing import confirm_unchanged
from hedgerow.tables.partitions import cut
from hedgerow.tables.stored import open_table
from hedgerow.tables.urls import Location


@dataclass(frozen=True, repr=False)
class Rewritten(Shown):
    rows: int
    files: int
    output: Location

    def facts(self) -> Facts:
        return [("wrote", f"{self.rows:,} rows in {self.files:,} files to {self.output}")]


def partition(
    source: Location, output: Location, group: str, workers: int | None, progress: Progress | None
) -> Rewritten:
    """It is checked and published as a job's result is."""
    problems, output = Problems(), output.resolve()
    table, types = open_table([source], group, {}, problems), {}
    # A hive key that the output's own path states again would clash with it for readers.
    restated = {name.partition("=")[0] for name in output.parts if "=" in name}
    from_paths = {key for file in table.files for key in file.hive_keys.items() if key[0] in restated}
    names = [name for name in table.columns.types if sum(key == name for key, _ in from_paths) != 1]
    for name in dict.fromkeys([*names, group]) if table.footers else ():
        table.columns.require(name, "to copy", order_fault if name == group else no_fault, problems)
        with problems.gather():
            types[name] = common_type(name, table.columns.types_of(name), is_key=name == group)
    target = Output.model_construct(path=output)
    with problems.gather():
        check_output(target, [table])
    problems.raise_any()

    destination, run_id, partitions = destination_of(target), new_run_id(), cut(table.footers)
    with destination.held(run_id), staged(destination, run_id, run_id, {"grouped_by": group}) as stage:
        with running(Run(workers=workers), stage, partitions, progress) as steps:
            regroup(Regrouping(group, pa.schema(types), stage), partitions, steps)
        confirm_unchanged(table.sources, table.files)
        publish(destination, stage, steps.total.parts)
    return Rewritten(steps.total.rows_out, len(steps.total.parts), output)
