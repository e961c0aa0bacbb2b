"""A job's `evaluate`: what is checked before any scoring, and the evaluation of the files that the job wrote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pyarrow as pa

from hedgerow.cluster.progress import log
from hedgerow.cluster.runner import Runner
from hedgerow.config.job_file import Checks, EvaluateSpec, JobSpec
from hedgerow.display import Facts
from hedgerow.errors import ConfigError, DataError, Problems
from hedgerow.evaluation.figures import Evaluation
from hedgerow.evaluation.gates import CHECKS_OF_BASELINE, CHECKS_OF_LABELS, check_evaluation, given_checks
from hedgerow.evaluation.phases import run_evaluation
from hedgerow.evaluation.question import GivenTable, Options, pose
from hedgerow.publishing.destination import Destination, published_parts
from hedgerow.publishing.scratch import scratch_stage
from hedgerow.ranking.result import ALL, RANK, SCORE, ResultSpec
from hedgerow.tables.columns import TableColumns
from hedgerow.tables.footers import read_footers
from hedgerow.tables.listing import DamagedError, InputFile, confirm_unchanged
from hedgerow.tables.stored import StoredTable, open_table

Answer = TypeVar("Answer")


class HeldOut(NamedTuple):
    """The tables that a job's `evaluate` names."""

    labels: StoredTable | None = None
    baseline: StoredTable | None = None  # None for the result that is being replaced

    @property
    def tables(self) -> list[StoredTable]:
        return [table for table in self if table]


class Verdict(NamedTuple):
    """What the evaluation in a run found."""

    evaluation: Evaluation | None = None
    no_baseline: str | None = None  # why it had none
    skipped_checks: Sequence[str] = ()  # for want of that baseline


def open_held_out(job: JobSpec, problems: Problems) -> HeldOut:
    """List the labels and the baseline, and refuse any check that would have nothing to go by."""
    keys = job.evaluate or EvaluateSpec()
    if _is_evaluated(job) and job.input.item is None:
        problems.add(ConfigError("an evaluation needs input.item: the column that identifies the candidate"))
    if not keys.labels:
        for check in given_checks(job.checks, CHECKS_OF_LABELS):
            problems.add(ConfigError(f"checks.{check} needs evaluate.labels"))
    labels = open_table(keys.labels, None, {}, problems) if keys.labels else None
    if not keys.baseline or [path.resolve() for path in keys.baseline] == [job.output.path.resolve()]:
        return HeldOut(labels)
    return HeldOut(labels, open_table(keys.baseline, None, {}, problems))


def _is_evaluated(job: JobSpec) -> bool:
    return bool(job.evaluate or given_checks(job.checks, CHECKS_OF_LABELS + CHECKS_OF_BASELINE))


@dataclass(frozen=True)
class EvaluationPlan:
    """How a job's result is to be judged."""

    result: GivenTable  # as yet without files
    held_out: HeldOut
    options: Options
    checks: Checks

    @classmethod
    def of(cls, job: JobSpec, held_out: HeldOut, result: ResultSpec, schema: pa.Schema) -> "EvaluationPlan | None":
        """None if the job asks for no evaluation. `schema` is that of its output."""
        if not _is_evaluated(job):
            return None
        keys = job.evaluate or EvaluateSpec()
        k = keys.k or (None if result.k == ALL else result.k)
        options = Options(result.group, result.item, keys.relevance, k, job.input.types)
        rank = [RANK] if result.k and not result.as_lists else []
        judged = pa.schema([schema.field(name) for name in (*result.keys, *rank, SCORE)])
        return cls(GivenTable("the result", TableColumns([(judged, ["the result"])])), held_out, options, job.checks)

    @property
    def _labels(self) -> GivenTable | None:
        return GivenTable.of("labels", self.held_out.labels) if self.held_out.labels else None

    def check(self, destination: Destination) -> Facts:
        """Raise for whatever the footers show to be wrong, and give the lines of the plan."""

        def baseline_name(baseline: GivenTable | None) -> str | None:
            pose(self.result, self._labels, baseline, self.options)
            return baseline.name if baseline else None

        problems = Problems()
        name, no_baseline = self._with_baseline(baseline_name, published_parts(destination), problems)
        problems.raise_any()
        facts = []
        if labels := self.held_out.labels:
            relevance = f", by {self.options.relevance}" if self.options.relevance else ""
            facts.append(("labels", f"{labels.rows:,} rows of {labels.sources[0]}{relevance}"))
        if name:
            return [*facts, ("baseline", name.removeprefix("the baseline "))]
        return [*facts, ("baseline", no_baseline_text(str(no_baseline), self._checks_of_baseline))]

    def judge(
        self, parts: Sequence[InputFile], replaced: Sequence[InputFile] | None, runner: Runner, problems: Problems
    ) -> Verdict:
        """Evaluate the result that is in these `parts`, and note each check that it fails.

        `replaced` are the parts of the result that it is to replace, or None if it is itself the published one.
        """
        result = self.result._replace(footers=_result_in(parts).footers)

        def evaluate(baseline: GivenTable | None) -> Evaluation:
            question = pose(result, self._labels, baseline, self.options)
            with scratch_stage(runner.stage.folder) as scratch:
                return run_evaluation(question, result, self._labels, baseline, runner.on_stage(scratch))

        try:
            evaluation, no_baseline = self._with_baseline(evaluate, replaced, problems)
            for table in self.held_out.tables:
                confirm_unchanged(table.sources, table.files)
        except DamagedError:
            raise  # it may be a staged file, which must not be kept for a rerun
        except DataError as error:
            problems.add(error)  # as a failed gate, so that the scored rows are kept for when the labels are mended
            return Verdict()
        check_evaluation(self.checks, evaluation, problems)
        skipped_checks = self._checks_of_baseline if no_baseline else []
        if skipped_checks:
            log.warning("the baseline is %s", no_baseline_text(str(no_baseline), skipped_checks))
        return Verdict(evaluation, no_baseline, skipped_checks)

    @property
    def _checks_of_baseline(self) -> list[str]:
        return given_checks(self.checks, CHECKS_OF_BASELINE)

    def _with_baseline(
        self, use: Callable[[GivenTable | None], Answer], replaced: Sequence[InputFile] | None, problems: Problems
    ) -> tuple[Answer, str | None]:
        """What `use` makes of the baseline; and if there is none, why.

        A result that is damaged, or has other keys, must not stand in the way of its own replacement unless a check
        relies on it. If `use` fails with it but not without, the fault was that result's.
        """
        if self.held_out.baseline:
            return use(GivenTable.of("baseline", self.held_out.baseline)), None
        if replaced is None:
            return use(None), "the output already is this job's result"
        try:
            baseline = _result_in(replaced) if replaced else None
            if baseline and any(footer.row_groups for footer in baseline.footers):
                return use(baseline), None
        except DataError as error:
            answer = use(None)
            for key in self._checks_of_baseline:
                remedy = "name another evaluate.baseline, or run once without that check"
                problems.add(DataError(f"checks.{key} cannot use the result being replaced: {error}; {remedy}"))
            return answer, f"the result being replaced cannot be compared ({error})"
        return use(None), "there is no earlier result"


def no_baseline_text(reason: str, skipped_checks: Sequence[str]) -> str:
    skipped = f"; skipping checks.{' and checks.'.join(skipped_checks)}" if skipped_checks else ""
    return f"none, since {reason}{skipped}"


def _result_in(parts: Sequence[InputFile]) -> GivenTable:
    problems = Problems()
    footers = read_footers(parts, None, {}, False, problems)
    problems.raise_any()
    return GivenTable(f"the baseline {parts[0].path.parent}", TableColumns.of_files(footers), footers)
