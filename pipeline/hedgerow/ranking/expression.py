"""The `score` expression. It is parsed with Python's grammar and evaluated here, never by `eval`."""

import ast
from collections.abc import Mapping

import numpy as np

from hedgerow.errors import ConfigError

MOST_CHARACTERS, MOST_DEPTH = 10_000, 200

_OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}


class Expression:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.names: list[str] = []
        if len(text) > MOST_CHARACTERS:
            raise ConfigError(f"score: it is longer than the limit of {MOST_CHARACTERS:,} characters")
        try:
            self._root = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ConfigError(f"score: cannot read '{self.text[:80]}': {getattr(error, 'msg', error)}") from None
        self._check(self._root, 0)

    def _check(self, node: ast.expr, depth: int) -> None:
        if depth > MOST_DEPTH:
            raise ConfigError(f"score: it nests more than {MOST_DEPTH} operations deep")
        match node:
            case ast.Name(name):
                self.names += [] if name in self.names else [name]
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e308:
                pass
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                self._check(left, depth + 1)
                self._check(right, depth + 1)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                self._check(operand, depth + 1)
            case _:
                part = ast.get_source_segment(self.text, node)
                raise ConfigError(f"score: '{part}' is not allowed; use models, columns, numbers, + - * / and brackets")

    def evaluate(self, values: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """In float64 throughout."""

        def value_of(node: ast.expr) -> np.ndarray:
            match node:
                case ast.Name(name):
                    return values[name].astype(np.float64, copy=False)
                case ast.BinOp(left, operator, right):
                    return _OPERATORS[type(operator)](value_of(left), value_of(right))
                case ast.UnaryOp(sign, operand):
                    return _OPERATORS[type(sign)](value_of(operand))
            return np.array(ast.literal_eval(node), np.float64)

        with np.errstate(all="ignore"):
            return np.broadcast_to(value_of(self._root), rows)
