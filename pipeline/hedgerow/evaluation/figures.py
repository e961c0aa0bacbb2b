"""`Evaluation`: the figures that an evaluation found."""

from dataclasses import dataclass, field
from typing import Any

from hedgerow.display import Facts, Shown, figure_as_html
from hedgerow.evaluation.intervals import Difference, paired_difference
from hedgerow.evaluation.judging import Sums
from hedgerow.evaluation.metrics import METRICS
from hedgerow.evaluation.plots import plot_evaluation
from hedgerow.evaluation.question import Question
from hedgerow.evaluation.score_shift import ScoreCurves

ONLY_PLOTTED = "hit_rates", "baseline_hit_rates", "score_curves"


@dataclass(frozen=True, repr=False)
class Evaluation(Shown):
    """How good a result is, as `hedgerow.evaluate` gives it. In a notebook it shows as a table and plots.

    Every figure is of the lists' first `k` places. One that needs labels or a baseline is None without them.

    Attributes:
        k: Where the lists were cut.
        lists: The users who have a list.
        distinct_items: The items that are in any list.
        users: The users who have a relevance above 0. Each metric is a mean over them.
        users_without_list: Those of them who have no list, and so score 0.
        labels_skipped: The rows of the labels that had a null or a NaN, and were left out.
        ndcg: The discounted gain, over that of the user's best possible list.
        recall: The share of a user's relevant items that are in the list.
        precision: The share of the k places that hold a relevant item.
        mrr: One over the rank of the first relevant item.
        shared_users: The users who have a list in both the result and the baseline.
        overlap: Over them, the mean share of the baseline's list that is in the result's.
        score_shift: The largest gap between the two cumulative distributions of scores, from 0 to 1.
        baseline: The baseline's four metrics, by name. It is empty if no labelled user has a list there.
        differences: For each of those, the result's less the baseline's: its `mean`, and the `low` and `high` ends
            of its 95% interval.
        hit_rates: For each of the first 100 ranks, the share of the `users` who have a relevant item there.
        baseline_hit_rates: The same in the baseline.
        score_curves: Some points of the two cumulative distributions.
    """

    k: int
    lists: int
    distinct_items: int
    users: int | None = None
    users_without_list: int | None = None
    labels_skipped: int | None = None
    ndcg: float | None = None
    recall: float | None = None
    precision: float | None = None
    mrr: float | None = None
    shared_users: int | None = None
    overlap: float | None = None
    score_shift: float | None = None
    baseline: dict[str, float] = field(default_factory=dict)
    differences: dict[str, Difference] = field(default_factory=dict)
    hit_rates: list[float] = field(default_factory=list)
    baseline_hit_rates: list[float] = field(default_factory=list)
    score_curves: ScoreCurves | None = None

    def as_json(self) -> dict[str, Any]:
        """Every field but those that are only plotted, as plain data."""
        content = {name: value for name, value in vars(self).items() if name not in ONLY_PLOTTED}
        content["differences"] = {name: difference._asdict() for name, difference in self.differences.items()}
        return content

    def facts(self) -> Facts:
        """The labelled lines that `hedgerow evaluate` prints."""
        size = f"{self.lists:,}, with {self.distinct_items:,} distinct items down to rank {self.k:,}"
        return [("lists", size), *self.facts_of_quality()]

    def facts_of_quality(self) -> Facts:
        """The lines that come from the labels and the baseline."""
        facts = []
        if self.users is not None:
            users = f"{self.users:,} users"
            if self.users_without_list:
                users += f", of whom {self.users_without_list:,} have no list and score 0"
            if self.labels_skipped:
                users += f"; {self.labels_skipped:,} rows with a null or NaN are left out"
            facts.append(("labelled", users))
            facts += [(f"{name}@{self.k}", self._metric_text(name)) for name in METRICS]
        if self.shared_users is None:
            return facts
        if self.users is not None and not self.differences:
            facts.append(("differences", "none, since no labelled user has a list in the baseline"))
        overlap = "none, since no user has a list in both results"
        if self.overlap is not None:
            overlap = f"{self.overlap:.4f} of the baseline's lists, over the {self.shared_users:,} users in both"
        shift = "none, since a result has no scores" if self.score_shift is None else f"{self.score_shift:.4f}"
        return [*facts, ("overlap", overlap), ("score shift", shift)]

    def _metric_text(self, name: str) -> str:
        text = f"{getattr(self, name):.4f}"
        if name in self.differences:
            mean, low, high = self.differences[name]
            interval = f"95% interval {low:+.4f} to {high:+.4f}"
            text += f", {mean:+.4f} on the baseline's {self.baseline[name]:.4f} ({interval})"
        return text

    @property
    def _has_plots(self) -> bool:
        return bool(self.hit_rates or self.score_curves)

    def plot(self) -> Any:
        """A matplotlib figure of the hits by rank, the differences and the scores. It needs the `notebook` extra."""
        if not self._has_plots:
            raise ValueError("there is nothing to plot without labels, or a baseline with scores")
        return plot_evaluation(self.hit_rates, self.baseline_hit_rates, self.differences, self.score_curves)

    def _repr_html_(self) -> str:
        table = super()._repr_html_()
        if not self._has_plots:
            return table
        try:
            return table + figure_as_html(self.plot(), "Plots of the evaluation")
        except ImportError:  # the table needs no matplotlib
            return table


def evaluation_from(question: Question, sums: Sums, distinct_items: int, labels_skipped: int) -> Evaluation:
    """Turn the sums over all users into means. The scores are compared apart."""
    assert question.k
    users = sums.labelled_users
    found: dict[str, Any] = {}
    if question.labels_name:
        found |= dict(zip(METRICS, (sums.result / users).tolist(), strict=True))
        found["users"] = users
        found["users_without_list"] = users - sums.listed_users
        found["labels_skipped"] = labels_skipped
        found["hit_rates"] = (sums.hits_by_rank[: question.k] / users).tolist()
    if question.baseline:
        found["shared_users"] = sums.shared_users
        found["overlap"] = sums.overlap / sums.shared_users if sums.shared_users else None
    if sums.listed_in_baseline:
        found["baseline"] = dict(zip(METRICS, (sums.baseline / users).tolist(), strict=True))
        found["baseline_hit_rates"] = (sums.baseline_hits_by_rank[: question.k] / users).tolist()
        totals = zip(METRICS, (sums.result - sums.baseline).tolist(), sums.squared_differences.tolist(), strict=True)
        found["differences"] = {name: paired_difference(total, squares, users) for name, total, squares in totals}
    return Evaluation(k=question.k, lists=sums.lists, distinct_items=distinct_items, **found)
