"""Checks on a whole result, before it is published. Null keys and NaN scores stop a run sooner, as rows are scored."""

from collections.abc import Mapping

from hedgerow.errors import ConfigError, DataError, Problems, some_of, suggestion
from hedgerow.graph.outcome import Outcome
from hedgerow.job.schema import Checks
from hedgerow.ranking.scoring import Scoring
from hedgerow.ranking.tally import Tally


def check_names(checks: Checks, scoring: Scoring, problems: Problems) -> None:
    """A limit on a mistyped column would be a check that cannot fail."""
    features = scoring.predictor.features.columns
    known = {
        "max_null_share": {own.name for own in features},
        "max_unseen_share": {own.name for own in features if own.categories is not None or own.seen_hashes is not None},
        "max_absent_share": {own.shape.key for own in scoring.lookups},
    }
    for key, names in known.items():
        for name in limits.keys() - names if isinstance(limits := getattr(checks, key), Mapping) else ():
            hint = suggestion(name, names) or f"; it can limit {some_of(sorted(names)) or 'nothing in this job'}"
            problems.add(ConfigError(f"checks.{key} cannot apply to '{name}'{hint}"))
    if checks.min_users and not scoring.layout.k:
        problems.add(ConfigError("checks.min_users needs top_k, since only a ranking counts users"))
    if checks.max_repeated_pairs is not None and len(set(scoring.layout.keys) & set(scoring.needed_columns)) < 2:
        problems.add(
            ConfigError("checks.max_repeated_pairs needs input.group and input.item, among the candidates' columns")
        )


def check_gates(checks: Checks, outcome: Outcome, scoring: Scoring) -> None:
    problems, tally = Problems(), outcome.tally
    if not outcome.rows_out and checks.min_users != 0:
        problems.add(DataError(f"the result is empty: the filter dropped all {tally.filtered:,} rows"))
    elif outcome.groups < (checks.min_users or 0):
        problems.add(
            DataError(f"the result has {outcome.groups:,} users, and checks.min_users is {checks.min_users:,}")
        )
    if outcome.repeated_pairs > (checks.max_repeated_pairs or 0):
        limit = f"checks.max_repeated_pairs is {checks.max_repeated_pairs:,}"
        problems.add(DataError(f"{outcome.repeated_pairs:,} rows repeat another's user and item, and {limit}"))
    for name, nulls in tally.nulls.items():
        _check_share(
            checks, "max_null_share", name, nulls, outcome.rows_in - tally.filtered, "rows have no value", problems
        )
    check_matches(checks, tally, scoring, problems)
    problems.raise_any()


def check_matches(checks: Checks, tally: Tally, scoring: Scoring, problems: Problems) -> None:
    """Unless a limit is set, only a total mismatch fails: that is nearly always a wrong column, or its wrong form."""
    for at, column in enumerate(scoring.predictor.features.columns):
        unseen, matched = tally.categories.unseen[at], tally.categories.matched[at]
        limited = _check_share(
            checks, "max_unseen_share", column.name, unseen, unseen + matched, "values are unseen", problems
        )
        if unseen and not matched and not limited:
            known = f" ({some_of(map(repr, column.categories))})" if column.categories else ""
            problems.add(
                DataError(
                    f"none of the {unseen:,} values of column '{column.name}' is among the model's categories{known}; "
                    "it must hold the values that the model was trained on, not their codes, unless "
                    "checks.max_unseen_share allows this"
                )
            )
    for at, shape in enumerate(lookup.shape for lookup in scoring.lookups):
        absent, matched, what = tally.lookups.unseen[at], tally.lookups.matched[at], f"keys are not in {shape.name}"
        limited = _check_share(checks, "max_absent_share", shape.key, absent, absent + matched, what, problems)
        if absent and not matched and not limited:
            problems.add(DataError(f"the lookup {shape.name} has no row for the {shape.key} of any of {absent:,} rows"))


def _check_share(checks: Checks, key: str, name: str, count: int, total: int, what: str, problems: Problems) -> bool:
    """Whether there is a limit for the column."""
    limits = getattr(checks, key)
    limit = limits.get(name) if isinstance(limits, Mapping) else limits
    if limit is not None and count and count / total > limit:
        share = f"{count:,} of {total:,} {what} ({count / total:.2%})"
        problems.add(DataError(f"in column '{name}', {share}, and checks.{key} is {limit}"))
    return limit is not None
