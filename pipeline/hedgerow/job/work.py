"""What a job's tasks are given, and what they give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from hedgerow.cluster.progress import log
from hedgerow.cluster.runner import Outcome
from hedgerow.engines.calibration import Calibration
from hedgerow.publishing.staging import Stage
from hedgerow.ranking.fallback import Fallback
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class Work:
    """What every task of a run shares."""

    pipeline: Pipeline
    result: ResultSpec
    declared_types: Mapping[str, str]
    stage: Stage
    fallback: Fallback | None = None
    has_spilled_users: bool = False  # those who must get a list, even from the fallback alone, wait in the exchange


@dataclass
class CountedOutcome(Outcome):
    tally: Tally = field(default_factory=Tally)

    def add(self, other: Self) -> None:
        """The driver calls this as each task ends, so a new choice of engine is logged at once."""
        for calibration in sorted(other.tally.calibrations - self.tally.calibrations):
            log.info("engine: %s", engine_summary(calibration))
        super().add(other)
        self.tally.add(other.tally)


def engine_summary(calibration: Calibration) -> str:
    """Which engine scored which models. The block sizes are left to the report."""
    remark = f"; {calibration.card}" if calibration.card else ""
    return f"{calibration.engine} for {', '.join(calibration.models)}, on {calibration.hardware}{remark}"
