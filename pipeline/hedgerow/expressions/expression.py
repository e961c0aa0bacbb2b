"""`score` and `filter`. They are parsed with Python's grammar and evaluated by `terms`, never by `eval`."""

import ast
import operator
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError, DataError, suggestion
from hedgerow.expressions.comparisons import Comparison, Membership
from hedgerow.expressions.functions import CHAINED_FUNCTIONS, FUNCTIONS, OPERATORS, both, either
from hedgerow.expressions.source import as_one_line
from hedgerow.expressions.terms import Call, Chain, Columns, IsNull, Literal, Name, Term, WholeDivision
from hedgerow.values.arrays import from_numpy
from hedgerow.values.indexed import Indexed

MOST_DEPTH = 100
LARGEST_NUMBER = 10**308

_COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_WHOLE_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
}
_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
_WORDS = {"true": 1, "false": 0}


class Expression:
    def __init__(self, key: str, text: str, declared: Collection[str] = ()) -> None:
        """`key` names it in errors. The `declared` columns have a unit, so that a time among them is a number."""
        self._key = key
        self._declared = declared
        try:
            self.text = as_one_line(text)
            parser = _Parser(self.text, declared)
            self._root = parser.term(_syntax_tree(self.text), depth=0, exact=False)
        except ValueError as error:
            raise ConfigError(f"{key}: {error}") from None
        self.names = list(parser.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self._key, self.text, self._declared)

    def evaluate(self, columns: Columns, rows: int) -> np.ndarray:
        """In float64, with NaN for null."""
        try:
            with np.errstate(all="ignore"):
                return np.broadcast_to(self._root.numbers(columns), rows)
        except (ConfigError, DataError) as error:
            raise type(error)(f"{self._key}: {error}") from None

    def values(self, columns: Columns, rows: int) -> pa.Array:
        """In float64, or in their own type if the expression only picks among values. Null is never NaN."""
        picked = self._root.stored(columns)
        if picked is None or pa.types.is_floating(picked.type):
            numbers = self.evaluate(columns, rows)
            return pc.if_else(from_numpy(np.isnan(numbers)), pa.nulls(rows, pa.float64()), from_numpy(numbers))
        if len(picked) != rows:
            picked = Indexed(picked, np.zeros(rows, np.int32)).copied()
        return picked.cast(_LARGE.get(picked.type, picked.type))


def _syntax_tree(text: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"cannot read '{text[:80]}': {getattr(error, 'msg', error)}") from None


class _Parser:
    """Turns Python's syntax tree into terms, and raises `ValueError` for what the language lacks."""

    def __init__(self, line: str, declared: Collection[str]) -> None:
        self._line = line.encode()  # the tree's offsets count bytes
        self._declared = declared
        self.names: dict[str, None] = {}

    def term(self, node: ast.expr, depth: int, exact: bool) -> Term:
        """`exact` is set below a test of equality or a remainder, where a rounded id would give a wrong answer."""
        if depth > MOST_DEPTH:
            raise ValueError(f"it nests more than {MOST_DEPTH} operations deep")

        def terms(*nodes: ast.expr, exact: bool = exact) -> tuple[Term, ...]:
            return tuple(self.term(inner, depth + 1, exact) for inner in nodes)

        match node:
            case ast.Name(word) if word in _WORDS:
                return Literal(_WORDS[word])
            case ast.Name():
                return self._name(self._as_typed(node), exact)  # Python's own name for nº is no
            case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                return self._name(name, exact)
            case ast.Constant(str(text)):
                return Literal(text)
            case ast.Constant(int(number)) if number < LARGEST_NUMBER:
                return Literal(int(number))
            case ast.Constant(float(number)) if number < LARGEST_NUMBER:
                return Literal(Decimal(self._as_typed(node)) if number else 0)
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return _arithmetic(type(sign), *terms(left, right, exact=exact or isinstance(sign, ast.Mod)))
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return _signed(type(sign), *terms(operand))
            case ast.BoolOp(joiner, values):
                return Chain(OPERATORS[type(joiner)], terms(*values, exact=False))
            case ast.IfExp(test, chosen, otherwise):
                return Call(FUNCTIONS["where"][0], terms(test, chosen, otherwise))
            case ast.Call(ast.Name("is_null"), [argument], []):
                return IsNull(*terms(argument, exact=False))
            case ast.Compare(left, [ast.Is() | ast.IsNot() as sense], [ast.Constant(None) | ast.Name("null")]):
                is_null = IsNull(*terms(left, exact=False))
                return _signed(ast.Not, is_null) if isinstance(sense, ast.IsNot) else is_null
            case ast.Compare(left, [ast.In() | ast.NotIn() as sense], [right]) if options := _options(right):
                is_in = _membership(*terms(left, *options, exact=True))
                return _signed(ast.Not, is_in) if isinstance(sense, ast.NotIn) else is_in
            case ast.Compare(left, signs, others) if all(type(sign) in _COMPARISONS for sign in signs):
                sides = terms(left, *others, exact=any(isinstance(sign, ast.Eq | ast.NotEq) for sign in signs))
                functions = [_COMPARISONS[type(sign)] for sign in signs]
                return Chain(both, tuple(map(Comparison, functions, sides, sides[1:])))
            case ast.Call(ast.Name(name), arguments, []):
                return _function(name, terms(*arguments))
        has_bits = isinstance(getattr(node, "op", None), ast.BitAnd | ast.BitOr | ast.Invert | ast.BitXor)
        hint = "; write and, or, not and ** in place of & | ~ and ^" if has_bits else ""
        raise ValueError(f"'{self._as_typed(node)}' is not allowed{hint}")

    def _as_typed(self, node: ast.expr) -> str:
        return self._line[node.col_offset : node.end_col_offset].decode()

    def _name(self, name: str, exact: bool) -> Name:
        self.names[name] = None
        return Name(name, counts_time=name in self._declared, must_be_exact=exact)


def _options(node: ast.expr) -> Sequence[ast.expr]:
    """What follows `in`. To Python, `("DE")` is just the text."""
    if isinstance(node, ast.Tuple | ast.List):
        return node.elts
    return [node] if isinstance(node, ast.Constant | ast.UnaryOp) else []


def _membership(subject: Term, *choices: Term) -> Term:
    constants = [choice.value for choice in choices if isinstance(choice, Literal)]
    texts = tuple(value for value in constants if isinstance(value, str))
    numbers = tuple(value for value in constants if not isinstance(value, str))
    tests: list[Term] = [Membership(subject, values) for values in (texts, numbers) if values]
    tests += [Comparison("equal", subject, choice) for choice in choices if not isinstance(choice, Literal)]
    return Chain(either, tuple(tests))


def _signed(sign: type, operand: Term) -> Term:
    match operand:
        case Literal(int(number)) if sign is ast.USub:
            return Literal(-number)
        case Literal(Decimal() as number) if sign is ast.USub:
            return Literal(number.copy_negate())
    return Call(OPERATORS[sign], (operand,))


def _arithmetic(sign: type, left: Term, right: Term) -> Term:
    """Constants are worked out here, so that `2 ** 60 + 1` is compared as exactly as its digits would be."""
    match left, right:
        case Literal(int(a)), Literal(int(b)) if sign in _WHOLE_OPERATORS and (sign is not ast.Pow or 0 <= b < 1024):
            result = _WHOLE_OPERATORS[sign](a, b)
            if abs(result) < LARGEST_NUMBER:
                return Literal(result)
        case Literal(int() | Decimal()), Literal(int() | Decimal()):
            with np.errstate(all="ignore"):
                value = float(OPERATORS[sign](left.numbers({}), right.numbers({})))
            if np.isfinite(value):
                return Literal(Decimal(repr(value)))
        case _, Literal(int(divisor)) if sign in (ast.Mod, ast.FloorDiv) and 0 < divisor < 2**63:
            return WholeDivision(left, divisor, gives_remainder=sign is ast.Mod)
    return Call(OPERATORS[sign], (left, right))


def _function(name: str, arguments: tuple[Term, ...]) -> Term:
    if name in CHAINED_FUNCTIONS:
        if len(arguments) < 2:
            raise ValueError(f"{name} takes two or more arguments, not {len(arguments)}")
        return Chain(CHAINED_FUNCTIONS[name], arguments)
    if name not in FUNCTIONS:
        known = sorted([*FUNCTIONS, *CHAINED_FUNCTIONS, "is_null", "col"])
        raise ValueError(f"there is no function '{name}'{suggestion(name, known) or ': ' + ', '.join(known)}")
    function, wanted = FUNCTIONS[name]
    if len(arguments) != wanted:
        raise ValueError(f"{name} takes {wanted} arguments, not {len(arguments)}")
    return Call(function, arguments)
