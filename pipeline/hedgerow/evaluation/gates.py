"""The checks that judge a result by its evaluation."""

from hedgerow.config.job_file import Checks
from hedgerow.errors import DataError, Problems
from hedgerow.evaluation.figures import Evaluation

CHECKS_OF_LABELS = "min_ndcg", "min_recall"
CHECKS_OF_BASELINE = "min_overlap", "max_score_shift"


def given_checks(checks: Checks, keys: tuple[str, ...]) -> list[str]:
    """Those of these checks that have a limit."""
    return [key for key in keys if getattr(checks, key) is not None]


def check_evaluation(checks: Checks, evaluation: Evaluation, problems: Problems) -> None:
    """Without a baseline, the checks that need one are skipped. With one, a figure that is undefined fails."""
    figures = {
        "min_ndcg": (f"NDCG at {evaluation.k}", evaluation.ndcg),
        "min_recall": (f"recall at {evaluation.k}", evaluation.recall),
        "min_overlap": ("the overlap with the baseline", evaluation.overlap),
        "max_score_shift": ("the shift in scores from the baseline", evaluation.score_shift),
    }
    why_undefined = {"min_overlap": "no user has a list in both", "max_score_shift": "one of them has no scores"}
    has_baseline = evaluation.shared_users is not None
    keys = (*CHECKS_OF_LABELS, *CHECKS_OF_BASELINE) if has_baseline else CHECKS_OF_LABELS
    for key in given_checks(checks, keys):
        name, value = figures[key]
        limit = getattr(checks, key)
        if value is None:
            problems.add(DataError(f"checks.{key} cannot compare the result and the baseline: {why_undefined[key]}"))
        elif not (value >= limit if key.startswith("min_") else value <= limit):
            problems.add(DataError(f"{name} is {_apart_from(limit, value)}, and checks.{key} is {limit}"))


def _apart_from(limit: float, value: float) -> str:
    """The value to four decimals, or in full where that would look like the limit."""
    return str(value) if abs(value - limit) < 1e-4 else f"{value:.4f}"
