"""Loads, checks and runs a job."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from hedgerow.cluster.progress import Progress, log, running
from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import JobSpec, Run
from hedgerow.config.loader import load_spec
from hedgerow.engines.alveo.device import check_cards
from hedgerow.errors import Problems
from hedgerow.job.execution import execute
from hedgerow.job.explanation import explain
from hedgerow.job.preflight import Plan, destination_of, preflight
from hedgerow.job.repeated_pairs import count_repeated_pairs
from hedgerow.job.report import Report
from hedgerow.job.tasks import Work
from hedgerow.publishing.destination import finished_run, publish, staged
from hedgerow.publishing.staging import new_run_id
from hedgerow.ranking.gates import check_gates
from hedgerow.tables.listing import confirm_unchanged


class Job:
    def __init__(self, spec: JobSpec) -> None:
        self.spec = spec

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        params: Mapping[str, object] | None = None,
        overrides: Mapping[str, object] | None = None,
    ) -> "Job":
        """Read a job file. `params` is the command's `-p`, and `overrides` its `--set`."""
        problems = Problems()
        spec = load_spec(JobSpec, Path(path), params or {}, overrides or {}, problems)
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
        on_cpu = Job(self.spec.model_copy(update={"run": Run()}))
        return explain(on_cpu.check(), self.spec.input.types, str(group))

    def run(self, progress: Progress | None = None, force: bool = False) -> Report:
        """Score, rank and publish, unless the output already is this job's result and the run is not forced.

        `progress` is called with a step's name and its tasks done and in all.
        """
        started, run_id, spec = time.perf_counter(), new_run_id(), self.spec
        destination = destination_of(spec.output)
        destination.refuse_if_held()  # before the checks, which may take long
        plan = self.check()
        with destination.held(run_id):
            if not force and (last := finished_run(destination, plan.fingerprint)):
                destination.clear()
                return Report.unchanged(last.run_id, last.folder, plan, time.perf_counter() - started)
            with staged(destination, run_id if force else plan.fingerprint, run_id, plan.footer) as stage:
                for path in plan.input.skipped:
                    log.warning("skipping the damaged file %s", path)
                work = Work(plan.scoring, spec.input.types, stage)
                with running(spec.run, stage, plan.partitions, progress) as steps:
                    if card := spec.run.engine == "alveo" and engine_choice(spec.run).card:
                        check_cards(
                            steps.cluster, card, {own.name: own.forest for own in plan.scoring.predictor.members}
                        )
                    if spec.checks.max_repeated_pairs is not None:
                        count_repeated_pairs(work, plan.partitions, steps)
                    execute(work, plan.partitions, steps, on_card=bool(card))
                check_gates(spec.checks, steps.total, plan.scoring)
                parts = steps.total.parts = steps.total.parts or [stage.write_part(0, plan.scoring.schema, [])]
                for table in plan.input, *plan.lookups:
                    confirm_unchanged(table.sources, table.files)
                folder = publish(destination, stage, parts)
        return Report.of(stage.run_id, folder, plan, steps.total, steps.reused, time.perf_counter() - started)
