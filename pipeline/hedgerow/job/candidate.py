"""One candidate's fate and its causes, as `hedgerow explain --item` shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hedgerow.display import Facts, Shown

SHOWN_FEATURES = 20  # of each model
LONGEST_BAR = 30
WIDEST_VALUE = 24  # a longer value is shown whole, but the others are not padded to it


class FeatureValue(NamedTuple):
    name: str
    value: str  # in its usual text, which is empty for a null
    contribution: float | None  # None unless the row was scored, by a model that can be explained


@dataclass(frozen=True)
class ModelView:
    """What one model saw of the candidate, and made of it."""

    features: Sequence[FeatureValue]  # those that its trees test, from the largest contribution down
    prediction: float | None = None
    bias: float | None = None  # with the contributions, it adds up to the raw score
    refusal: str = ""  # why the model cannot be explained, if it cannot

    def summary(self) -> str:
        if self.prediction is None:
            return "not scored"
        if self.bias is None:
            return f"{self.prediction:.6g}; {self.refusal}"
        raw_score = self.bias + sum(feature.contribution or 0 for feature in self.features)
        return f"{self.prediction:.6g}, from a raw score of {raw_score:.6g}, which is {self.bias:.6g} on average"

    def feature_facts(self, most: int | None) -> Facts:
        """A line for each of the first features, with its value, its contribution and a bar; and one for the rest."""
        shown = self.features[:most]
        if rest := self.features[len(shown) :]:
            total = None if self.bias is None else sum(feature.contribution or 0 for feature in rest)
            shown = [*shown, FeatureValue(f"{len(rest):,} more", "...", total)]
        values = [feature.value or "null" for feature in shown]
        width = min(WIDEST_VALUE, max(map(len, values), default=0))
        largest = max((abs(feature.contribution or 0) for feature in shown), default=0)
        return [
            (f"  {feature.name}", f"{value:<{width}}  {_with_bar(feature.contribution, largest)}".rstrip())
            for feature, value in zip(shown, values, strict=True)
        ]


@dataclass(frozen=True, repr=False)
class Candidate(Shown):
    """What `Job.explain` gives for one item. Print it, or show it in a notebook.

    Attributes:
        keys: The text of its group and item, by their columns' names.
        fate: What became of it, such as "kept" or "filtered out". If its rows met different fates, they are
            joined with "; ", as in "kept; repeats its item".
        rank: Its place among its user's candidates, if it has one.
        score: None if it was not scored.
        models: For each model, its `prediction`, its `bias`, and `features`: a name, a value and a contribution each.
    """

    keys: Mapping[str, str]
    fate: str
    rank: int | None
    score: float | None
    models: Mapping[str, ModelView]

    def facts(self, most_features: int | None = SHOWN_FEATURES) -> Facts:
        facts = [*self.keys.items(), ("fate", self.fate)]
        if self.rank is not None:
            facts.append(("rank", f"{self.rank:,}"))
        if self.score is not None:
            facts.append(("score", f"{self.score:.6g}"))
        for name, view in self.models.items():
            facts.append((f"model {name}", view.summary()))
            facts += view.feature_facts(most_features)
        return facts


def _with_bar(contribution: float | None, largest: float) -> str:
    if contribution is None:
        return ""
    length = round(LONGEST_BAR * abs(contribution) / largest) if largest else 0
    mark = "+" if contribution > 0 else "-"
    return f"{contribution:>+#10.4g}  {mark * length}"
