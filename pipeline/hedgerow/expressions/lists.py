"""Terms on whole lists: `dot`, `cosine` and `x in v`. None of them copies a list for each candidate."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError, DataError
from hedgerow.expressions.comparisons import in_one_type
from hedgerow.expressions.located import Located, Spans, gathered
from hedgerow.expressions.references import Name, Reference
from hedgerow.expressions.terms import Columns, Literal, Term, with_real_nulls
from hedgerow.kernels.dot_products import Operand, any_null, dot_products
from hedgerow.kernels.list_search import search_lists
from hedgerow.values.arrays import filled, from_numpy, to_numpy
from hedgerow.values.indexed import Indexed
from hedgerow.values.numbers import FLOATS, as_floats, is_number


@dataclass(frozen=True)
class Dot(Term):
    left: Reference
    right: Reference

    def numbers(self, columns: Columns) -> np.ndarray:
        return self._products(*self._operands(columns))

    def _operands(self, columns: Columns) -> tuple[Operand, Operand]:
        for side in self.left, self.right:
            if not is_number(side.element_type(columns)):
                raise ConfigError(f"'{side.name}' is {side.stored_type(columns)}, not a list of numbers")
        kinds = self.left.stored_type(columns), self.right.stored_type(columns)
        if all(map(pa.types.is_fixed_size_list, kinds)) and kinds[0].list_size != kinds[1].list_size:
            raise ConfigError(self._unequal_lengths(kinds[0].list_size, kinds[1].list_size))
        return _operand(self.left.located(columns)), _operand(self.right.located(columns))

    def _products(self, a: Operand, b: Operand) -> np.ndarray:
        products = np.empty(len(a.rows))
        pair = dot_products(a, b, products) if len(products) else -1  # a trial on no rows compiles nothing
        if pair >= 0:
            raise DataError(self._unequal_lengths(a.lengths[a.rows[pair]], b.lengths[b.rows[pair]]))
        return products

    def _unequal_lengths(self, left_length: int, right_length: int) -> str:
        return (
            f"vectors must be of one length, but '{self.left.name}' has {left_length} elements "
            f"where '{self.right.name}' has {right_length}"
        )


@dataclass(frozen=True)
class Cosine(Dot):
    def numbers(self, columns: Columns) -> np.ndarray:
        a, b = self._operands(columns)
        products = self._products(a, b)
        return np.divide(products, self._norms(a) * self._norms(b), out=products)

    def _norms(self, side: Operand) -> np.ndarray:
        """The norm of each candidate's vector, or NaN for a zero vector."""
        each_once = side._replace(rows=np.arange(len(side.starts), dtype=np.int32))
        norms = np.sqrt(self._products(each_once, each_once))
        norms[norms == 0] = np.nan
        return gathered(norms, side.rows)


def _operand(vectors: Located) -> Operand:
    """The vectors as the kernel takes them: where they lie if it can, or else as floats with NaN for null."""
    spans = vectors.spans()
    if spans.elements.type in FLOATS and not _has_null_element(spans):
        elements = to_numpy(spans.elements)
    else:
        spans = vectors.used_spans()
        elements = as_floats(spans.elements)
    return Operand(elements, spans.starts, spans.lengths, spans.rows)


def _has_null_element(spans: Spans) -> bool:
    """The elements that lie under a null vector of fixed size are often null too, but do not count."""
    if not spans.elements.null_count or not len(spans.rows):
        return False
    validity = np.frombuffer(spans.elements.buffers()[0], np.uint8)
    return any_null(validity, spans.starts + spans.elements.offset, spans.lengths)


@dataclass(frozen=True)
class InList(Term):
    """`subject in lists`. As in SQL, it is null if it finds no match but a null might have been one."""

    subject: Term
    lists: Reference

    def numbers(self, columns: Columns) -> np.ndarray:
        element_type = self.lists.element_type(columns)
        lists = self.lists.located(columns).used_spans()
        subject = self.subject.counting() if is_number(element_type) else self.subject

        # Each side is converted as it would be for `==`, but once for each of its table's rows.
        element = Name(f"{self.lists.name}[]", must_be_exact=True)
        sides = {element.name: lists.elements}
        if isinstance(subject, Literal):
            subject_rows = np.zeros(1, np.int64)
        else:
            values, subject_rows = _used_values(subject, columns)
            subject = Name(subject.name if isinstance(subject, Reference) else "the value", must_be_exact=True)
            sides[subject.name] = values
        elements, values = map(_hashable, in_one_type(element, subject, sides))

        distinct = pc.unique(values).drop_null()
        null = len(distinct) + 1  # the code before it is that of an element that no candidate looks for
        element_codes = _positions_in(distinct, elements)
        if elements.null_count:
            element_codes = np.where(to_numpy(elements.is_null()), null, element_codes)
        codes = filled(pc.index_in(values, distinct), null).astype(np.int32)
        codes = gathered(codes, np.broadcast_to(subject_rows, len(lists.rows)))

        truths = np.empty(len(codes))
        if len(truths):
            last_seen_in = np.full(null + 1, -1, np.int32)
            search_lists(codes, lists.rows, lists.starts, lists.lengths, element_codes, last_seen_in, truths)
        return truths


def _positions_in(distinct: pa.Array, values: pa.Array) -> np.ndarray:
    """Each value's position among the distinct ones, or else their count, as int32."""
    if len(distinct) == 1:  # as for a constant: comparing is several times as quick as hashing
        return to_numpy(pc.not_equal(values, distinct[0])).astype(np.int32)
    return filled(pc.index_in(values, distinct), len(distinct))


def _used_values(term: Term, columns: Columns) -> Indexed:
    if isinstance(term, Reference):
        return term.located(columns).used()
    if term.stored_type(columns) is None:
        return Located(from_numpy(np.atleast_1d(term.numbers(columns)))).used()
    return Located(term.stored(columns)).used()


def _hashable(values: pa.Array) -> pa.Array:
    """Arrow's sets tell -0.0 from 0.0, and NaN from null."""
    if not pa.types.is_floating(values.type):
        return values
    return with_real_nulls(to_numpy(values) + 0.0)
