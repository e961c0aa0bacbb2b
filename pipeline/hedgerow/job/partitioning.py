"""Rewrites candidates by user, for `hedgerow partition`."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from hedgerow.display import Facts, Shown
from hedgerow.errors import Problems
from hedgerow.graph.cluster import find_cluster
from hedgerow.graph.regrouping import Regrouping, regroup
from hedgerow.job.columns import common_type, no_fault, order_fault
from hedgerow.job.progress import Progress, watched_steps
from hedgerow.job.tables import open_table
from hedgerow.storage.destination import check_output
from hedgerow.storage.partitions import cut
from hedgerow.storage.publishing import publish, staged
from hedgerow.storage.writing import new_run_id


@dataclass(frozen=True, repr=False)
class Rewritten(Shown):
    rows: int
    files: int
    output: Path

    def facts(self) -> Facts:
        return [("wrote", f"{self.rows:,} rows in {self.files:,} files to {self.output}")]


def partition(source: Path, output: Path, group: str, workers: int | None, progress: Progress | None) -> Rewritten:
    """It is checked and published as a job's result is."""
    problems, output = Problems(), output.resolve()
    table, types = open_table([source.absolute()], group, {}, problems), {}
    # A hive key that the output's own path states again would clash with it for readers.
    restated = {name.partition("=")[0] for name in output.parts if "=" in name}
    from_paths = {key for file in table.files for key in file.hive_keys.items() if key[0] in restated}
    names = [name for name in table.columns.types if sum(key == name for key, _ in from_paths) != 1]
    for name in dict.fromkeys([*names, group]) if table.footers else ():
        table.columns.require(name, "to copy", order_fault if name == group else no_fault, problems)
        with problems.gather():
            types[name] = common_type(name, table.columns.types_of(name), is_key=name == group)
    with problems.gather():
        check_output(output, table.sources, table.files)
    problems.raise_any()

    steps = watched_steps(find_cluster(None, workers), progress)
    with staged(output, new_run_id()) as stage:
        regroup(Regrouping(group, pa.schema(types), stage), cut(table.footers), steps)
        publish(stage, output, steps.total.parts)
    return Rewritten(steps.total.rows_out, len(steps.total.parts), output)
