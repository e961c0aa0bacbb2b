"""Loads, checks and runs a job."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from hedgerow.errors import Problems
from hedgerow.graph.cluster import find_cluster
from hedgerow.graph.execution import execute
from hedgerow.graph.tasks import Work
from hedgerow.job.explaining import explain
from hedgerow.job.gates import check_gates
from hedgerow.job.loading import load_spec
from hedgerow.job.preflight import Plan, preflight
from hedgerow.job.progress import Progress, log, watched_steps
from hedgerow.job.report import Report
from hedgerow.job.schema import JobSpec
from hedgerow.storage.publishing import publish, staged
from hedgerow.storage.writing import new_run_id


class Job:
    def __init__(self, spec: JobSpec) -> None:
        self.spec = spec

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        params: Mapping[str, object] | None = None,
        overrides: Mapping[str, str] | None = None,
    ) -> "Job":
        """Read a job file. `params` is the command's `-p`, and `overrides` its `--set`."""
        problems = Problems()
        spec = load_spec(Path(path), params or {}, overrides or {}, problems)
        if spec and problems.errors:
            preflight(spec, problems)
        problems.raise_any()
        assert spec is not None
        return cls(spec)

    def check(self) -> Plan:
        """Find every problem that can be found without scoring, and write nothing."""
        return preflight(self.spec, Problems())

    def explain(self, group: object) -> pa.Table:
        """One user's candidates, with each model's score and where each was cut. It writes nothing."""
        return explain(self.check(), self.spec.input.types, str(group))

    def run(self, progress: Progress | None = None) -> Report:
        """Score, rank and publish. `progress` is called with a step's name and its tasks done and in all."""
        started, run_id = time.perf_counter(), new_run_id()
        plan = self.check()
        cluster = find_cluster(self.spec.run.cluster, self.spec.run.workers)
        steps = watched_steps(cluster, progress)
        with staged(plan.output, run_id) as stage:
            log.info(
                "run %s: %s rows in %d partitions, on %s", run_id, f"{plan.input.rows:,}", len(plan.partitions), cluster
            )
            for path in plan.input.skipped:
                log.warning("skipping the damaged file %s", path)
            execute(Work(plan.scoring, self.spec.input.types, stage), plan.partitions, steps)
            check_gates(steps.total, plan.scoring)
            publish(stage, plan.output, steps.total.parts)
        return Report.of(run_id, plan, steps.total, time.perf_counter() - started)
