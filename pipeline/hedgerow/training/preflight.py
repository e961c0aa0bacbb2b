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
    """The input and any validation, and whether each feature is a category. One error has all that is wrong."""
    source = spec.input
    tables = [open_table(own.path, None, source.types, problems) for own in (source, spec.validation) if own]
    with problems.gather():
        check_output(spec.output.path, tables)
    if not tables[0].footers:
        problems.raise_any()
    if tables[0].rows > MOST_ROWS:
        problems.add(DataError(f"the input has {tables[0].rows:,} rows, and the limit is {MOST_ROWS:,}; sample it"))
    if spec.validation and (
        shared := {own.path.resolve() for own in tables[0].files} & {own.path.resolve() for own in tables[1].files}
    ):
        problems.add(ConfigError(f"{min(map(str, shared))} is in both the input and the validation; keep them apart"))

    types, names = tables[0].columns.types, _feature_names(source, tables[0], problems)
    marked = {*source.categorical, *with_retries(partial(pandas_categories, tables[0].footers[0].file))}
    is_category = {name: name in marked or _holds_labels(types.get(name, pa.null())) for name in names}
    for table in tables:
        for name, role in (source.label, "the label"), (source.weight, "the weight"):
            if name:
                table.columns.require(name, role, _number_fault, problems)
        for name, own in is_category.items():
            table.columns.require(name, "a feature", partial(_feature_fault, own), problems)
    for name in filter(is_category.get, names):
        with problems.gather():
            common_type(name, tables[0].columns.types_of(name), is_key=False)
    problems.raise_any()
    return tables, is_category


def _feature_names(source: Examples, table: StoredTable, problems: Problems) -> Sequence[str]:
    known, targets = table.columns.types, {source.label, source.weight}
    for key, listed in ("exclude", source.exclude), ("categorical", source.categorical), ("types", source.types):
        for name in (name for name in listed if name not in known):
            problems.add(ConfigError(f"input.{key} names '{name}', which is not a column{suggestion(name, known)}"))
    # A folder's date would be new in every later job, and pandas's index is only a row's number.
    folders = {key for file in table.files for key in file.hive_keys}
    indexes = {footer.index_name for footer in table.footers}
    left_out = folders | indexes | targets
    usual = [name for name in known if name not in left_out and not name.startswith("__index_level_")]
    names = [name for name in source.features or usual if name not in source.exclude]
    if source.label == source.weight or targets.intersection(names):
        problems.add(ConfigError("the label, the weight and the features must all be different columns"))
    if not names:
        problems.add(ConfigError("the input has no column left to be a feature"))
    for name, count in Counter(name.replace(" ", "_") for name in names).items():
        if count > 1 or not name or not name.isprintable():
            reason = "more than one feature would have" if count > 1 else "no feature can have"
            problems.add(ConfigError(f"in a LightGBM model, {reason} the name {name!r}; rename or exclude it"))
    return names


def _holds_labels(kind: pa.DataType) -> bool:
    return is_text(kind) or is_uuid(kind)


def _number_fault(kind: pa.DataType) -> str | None:
    return None if is_number(kind) else f"is {kind}, but must be numbers or booleans"


def _feature_fault(is_category: bool, kind: pa.DataType) -> str | None:
    if _holds_labels(kind) and not is_category:
        return "holds strings here, but numbers elsewhere; declare its type in input.types"
    fault = type_fault(Column("", categories=(0,)), kind)
    return fault and f"{fault}, or else list it in input.exclude"
