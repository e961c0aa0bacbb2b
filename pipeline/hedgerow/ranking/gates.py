"""Checks on a whole result, before it is published. Null keys and NaN scores stop a run sooner, as rows are scored."""

from collections.abc import Collection, Mapping, Sequence

from hedgerow.cluster.outcome import Outcome
from hedgerow.config.job_file import Checks
from hedgerow.config.loader import validated
from hedgerow.errors import ConfigError, DataError, Problems, some_of, suggestion
from hedgerow.features.columns import MatchCounts
from hedgerow.forests.forest import Column
from hedgerow.ranking.pipeline import Scoring
from hedgerow.ranking.tally import Tally

USUAL_UNSEEN_SHARE = 0.9  # more is nearly always a wrong column, or its wrong form


def notebook_checks(given: Mapping[str, object] | None, taker: str, known: Sequence[str]) -> Checks:
    """The `checks=` of a Python call, which takes only some of a job's."""
    checks = validated(Checks, "checks", given or {})
    if checks.model_fields_set.difference(known):
        raise ConfigError(f"of a job's checks, {taker} takes only {' and '.join(known)}")
    return checks


def check_names(checks: Checks, scoring: Scoring, problems: Problems) -> None:
    """A limit on a mistyped column would be a check that cannot fail."""
    lookup_keys = {lookup.shape.key for lookup in scoring.lookups}
    check_column_names(checks, scoring.predictor.features.columns, lookup_keys, problems)
    if checks.min_users and not scoring.layout.k:
        problems.add(ConfigError("checks.min_users needs top_k, since only a ranking counts users"))
    if checks.max_repeated_pairs is not None and len(set(scoring.layout.keys) & set(scoring.needed_columns)) < 2:
        problems.add(
            ConfigError("checks.max_repeated_pairs needs input.group and input.item, among the candidates' columns")
        )


def check_column_names(
    checks: Checks, columns: Sequence[Column], lookup_keys: Collection[str], problems: Problems
) -> None:
    known = {
        "max_null_share": {column.name for column in columns},
        "max_unseen_share": {column.name for column in columns if knows_its_values(column)},
        "max_absent_share": set(lookup_keys),
    }
    for key, names in known.items():
        limits = getattr(checks, key)
        if isinstance(limits, Mapping):
            for name in limits.keys() - names:
                hint = suggestion(name, names) or f"; it can limit {some_of(sorted(names)) or 'nothing here'}"
                problems.add(ConfigError(f"checks.{key} cannot apply to '{name}'{hint}"))


def knows_its_values(column: Column) -> bool:
    """Whether the model tells which values it met in training."""
    return column.categories is not None or column.seen_hashes is not None


def limit_for(checks: Checks, key: str, name: str) -> float | None:
    """The share that a check allows in this column, if the user has set one."""
    limits = getattr(checks, key)
    return limits.get(name) if isinstance(limits, Mapping) else limits


def check_gates(checks: Checks, outcome: Outcome, scoring: Scoring) -> None:
    problems, tally = Problems(), outcome.tally
    if not outcome.rows_out and checks.min_users != 0:
        by_null = f", {tally.filtered_by_null:,} of them because it was null" if tally.filtered_by_null else ""
        problems.add(DataError(f"the result is empty: the filter dropped all {tally.filtered:,} rows{by_null}"))
    elif outcome.groups < (checks.min_users or 0):
        problems.add(
            DataError(f"the result has {outcome.groups:,} users, and checks.min_users is {checks.min_users:,}")
        )
    if outcome.repeated_pairs > (checks.max_repeated_pairs or 0):
        limit = f"checks.max_repeated_pairs is {checks.max_repeated_pairs:,}"
        problems.add(DataError(f"{outcome.repeated_pairs:,} rows repeat another's user and item, and {limit}"))
    scored_rows = outcome.rows_in - tally.filtered
    for name, nulls in tally.nulls.items():
        _check_share(checks, "max_null_share", name, nulls, scored_rows, "rows have no value", problems)
    check_matches(checks, tally, scoring, problems)
    problems.raise_any()


def check_matches(checks: Checks, tally: Tally, scoring: Scoring, problems: Problems) -> None:
    """Whether enough values were among the models' categories, and enough keys in the lookups."""
    for position, column in enumerate(scoring.predictor.features.columns):
        check_unseen(checks, column, tally.categories, position, problems)
    for position, lookup in enumerate(scoring.lookups):
        shape = lookup.shape
        absent = tally.lookups.unseen[position]
        total = absent + tally.lookups.matched[position]
        if limit_for(checks, "max_absent_share", shape.key) is not None:
            _check_share(
                checks, "max_absent_share", shape.key, absent, total, f"keys are not in {shape.name}", problems
            )
        elif absent and absent == total:
            problems.add(DataError(f"the lookup {shape.name} has no row for the {shape.key} of any of {absent:,} rows"))


def check_unseen(checks: Checks, column: Column, counts: MatchCounts, position: int, problems: Problems) -> None:
    unseen = counts.unseen[position]
    total = unseen + counts.matched[position]
    if limit_for(checks, "max_unseen_share", column.name) is not None:
        _check_share(checks, "max_unseen_share", column.name, unseen, total, "values are unseen", problems)
    elif unseen and unseen / total > USUAL_UNSEEN_SHARE:
        share = f"only {total - unseen:,}" if unseen < total else "none"
        known = f" ({some_of(map(repr, column.categories))})" if column.categories else ""
        problems.add(
            DataError(
                f"{share} of the {total:,} values of column '{column.name}' can be found among the model's "
                f"categories{known}; it must hold the values that the model was trained on, not their codes, unless "
                "checks.max_unseen_share allows this"
            )
        )


def _check_share(checks: Checks, key: str, name: str, count: int, total: int, what: str, problems: Problems) -> None:
    limit = limit_for(checks, key, name)
    if limit is not None and count and count / total > limit:
        share = f"{count:,} of {total:,} {what} ({count / total:.2%})"
        problems.add(DataError(f"in column '{name}', {share}, and checks.{key} is {limit}"))
