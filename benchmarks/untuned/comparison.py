"""A row of the table of untuned cases."""

from typing import NamedTuple

from benchmarks.measure import print_header, print_row, ratio


class Comparison(NamedTuple):
    """What hedgerow takes for a case, and what something else takes in the same run."""

    case: str
    against: str
    ours: float
    theirs: float
    unit: str


def print_table(comparisons):
    """Prints the comparisons, worst first."""
    print_header("Case", "Against", "hedgerow", "The other", "Unit", "Times as fast")
    for row in sorted(comparisons, key=lambda row: row.theirs / row.ours):
        print_row(row.case, row.against, _figure(row.ours), _figure(row.theirs), row.unit, ratio(row.theirs, row.ours))


def _figure(value):
    return ratio(value, 1)
