"""Turns an expression's text into terms. It is read with Python's grammar, but never given to `eval`."""

import ast
import operator
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal

import numpy as np

from hedgerow.errors import suggestion
from hedgerow.expressions.comparisons import Comparison, Membership
from hedgerow.expressions.functions import CHAINED_FUNCTIONS, FUNCTIONS, OPERATORS
from hedgerow.expressions.lists import Cosine, Dot, InList
from hedgerow.expressions.logic import And, Not, Or
from hedgerow.expressions.picks import Choice, Coalesce
from hedgerow.expressions.references import Element, Field, IsNull, Name, Reference
from hedgerow.expressions.sharing import Shared
from hedgerow.expressions.terms import Call, Chain, Literal, Term, WholeDivision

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
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_WORDS = {"true": True, "false": False}
_VECTOR_FUNCTIONS = {"cosine": Cosine, "dot": Dot}
_ARGUMENT_COUNTS = {"col": 1, "cosine": 2, "dot": 2, "is_null": 1, "where": 3} | {
    name: count for name, (_, count) in FUNCTIONS.items()
}


def parse(line: str, declared: Collection[str]) -> tuple[Term, list[str]]:
    """The expression's term, and the names that it uses. What the language lacks raises `ValueError`."""
    parser = _Parser(line, declared)
    root = parser.term(_syntax_tree(line), depth=0, exact=False)
    return root, list(dict.fromkeys(parser.names))


def joined_by_and(line: str) -> list[str]:
    """The texts that `and` joins at the top of an expression, or else the whole of it."""
    encoded = line.encode()

    def parts(node: ast.expr) -> list[str]:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            return [part for value in node.values for part in parts(value)]
        return [_as_typed(encoded, node)]

    return parts(_syntax_tree(line))


def _as_typed(line: bytes, node: ast.expr) -> str:
    """A node's own text. The tree's offsets count bytes."""
    return line[node.col_offset : node.end_col_offset].decode()


def _syntax_tree(text: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"cannot read '{text[:80]}': {getattr(error, 'msg', error)}") from None


class _Parser:
    """Turns Python's syntax tree into terms."""

    def __init__(self, line: str, declared: Collection[str]) -> None:
        self._line = line.encode()
        self._declared = declared
        self.names: list[str] = []  # one for each use

    def term(self, node: ast.expr, depth: int, exact: bool) -> Term:
        """`exact` is set below a test of equality or a remainder, where a rounded id would give a wrong answer."""
        if depth > MOST_DEPTH:
            raise ValueError(f"it nests more than {MOST_DEPTH} operations deep")
        earlier_uses = len(self.names)
        term = self._unshared_term(node, depth, exact)
        names = tuple(dict.fromkeys(self.names[earlier_uses:]))
        return Shared(term, names) if names and not isinstance(term, Reference) else term

    def _unshared_term(self, node: ast.expr, depth: int, exact: bool) -> Term:
        def terms(*nodes: ast.expr, exact: bool = exact) -> tuple[Term, ...]:
            return tuple(self.term(inner, depth + 1, exact) for inner in nodes)

        match node:
            case ast.Name(word) if word in _WORDS:
                return Literal(_WORDS[word])
            case ast.Name():
                return self._name(_as_typed(self._line, node), exact)  # Python's own name for nº is no
            case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                return self._name(name, exact)
            case ast.Constant(str(text)):
                return Literal(text)
            case ast.Constant(int(number)) if number < LARGEST_NUMBER:
                return Literal(number)
            case ast.Constant(float(number)) if number < LARGEST_NUMBER:
                return Literal(Decimal(_as_typed(self._line, node) if number else 0))
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return _arithmetic(type(sign), *terms(left, right, exact=exact or isinstance(sign, ast.Mod)))
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return _signed(type(sign), *terms(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return Not(*terms(operand))
            case ast.BoolOp(ast.And(), values):
                return And(terms(*values, exact=False))
            case ast.BoolOp(ast.Or(), values):
                return Or(terms(*values, exact=False))
            case ast.IfExp(test, chosen, otherwise):
                return _function("where", terms(test, chosen, otherwise))
            case ast.Attribute(parent):
                field = _as_typed(self._line, node).rpartition(".")[2].strip()
                return _subscript(_as_typed(self._line, node), exact, terms(parent)[0], Literal(field))
            case ast.Subscript(parent, key) if not isinstance(key, ast.Slice):
                return _subscript(_as_typed(self._line, node), exact, *terms(parent, key))
            case ast.Call(ast.Name("is_null"), [argument], []):
                return IsNull(*terms(argument, exact=False))
            case ast.Compare(left, [ast.Is() | ast.IsNot() as sense], [ast.Constant(None) | ast.Name("null")]):
                is_null = IsNull(*terms(left, exact=False))
                return Not(is_null) if isinstance(sense, ast.IsNot) else is_null
            case ast.Compare(left, [ast.In() | ast.NotIn() as sense], [right]) if options := _options(right):
                is_in = _membership(*terms(left, *options, exact=True))
                return Not(is_in) if isinstance(sense, ast.NotIn) else is_in
            case ast.Compare(left, [ast.In() | ast.NotIn() as sense], [right]) if not isinstance(
                right, ast.Tuple | ast.List
            ):
                subject, lists = terms(left, right, exact=True)
                is_in = InList(subject, _reference(lists, "'in' without a list of choices"))
                return Not(is_in) if isinstance(sense, ast.NotIn) else is_in
            case ast.Compare(left, signs, others) if all(type(sign) in _COMPARISONS for sign in signs):
                sides = terms(left, *others, exact=any(isinstance(sign, ast.Eq | ast.NotEq) for sign in signs))
                functions = [_COMPARISONS[type(sign)] for sign in signs]
                return And(tuple(map(Comparison, functions, sides, sides[1:])))
            case ast.Call(ast.Name(name), arguments, []):
                return _function(name, terms(*arguments))
        has_bits = isinstance(getattr(node, "op", None), ast.BitAnd | ast.BitOr | ast.Invert | ast.BitXor)
        hint = "; write and, or, not and ** in place of & | ~ and ^" if has_bits else ""
        raise ValueError(f"'{_as_typed(self._line, node)}' is not allowed{hint}")

    def _name(self, name: str, exact: bool) -> Name:
        self.names.append(name)
        return Name(name, must_be_exact=exact, has_unit=name in self._declared)


def _reference(term: Term, purpose: str) -> Reference:
    if not isinstance(term, Reference):
        raise ValueError(f"{purpose} needs a column, or a field or an element of one")
    return term


def _subscript(text: str, exact: bool, parent: Term, key: Term) -> Term:
    match key:
        case Literal(str(field)):
            return Field(text, exact, _reference(parent, "a field"), field)
        case Literal(int(position)) if abs(position) < 2**62:
            return Element(text, exact, _reference(parent, "an element"), int(position))
    raise ValueError(f"in '{text}', the position must be a whole number, as in v[0]")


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
    return Or(tuple(tests))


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
        case Literal(int(a)), Literal(int(b)) if _gives_whole_number(sign, b):
            result = _WHOLE_OPERATORS[sign](a, b)
            if abs(result) < LARGEST_NUMBER:
                return Literal(result)
        case Literal(int() | Decimal()), Literal(int() | Decimal()):
            with np.errstate(all="ignore"):
                value = float(OPERATORS[sign](left.numbers({}), right.numbers({})))
            if np.isfinite(value):
                return Literal(Decimal(repr(value)))
        case _, Literal(int(divisor)) if sign in (ast.Mod, ast.FloorDiv) and 0 < divisor < 2**63:
            return WholeDivision(left.counting(), int(divisor), gives_remainder=sign is ast.Mod)
    return Call(OPERATORS[sign], (left, right))


def _gives_whole_number(sign: type, right: int) -> bool:
    if sign is ast.Pow:
        return 0 <= right < 1024
    if sign in (ast.Mod, ast.FloorDiv):
        return right != 0
    return sign in _WHOLE_OPERATORS


def _function(name: str, arguments: tuple[Term, ...]) -> Term:
    if name == "coalesce" or name in CHAINED_FUNCTIONS:
        if len(arguments) < 2:
            raise ValueError(f"{name} takes two or more arguments, not {len(arguments)}")
        return Coalesce(arguments) if name == "coalesce" else Chain(CHAINED_FUNCTIONS[name], arguments)
    if name not in _ARGUMENT_COUNTS:
        known = sorted([*_ARGUMENT_COUNTS, *CHAINED_FUNCTIONS, "coalesce"])
        raise ValueError(f"there is no function '{name}'{suggestion(name, known) or ': ' + ', '.join(known)}")
    if len(arguments) != _ARGUMENT_COUNTS[name]:
        raise ValueError(f"{name} takes {_ARGUMENT_COUNTS[name]} arguments, not {len(arguments)}")
    if name == "col":
        raise ValueError("col takes a column's name, in quotes")
    if name == "where":
        return Choice(branches=arguments[1:], test=arguments[0])
    if name in _VECTOR_FUNCTIONS:
        return _VECTOR_FUNCTIONS[name](*(_reference(argument, name) for argument in arguments))
    return Call(FUNCTIONS[name][0], arguments)
