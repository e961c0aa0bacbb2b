"""Finds the input files in which the filter is false for every row, so that a job need not read them."""

from collections.abc import Mapping, Sequence

from hedgerow.config.job_file import JobSpec
from hedgerow.errors import DataError
from hedgerow.expressions.expression import Expression
from hedgerow.expressions.truths import FALSE
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.tables.declared_types import convert
from hedgerow.tables.footers import Footer


def part_by_filter(job: JobSpec, pipeline: Pipeline, footers: Sequence[Footer]) -> tuple[list[Footer], list[Footer]]:
    """The files to read, and those that the filter rules out by their folders' keys or their table's partitions."""
    # These count rows before the filter drops any, and skipping a file must change no figure and no gate.
    counts_every_row = job.catalogue or job.lookups or job.exclude or job.checks.max_repeated_pairs is not None
    if counts_every_row or not pipeline.filter:
        return list(footers), []
    requirements = [_Requirement(expression, job.input.types) for expression in pipeline.filter.requirements()]
    to_read = []
    ruled_out = []
    for footer in footers:
        if any(requirement.fails_throughout(footer) for requirement in requirements):
            ruled_out.append(footer)
        else:
            to_read.append(footer)
    return to_read, ruled_out


class _Requirement:
    """A part of the filter that every row must meet. It is evaluated once for all files with the same values."""

    def __init__(self, expression: Expression, declared_types: Mapping[str, str]) -> None:
        self._expression = expression
        self._declared_types = declared_types
        self._is_false_for: dict[tuple[object, ...], bool] = {}

    def fails_throughout(self, footer: Footer) -> bool:
        """Whether it uses only columns that have one value in the whole file, and is false for those values."""
        names = self._expression.names
        if not footer.constant_columns.issuperset(names):
            return False
        values = tuple(footer.file.value_of(name)[0] for name in names)
        if values not in self._is_false_for:
            self._is_false_for[values] = self._is_false_in(footer)
        return self._is_false_for[values]

    def _is_false_in(self, footer: Footer) -> bool:
        """A null does not count, since the rest of the filter decides whether its rows are dropped by a null."""
        names = self._expression.names
        try:
            columns = {name: convert(name, footer.file.value_of(name), self._declared_types) for name in names}
            return bool(self._expression.truths(columns, rows=1)[0] == FALSE)
        except DataError:
            return False  # reading the file raises it again, with the file's name
