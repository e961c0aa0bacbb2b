"""Checks on a whole result, before it is published. Null keys and NaN scores stop a run sooner, as rows are scored."""

from hedgerow.errors import DataError, Problems, some_of
from hedgerow.graph.outcome import Outcome
from hedgerow.ranking.scoring import Scoring
from hedgerow.ranking.tally import Tally


def check_gates(outcome: Outcome, scoring: Scoring) -> None:
    problems = Problems()
    if not outcome.rows_out:
        problems.add(DataError(f"the result is empty: the filter dropped all {outcome.tally.filtered:,} rows"))
    check_matches(outcome.tally, scoring, problems)
    problems.raise_any()


def check_matches(tally: Tally, scoring: Scoring, problems: Problems) -> None:
    """A column or a lookup of which nothing matches is nearly always the wrong one, or in the wrong form."""
    for at, column in enumerate(scoring.predictor.features.columns):
        if (unseen := tally.categories.unseen[at]) and not tally.categories.matched[at]:
            known = f" ({some_of(map(repr, column.categories))})" if column.categories else ""
            problems.add(
                DataError(
                    f"none of the {unseen:,} values of column '{column.name}' is among the model's categories{known}; "
                    "the column must hold the values that the model was trained on, not their codes"
                )
            )
    for at, shape in enumerate(lookup.shape for lookup in scoring.lookups):
        if (absent := tally.lookups.unseen[at]) and not tally.lookups.matched[at]:
            problems.add(DataError(f"the lookup {shape.name} has no row for the {shape.key} of any of {absent:,} rows"))
