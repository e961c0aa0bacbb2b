"""`dot`, `cosine` and `x in v`, against plain Python and DuckDB."""

import math
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import hedgerow
from hedgerow.expressions.expression import Expression
from hedgerow.expressions.located import Located
from hedgerow.values.indexed import Indexed

LAYOUTS = {
    "list": lambda kind, length: pa.list_(kind),
    "large": lambda kind, length: pa.large_list(kind),
    "fixed": pa.list_,
    "view": lambda kind, length: pa.list_view(kind),
}


def evaluate(text, **columns):
    first = next(iter(columns.values()))
    return Expression("score", text).evaluate(columns, len(first.rows if isinstance(first, Indexed) else first))


def drawn_vectors(rng, count, length, kind, layout, null_elements):
    """A slice of a longer array, so that its offset matters."""
    numbers = rng.normal(size=(count + 3) * length) * 10.0 ** rng.integers(-3, 2, (count + 3) * length)
    elements = pa.array(numbers, mask=rng.random(len(numbers)) < null_elements).cast(kind, safe=False).to_pylist()
    vectors = [elements[row * length : (row + 1) * length] for row in range(count + 3)]
    vectors[4] = None
    vectors[5] = [0] * length
    return pa.array(vectors, LAYOUTS[layout](kind, length))[3:]


def plain_dot(a, b):
    if a is None or b is None or None in a or None in b:
        return math.nan
    total = 0.0
    for x, y in zip(a, b, strict=True):
        total += float(x) * float(y)
    return total


def plain_cosine(a, b):
    norms = math.sqrt(plain_dot(a, a)) * math.sqrt(plain_dot(b, b))
    return plain_dot(a, b) / norms if norms else math.nan


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", [pa.float32(), pa.float64(), pa.float16(), pa.int16(), pa.decimal128(9, 3)], ids=str)
def test_products_are_summed_in_order(layout, kind):
    rng = np.random.default_rng(0)
    for length, null_elements, pairs in (1, 0, 9), (4, 0.02, 103), (7, 0, 103), (32, 0, 15), (35, 0.005, 103):
        a = Indexed(drawn_vectors(rng, 9, length, kind, layout, null_elements), np.sort(rng.integers(9, size=pairs)))
        b = Indexed(drawn_vectors(rng, 40, length, kind, "list", 0), rng.integers(40, size=pairs, dtype=np.int32))
        for name, plain in ("dot", plain_dot), ("cosine", plain_cosine):
            expected = list(map(plain, a.copied().to_pylist(), b.copied().to_pylist()))
            for left, right in (a, b), (b, a.copied()), (a.copied(), b.copied()):
                np.testing.assert_array_equal(evaluate(f"{name}(a, b)", a=left, b=right), expected)


def test_vectors_of_mixed_types_and_lengths():
    a = pa.array([{"all": [[0.1] * (row % 6)]} for row in range(20)])
    b = pa.array([[0.3] * (row % 6) for row in range(20)], pa.list_(pa.float32()))
    expected = [plain_dot([0.1] * len(vector), vector) for vector in b.to_pylist()]
    assert evaluate("dot(a.all[0], b)", a=a, b=b).tolist() == expected
    assert np.isnan(evaluate("dot(a, b)", a=pa.nulls(20), b=b)).all()


def test_unequal_lengths_are_named():
    a = pa.array([[1.0, 2.0], [1.0, 2.0, 3.0]])
    b = pa.array([[1.0, 2.0]] * 2)
    with pytest.raises(hedgerow.DataError, match="'a' has 3 elements where 'b' has 2"):
        evaluate("cosine(a, b)", a=a, b=b)
    rows = np.zeros(5, int)
    assert evaluate("dot(a, b)", a=Indexed(a, rows), b=Indexed(b, rows)).tolist() == [5] * 5
    with pytest.raises(hedgerow.ConfigError, match="'a' has 3 elements where 'b' has 2"):
        evaluate("dot(a, b)", a=pa.nulls(0, pa.list_(pa.int8(), 3)), b=pa.nulls(0, pa.list_(pa.int8(), 2)))


@pytest.mark.parametrize("text", ["dot(a, b)", "cosine(a, b)", "a[0] in b", "a is null", "a[-1]"])
@pytest.mark.parametrize("kind", [pa.float32(), pa.int8()], ids=str)
def test_no_list_is_copied_for_each_candidate(text, kind):
    vectors = pa.array([[1] * 1000, None] * 2, pa.list_(kind, 1000))
    rows = np.arange(5000) % 4
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    evaluate(text, a=Indexed(vectors, rows), b=Indexed(vectors, rows.copy()))
    assert pool.total_bytes_allocated() - before < 200 * len(rows)


@pytest.mark.parametrize(
    ("subject_type", "element_type", "choices"),
    [
        (pa.int64(), pa.int64(), [2**62, 2**62 + 1, -1, 0]),
        (pa.uint64(), pa.int64(), [2**62, 2**62 + 1, 1, 0]),
        (pa.int8(), pa.float64(), [1, 2, 3, 0]),
        (pa.float64(), pa.float64(), [0.0, -0.0, 0.1, 2.5]),
        (pa.decimal128(20, 0), pa.int64(), [2**62, 2**62 + 1, 1, 0]),
        (pa.string(), pa.string_view(), ["a", "", "A", "longer than twelve bytes"]),
        (pa.uuid(), pa.uuid(), [uuid.UUID(int=number).bytes for number in range(4)]),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_membership_is_sqls(subject_type, element_type, choices):
    rng = np.random.default_rng(0)
    choices = [*choices, None]
    drawn = [[choices[at] for at in rng.integers(5, size=rng.integers(4))] for _ in range(30)]
    storage = getattr(element_type, "storage_type", element_type)
    lists = pa.array([*drawn, None], pa.list_(storage)).cast(pa.list_(element_type))[1:]
    for count in 10, 400:
        x = Indexed(pa.array(choices, subject_type), rng.integers(5, size=count))
        v = Indexed(lists, np.repeat(rng.integers(len(lists), size=count // 2), 2))
        with duckdb.connect(config={"threads": 1}) as database:
            database.register("pairs", pa.table({"row": range(count), "x": x.copied(), "v": v.copied()}))
            sql = "select if(v is null, null, x in (select unnest(v)))::double as found from pairs order by row"
            expected = database.sql(sql).to_arrow_table()["found"].to_numpy()
        np.testing.assert_array_equal(evaluate("x in v", x=x, v=v), expected)
        np.testing.assert_array_equal(evaluate("x not in v", x=x.copied(), v=v.copied()), 1 - expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'a' in tags", [1, 0]),
        ("coalesce(tag, 'b') in tags", [1, 1]),
        ("4611686018427387905 in ids", [1, 0]),
        ("0.1 in small", [1, np.nan]),
        ("n + 1 in prices", [0, 1]),
        ("n in nothing", [np.nan, np.nan]),
        ("nothing in tags", [np.nan, np.nan]),
    ],
)
def test_membership_of_any_term(text, expected):
    columns = {
        "n": pa.array([1, 2]),
        "tag": pa.array(["a", None]).dictionary_encode(),
        "tags": pa.array([["a"], ["b"]], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
        "ids": pa.array([[2**62 + 1], [2**62]]),
        "small": pa.array([[0.1], [np.nan]], pa.list_(pa.float32())),
        "prices": pa.array([[Decimal("2.5")], [Decimal("3.0")]]),
        "nothing": pa.nulls(2),
    }
    np.testing.assert_array_equal(evaluate(text, **columns), expected)
    assert len(evaluate(text, **{name: pa.nulls(0, column.type) for name, column in columns.items()})) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dot(n, v)", "'n' is int64, not a list"),
        ("dot(tags, v)", "'tags' is .*, not a list of numbers"),
        ("dot(v + 1, v)", "dot needs a column"),
        ("cosine(v)", "takes 2 arguments, not 1"),
        ("n in n", "'n' is int64, not a list"),
        ("n in tags", "string cannot be compared with int64"),
        ("v in v", "cannot be compared"),
    ],
)
def test_mistake_is_named_on_no_rows(text, message):
    kinds = {"n": pa.int64(), "v": pa.list_(pa.float32()), "tags": pa.list_(pa.string())}
    with pytest.raises(hedgerow.ConfigError, match=f"score: .*{message}"):
        evaluate(text, **{name: pa.nulls(0, kind) for name, kind in kinds.items()})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_slice_of_a_long_column_brings_only_its_own_elements(layout):
    lists = pa.array([[row, -row] for row in range(100)], LAYOUTS[layout](pa.int64(), 2))[40:43]
    assert Located(lists).spans().elements.to_pylist() == [40, -40, 41, -41, 42, -42]
    assert evaluate("-41 in tags", tags=lists).tolist() == [0, 1, 0]
