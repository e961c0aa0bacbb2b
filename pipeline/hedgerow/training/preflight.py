"""Checks the inputs' footers and the output, and settles the features, before any row is read."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from hedgerow.config.training_file import Examples, TrainSpec
from hedgerow.errors import ConfigError, DataError, Problems, suggestion
from hedgerow.features.columns import type_fault
from hedgerow.forests.forest import Column
from hedgerow.tables.columns import common_type
from hedgerow.tables.footers import pandas_categories
from hedgerow.tables.retries import with_retries
from hedgerow.tables.stored import StoredTable, open_table
from hedgerow.training.histograms import MOST_ROWS
from hedgerow.training.model_file import check_output
from hedgerow.values.arrays import is_text
from hedgerow.values.numbers import is_number
from hedgerow.values.uuids import is_uuid


def preflight(spec: TrainSpec, problems: Problems) -> tuple[list[StoredTable], dict[str, bool]]:
    """Gives the input's table and any validation's, and whether each feature is a category.

    It raises one error that lists all that is wrong, with what `problems` already holds.
    """
    source = spec.input
    training = open_table(source.path, None, source.types, problems)
    tables = [training]
    if spec.validation:
        tables.append(open_table(spec.validation.path, None, source.types, problems))
    with problems.gather():
        check_output(spec.output.path, tables)
    if not training.footers:
        problems.raise_any()
    if training.rows > MOST_ROWS:
        problems.add(DataError(f"the input has {training.rows:,} rows, and the limit is {MOST_ROWS:,}; sample it"))
    if spec.validation:
        _check_apart(training, tables[1], problems)

    names = _feature_names(source, training, problems)
    marked = {*source.categorical, *with_retries(partial(pandas_categories, training.footers[0].file))}
    types = training.columns.types
    is_category = {name: name in marked or _is_always_category(types.get(name, pa.null())) for name in names}
    for table in tables:
        table.columns.require(source.label, "the label", _number_fault, problems)
        if source.weight:
            table.columns.require(source.weight, "the weight", _number_fault, problems)
        for name in is_category:
            table.columns.require(name, "a feature", partial(_feature_fault, is_category=is_category[name]), problems)
    for name in names:
        if is_category[name]:
            with problems.gather():
                common_type(name, training.columns.types_of(name), is_key=False)
    problems.raise_any()
    return tables, is_category


def _check_apart(training: StoredTable, validation: StoredTable, problems: Problems) -> None:
    shared = {file.path.resolve() for file in training.files} & {file.path.resolve() for file in validation.files}
    if shared:
        problems.add(ConfigError(f"{min(map(str, shared))} is in both the input and the validation; keep them apart"))


def _feature_names(source: Examples, table: StoredTable, problems: Problems) -> Sequence[str]:
    """Gives the columns to train on, in order, and notes any name that the training file or a model cannot have."""
    known = table.columns.types
    for key, listed in ("exclude", source.exclude), ("categorical", source.categorical), ("types", source.types):
        for name in listed:
            if name not in known:
                problems.add(ConfigError(f"input.{key} names '{name}', which is not a column{suggestion(name, known)}"))

    # A folder's date would be new in every later job, and pandas's index is only a row's number.
    folders = {key for file in table.files for key in file.hive_keys}
    indexes = {footer.index_name for footer in table.footers}
    targets = {source.label, source.weight}
    left_out = folders | indexes | targets
    by_default = [name for name in known if name not in left_out and not name.startswith("__index_level_")]
    names = [name for name in source.features or by_default if name not in source.exclude]

    if source.label == source.weight or targets.intersection(names):
        problems.add(ConfigError("the label, the weight and the features must all be different columns"))
    if not names:
        problems.add(ConfigError("the input has no column left to be a feature"))
    names_in_model = Counter(name.replace(" ", "_") for name in names)
    for name, count in names_in_model.items():
        if count > 1 or not name or not name.isprintable():
            reason = "more than one feature would have" if count > 1 else "no feature can have"
            problems.add(ConfigError(f"in a LightGBM model, {reason} the name {name!r}; rename or exclude it"))
    return names


def _is_always_category(kind: pa.DataType) -> bool:
    return is_text(kind) or is_uuid(kind)


def _number_fault(kind: pa.DataType) -> str | None:
    return None if is_number(kind) else f"is {kind}, but must be numbers or booleans"


def _feature_fault(kind: pa.DataType, *, is_category: bool) -> str | None:
    """Says why a column of this type cannot be the feature, if it cannot."""
    if _is_always_category(kind) and not is_category:
        return "holds strings here, but numbers elsewhere; declare its type in input.types"
    any_category = Column("", categories=(0,))  # which takes the most types
    fault = type_fault(any_category, kind)
    return fault and f"{fault}, or else list it in input.exclude"
