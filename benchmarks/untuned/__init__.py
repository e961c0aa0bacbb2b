"""Models, frames and layouts unlike the reference workload's, each beside its best alternative, in one table.

Every module here but `comparison` has a function `comparisons(folder)`, which yields its rows of the table.
"""

import importlib
import pkgutil

from benchmarks.untuned.comparison import print_table


def main(folder):
    comparisons = []
    for module in pkgutil.iter_modules(__path__):
        if module.name != "comparison":
            comparisons += importlib.import_module(f"{__name__}.{module.name}").comparisons(folder)
    print_table(comparisons)
