"""Checks on a whole result, before it is published. Null keys and NaN scores stop a run sooner, as rows are scored."""

from collections.abc import Sequence

from hedgerow.errors import DataError, Problems, some_of
from hedgerow.forests.forest import Column
from hedgerow.graph.tasks import Outcome


def check_gates(outcome: Outcome, columns: Sequence[Column]) -> None:
    problems, counts = Problems(), outcome.categories
    if not outcome.rows_out:
        problems.add(DataError("the result is empty"))
    for at, unseen in counts.unseen.items():
        if unseen and not counts.matched[at]:
            known = some_of(map(repr, columns[at].categories or ()))
            problems.add(
                DataError(
                    f"none of the {unseen:,} values of column '{columns[at].name}' is among the model's categories "
                    f"({known}); the column must hold the values that the model was trained on, not their codes"
                )
            )
    problems.raise_any()
