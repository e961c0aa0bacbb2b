"""`score` and `filter`. They are parsed with Python's grammar and evaluated by `terms`, never by `eval`."""

import ast
import re
from collections.abc import Collection
from functools import reduce
from typing import Any

import numpy as np

from hedgerow.errors import ConfigError, suggestion
from hedgerow.ranking.functions import FUNCTIONS, OPERATORS, both, either
from hedgerow.ranking.terms import Call, Columns, Comparison, IsNull, Literal, Name, Remainder, Term

MOST_CHARACTERS, MOST_DEPTH = 10_000, 100

_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_WORDS = {"true": 1.0, "false": 0.0}


class Expression:
    def __init__(self, key: str, text: str, declared: Collection[str] = ()) -> None:
        """`key` names it in errors. The `declared` columns have a unit, so that a time among them is a number."""
        self._key, self.text, self._declared = key, text.strip(), declared
        self.names: list[str] = []
        if len(text) > MOST_CHARACTERS:
            raise self._error(f"it is longer than the limit of {MOST_CHARACTERS:,} characters")
        self._source = re.sub(r"\s*\n\s*", " ", self.text)  # YAML may spread it over lines
        try:
            root = ast.parse(self._source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._error(f"cannot read '{self.text[:80]}': {getattr(error, 'msg', error)}") from None
        self._root = self._term(root, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self._key, self.text, self._declared)

    def evaluate(self, columns: Columns, rows: int) -> np.ndarray:
        """In float64, with NaN for null."""
        try:
            with np.errstate(all="ignore"):
                return np.broadcast_to(self._root.numbers(columns), rows)
        except ConfigError as error:
            raise self._error(str(error)) from None

    def _error(self, message: str) -> ConfigError:
        return ConfigError(f"{self._key}: {message}")

    def _term(self, node: ast.expr, depth: int) -> Term:
        if depth > MOST_DEPTH:
            raise self._error(f"it nests more than {MOST_DEPTH} operations deep")

        def terms(*nodes: ast.expr) -> tuple[Term, ...]:
            return tuple(self._term(own, depth + 1) for own in nodes)

        match node:
            case ast.Name(word) if word in _WORDS:
                return Literal(_WORDS[word])
            case ast.Name(name) | ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                self.names += [] if name in self.names else [name]
                return Name(name, counts_time=name in self._declared)
            case ast.Constant(str(text)):
                return Literal(text)
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e308:
                return Literal(number)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))) if abs(number) < 1e308:
                return Literal(-number)
            case ast.BinOp(left, ast.Mod(), ast.Constant(int(divisor))) if 0 < divisor < 2**53:
                return Remainder(terms(left)[0], divisor)
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return Call(OPERATORS[type(operator)], terms(left, right))
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return Call(OPERATORS[type(sign)], terms(operand))
            case ast.BoolOp(joiner, values):
                return _all_of(OPERATORS[type(joiner)], terms(*values))
            case ast.IfExp(test, chosen, otherwise):
                return Call(FUNCTIONS["where"][0], terms(test, chosen, otherwise))
            case ast.Call(ast.Name("is_null"), [argument], []):
                return IsNull(*terms(argument))
            case ast.Compare(left, [ast.Is() | ast.IsNot() as sense], [ast.Constant(None) | ast.Name("null")]):
                return _negated(IsNull(*terms(left)), isinstance(sense, ast.IsNot))
            case ast.Compare(left, [ast.In() | ast.NotIn() as sense], [ast.Tuple(options) | ast.List(options)]) if (
                options
            ):
                subject, *choices = terms(left, *options)
                found = _all_of(either, tuple(Comparison("eq", subject, choice) for choice in choices))
                return _negated(found, isinstance(sense, ast.NotIn))
            case ast.Compare(left, signs, others) if all(type(sign) in _COMPARISONS for sign in signs):
                sides, kinds = terms(left, *others), [_COMPARISONS[type(sign)] for sign in signs]
                return _all_of(both, tuple(map(Comparison, kinds, sides, sides[1:])))
            case ast.Call(ast.Name(name), arguments, []):
                return Call(self._function(name, len(arguments)), terms(*arguments))
        has_bits = isinstance(getattr(node, "op", None), ast.BitAnd | ast.BitOr | ast.Invert | ast.BitXor)
        hint = "; write and, or, not and ** in place of & | ~ and ^" if has_bits else ""
        raise self._error(f"'{ast.get_source_segment(self._source, node)}' is not allowed{hint}")

    def _function(self, name: str, given: int) -> Any:
        if name not in FUNCTIONS:
            known = [*FUNCTIONS, "is_null", "col"]
            raise self._error(f"there is no function '{name}'{suggestion(name, known) or ': ' + ', '.join(known)}")
        function, wanted = FUNCTIONS[name]
        if given != wanted and (wanted or given < 2):
            raise self._error(f"{name} takes {wanted or 'two or more'} arguments, not {given}")
        return function


def _all_of(join: Any, terms: tuple[Term, ...]) -> Term:
    return Call(lambda *truths: reduce(join, truths), terms)


def _negated(term: Term, negate: bool) -> Term:
    return Call(OPERATORS[ast.Not], (term,)) if negate else term
