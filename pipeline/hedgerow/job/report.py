"""What a run did."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from hedgerow.cluster.outcome import Outcome
from hedgerow.display import Facts, Shown
from hedgerow.engines.calibration import Calibration
from hedgerow.job.preflight import Plan
from hedgerow.tables.urls import Location

STAGES = "read", "join", "filter", "calibrate", "score", "rank", "exchange", "write"


@dataclass(frozen=True, repr=False)
class Report(Shown):
    status: Literal["published", "unchanged"]  # unchanged: the output already was this job's result, and nothing ran
    run_id: str
    output: str
    models: dict[str, str]  # each one's SHA-256
    rows_in: int
    rows_filtered: int
    rows_filtered_by_null: int  # those of them where the filter was null, rather than false
    rows_out: int
    users: int | None  # None where nothing was ranked
    files_out: int
    skipped_files: list[str]
    unseen_categories: dict[str, int]  # for each column, the values that a model had not seen
    absent_keys: dict[str, int]  # for each lookup, the candidates that it had no row for
    recall: float | None  # of a cascade: the share of the sampled users' true top k that it kept
    rows_verified: int  # scored again on `flat`
    tasks_reused: int  # from an earlier run that did not finish
    calibrations: list[Calibration]
    seconds: float
    stage_seconds: dict[str, float]  # summed over the workers
    score_sample: list[float]  # drawn at random from the output

    @classmethod
    def unchanged(cls, run_id: str, output: Location, plan: Plan, seconds: float) -> "Report":
        return replace(cls.of(run_id, output, plan, Outcome(), 0, seconds), status="unchanged")

    @classmethod
    def of(cls, run_id: str, output: Location, plan: Plan, outcome: Outcome, reused: int, seconds: float) -> "Report":
        tally, columns = outcome.tally, plan.scoring.predictor.features.columns
        unseen = sorted(tally.categories.unseen.items(), key=lambda entry: entry[1])
        return cls(
            status="published",
            run_id=run_id,
            output=str(output),
            models=plan.model_hashes,
            rows_in=outcome.rows_in,
            rows_filtered=tally.filtered,
            rows_filtered_by_null=tally.filtered_by_null,
            rows_out=outcome.rows_out,
            users=outcome.groups if plan.scoring.layout.k else None,
            files_out=len(outcome.parts),
            skipped_files=plan.input.skipped,
            unseen_categories={columns[at].name: count for at, count in unseen if count},
            absent_keys={own.shape.name: tally.lookups.unseen[at] for at, own in enumerate(plan.scoring.lookups)},
            recall=tally.true_best_kept / tally.true_best if tally.true_best else None,
            rows_verified=tally.verified,
            tasks_reused=reused,
            calibrations=sorted(outcome.calibrations),
            seconds=seconds,
            stage_seconds={stage: tally.seconds[stage] for stage in STAGES if stage in tally.seconds},
            score_sample=tally.sample[:, 1].tolist(),
        )

    def as_json(self) -> dict[str, Any]:
        engines = [{**own._asdict(), "blocks": own.blocks._asdict()} for own in self.calibrations]
        return {name: value for name, value in vars(self).items() if name != "score_sample"} | {"calibrations": engines}

    def facts(self) -> Facts:
        if self.status == "unchanged":
            return [("unchanged", f"{self.output} is this job's result, from run {self.run_id}; --force runs it again")]
        users = "" if self.users is None else f" for {self.users:,} users"
        return [
            ("read", f"{self.rows_in:,} rows in {self.seconds:.1f} s"),
            *([("resumed", f"tasks that an earlier run finished: {self.tasks_reused:,}")] if self.tasks_reused else []),
            *([("skipped", f"damaged files: {len(self.skipped_files):,}")] if self.skipped_files else []),
            *(("absent", f"{count:,} rows have no key in {name}") for name, count in self.absent_keys.items() if count),
            *([("filtered", self._filtered)] if self.rows_filtered else []),
            *(("unseen", f"{count:,} values of {name}") for name, count in self.unseen_categories.items()),
            *(("engine", str(calibration)) for calibration in self.calibrations),
            *([("recall", f"{self.recall:.4f} of the true top k, on a sample")] if self.recall is not None else []),
            ("wrote", f"{self.rows_out:,} rows{users} to {self.output}"),
        ]

    @property
    def _filtered(self) -> str:
        by_null = self.rows_filtered_by_null
        reasons = f": the filter was false for {self.rows_filtered - by_null:,} and null for {by_null:,}"
        return f"{self.rows_filtered:,} rows out{reasons if by_null else ''}"

    def plot(self) -> Any:
        """A matplotlib figure of the output's scores and of the time by stage."""
        try:
            from matplotlib import pyplot
        except ImportError:
            raise ImportError("Report.plot needs matplotlib, which hedgerow's `notebook` extra installs") from None
        figure, (scores, times) = pyplot.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
        finite = np.array(self.score_sample)[np.isfinite(self.score_sample)]
        scores.hist(finite, bins=40, weights=np.full(len(finite), self.rows_out / max(1, len(self.score_sample))))
        scores.set(title="Scores in the output, from a sample", xlabel="score", ylabel="rows")
        times.barh(list(self.stage_seconds)[::-1], list(self.stage_seconds.values())[::-1])
        times.set(title="Time by stage", xlabel="seconds, summed over the workers")
        pyplot.close(figure)  # or a notebook would show it twice
        return figure
