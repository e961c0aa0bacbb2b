"""`and`, `or` and `not`, by SQL's rules: false and null is false, and true or null is true."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from hedgerow.expressions.terms import Columns, Term, Test


@dataclass(frozen=True)
class And(Test):
    arguments: tuple[Term, ...]

    def truths(self, columns: Columns) -> np.ndarray:
        return np.asarray(reduce(np.minimum, (argument.truths(columns) for argument in self.arguments)))


@dataclass(frozen=True)
class Or(Test):
    arguments: tuple[Term, ...]

    def truths(self, columns: Columns) -> np.ndarray:
        return np.asarray(reduce(np.maximum, (argument.truths(columns) for argument in self.arguments)))


@dataclass(frozen=True)
class Not(Test):
    argument: Term

    def truths(self, columns: Columns) -> np.ndarray:
        return np.asarray(-self.argument.truths(columns))
