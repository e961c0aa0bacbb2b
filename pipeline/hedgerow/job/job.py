"""Loads, checks and runs a job."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from hedgerow.engines.calibration import Calibration
from hedgerow.errors import Problems
from hedgerow.graph.cluster import find_cluster
from hedgerow.graph.execution import execute
from hedgerow.graph.tasks import Outcome, Work
from hedgerow.job.gates import check_gates
from hedgerow.job.loading import load_spec
from hedgerow.job.preflight import Plan, preflight
from hedgerow.job.report import Report
from hedgerow.job.schema import JobSpec
from hedgerow.storage.publishing import publish, staged
from hedgerow.storage.writing import new_run_id

log = logging.getLogger("hedgerow")

Progress = Callable[[str, int, int], None]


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

    def run(self, progress: Progress | None = None) -> Report:
        """Score, rank and publish. `progress` is called with a step's name and its tasks done and in all."""
        started, run_id = time.perf_counter(), new_run_id()
        plan = self.check()
        cluster = find_cluster(self.spec.run.cluster, self.spec.run.workers)
        logged: list[Calibration] = []

        def watch(step: str, done: int, total: int, so_far: Outcome) -> None:
            for calibration in so_far.calibrations.difference(logged):
                log.info("engine: %s", calibration)
                logged.append(calibration)
            if progress:
                progress(step, done, total)

        with staged(plan.output, run_id) as stage:
            log.info("run %s: %s rows in %d partitions, on %s", run_id, f"{plan.rows:,}", len(plan.partitions), cluster)
            for path in plan.skipped:
                log.warning("skipping the damaged file %s", path)
            work = Work(plan.scoring, plan.top_k or 0, plan.schema, self.spec.input.types, stage)
            outcome = execute(work, plan.partitions, cluster, watch)
            columns = plan.scoring.predictor.features.columns
            check_gates(outcome, columns)
            publish(stage, plan.output, outcome.parts)

        unseen = sorted(outcome.categories.unseen.items(), key=lambda entry: entry[1])
        return Report(
            run_id=run_id,
            output=plan.output,
            rows_in=outcome.rows_in,
            rows_out=outcome.rows_out,
            users=outcome.groups if plan.top_k else None,
            files_out=len(outcome.parts),
            skipped_files=plan.skipped,
            unseen_categories={columns[at].name: count for at, count in unseen if count},
            calibrations=logged,
            seconds=time.perf_counter() - started,
        )
