"""Expressions that only pick among values, and so keep their type."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import hedgerow
from hedgerow.expressions.expression import Expression
from hedgerow.values.indexed import Indexed

BIG = 2**62 + 1
DAY, NEXT_DAY = datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)
KEY, OTHER_KEY = uuid.UUID(int=1), uuid.UUID(int=2)
TEXT = pa.large_string()
COLUMNS = {
    "id": pa.array([BIG, None, 5]),
    "n": pa.array([1, 2, None], pa.int8()),
    "huge": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "price": pa.array([Decimal("-9.50"), None, Decimal("1.25")], pa.decimal128(3, 2)),
    "x": pa.array([0.5, np.nan, None], pa.float32()),
    "flag": pa.array([True, False, None]),
    "land": pa.array(["DE", None, "FR"]),
    "day": pa.array([DAY, None, DAY]),
    "declared": pa.array([7, None, 9], pa.timestamp("s")),
    "key": pa.array([KEY.bytes, None, KEY.bytes], pa.uuid()),
    "nothing": pa.nulls(3),
    "tags": pa.array([["a", "b"], None, []]),
    "ids": pa.array([[BIG, None], [3, 4], None], pa.list_(pa.int64(), 2)),
    "user": pa.array([{"age": 3, "a b": "c", "seen": [{"id": BIG}]}, None, {"age": None, "seen": [None]}]),
}
CASES = [
    ("id", pa.int64(), [BIG, None, 5]),
    ("x", pa.float64(), [0.5, None, None]),
    ("land", TEXT, ["DE", None, "FR"]),
    ("key", pa.uuid(), [KEY, None, KEY]),
    ("'a'", TEXT, ["a"] * 3),
    ("-7 // 2", pa.int64(), [-4] * 3),
    ("true", pa.bool_(), [True] * 3),
    ("2.0", pa.float64(), [2] * 3),
    ("n + 1", pa.float64(), [2, 3, None]),
    ("n > 1", pa.float64(), [0, 1, None]),
    ("coalesce(id, 0)", pa.int64(), [BIG, 0, 5]),
    ("coalesce(id, n)", pa.int64(), [BIG, 2, 5]),
    ("coalesce(n, -1)", pa.int8(), [1, 2, -1]),
    ("coalesce(n, 1000)", pa.int64(), [1, 2, 1000]),
    ("coalesce(n, 0.0)", pa.float64(), [1, 2, 0]),
    ("coalesce(x, n, 0)", pa.float64(), [0.5, 2, 0]),
    ("coalesce(huge, -1)", pa.decimal128(20, 0), [2**64 - 1, -1, 0]),
    ("coalesce(price, 0)", pa.decimal128(3, 2), [-9.5, 0, 1.25]),
    ("coalesce(price, 100)", pa.decimal128(22, 2), [-9.5, 100, 1.25]),
    ("coalesce(flag, false)", pa.bool_(), [True, False, False]),
    ("coalesce(flag, n, 7)", pa.float64(), [1, 0, 7]),
    ("coalesce(nothing, land, 'none')", TEXT, ["DE", "none", "FR"]),
    ("coalesce(nothing, nothing)", pa.null(), [None] * 3),
    ("coalesce(day, '2026-01-02')", pa.date32(), [DAY, NEXT_DAY, DAY]),
    ("coalesce(declared, 0)", pa.int64(), [7, 0, 9]),
    ("coalesce(declared, 0.5)", pa.float64(), [7, 0.5, 9]),
    (f"coalesce(key, '{OTHER_KEY}')", pa.uuid(), [KEY, OTHER_KEY, KEY]),
    ("'yes' if flag else 'no'", TEXT, ["yes", "no", None]),
    ("land if true else 'no'", TEXT, ["DE", None, "FR"]),
    ("where(flag, id, n if n > 1 else 0)", pa.int64(), [BIG, 2, None]),
    ("coalesce(id, 3) % 10", pa.int64(), [5, 3, 5]),
    ("price // 1", pa.decimal128(2, 0), [-10, None, 1]),
    ("price % 70", pa.decimal128(4, 2), [60.5, None, 1.25]),
    (f"coalesce(id, 0) == {BIG}", pa.float64(), [1, 0, 0]),
    (f"coalesce(id, 0) == {BIG - 1}", pa.float64(), [0, 0, 0]),
    ("coalesce(land, 'none') in ('DE', 'none')", pa.float64(), [1, 1, 0]),
    ("(land if flag else 'x') is null", pa.float64(), [0, 0, 1]),
    ("tags[1]", TEXT, ["b", None, None]),
    ("tags[-2]", TEXT, ["a", None, None]),
    ("tags[-3]", TEXT, [None] * 3),
    ("tags is null", pa.float64(), [0, 1, 0]),
    ("ids[0]", pa.int64(), [BIG, 3, None]),
    ("ids[-1] * 2", pa.float64(), [None, 8, None]),
    ("user.age", pa.int64(), [3, None, None]),
    ("user['a b']", TEXT, ["c", None, None]),
    ("user.seen[0].id", pa.int64(), [BIG, None, None]),
    ("user.seen[0].id == id", pa.float64(), [1, None, None]),
    ("nothing.a[0]", pa.null(), [None] * 3),
]


def values(text, columns, rows):
    return Expression("derive", text, declared=["declared"]).values(columns, rows)


@pytest.mark.parametrize(("text", "kind", "expected"), CASES, ids=[case[0] for case in CASES])
def test_values_and_type_on_every_layout(text, kind, expected):
    assert values(text, COLUMNS, 3).to_pylist() == expected
    assert values(text, {name: pa.nulls(0, column.type) for name, column in COLUMNS.items()}, 0).type == kind
    for rows in map(np.array, ([1], [2, 0], [2, 0, 1, 1, 0])):
        one_table = {name: Indexed(column, rows) for name, column in COLUMNS.items()}
        many_tables = {name: Indexed(column, rows.astype(np.int32)) for name, column in COLUMNS.items()}
        for columns in one_table, many_tables:
            result = values(text, columns, len(rows))
            assert result.type == kind
            assert result.to_pylist() == [expected[row] for row in rows]


@pytest.mark.parametrize("text", ["land", "coalesce(land, 'none')"])
def test_text_has_one_type_however_it_is_held(text):
    land = COLUMNS["land"]
    for layout in land.dictionary_encode(), land.cast(pa.string_view()), land.cast(TEXT):
        assert values(text, {"land": layout}, 3).equals(values(text, COLUMNS, 3))


def test_bad_value_counts_only_if_a_candidate_has_it():
    assert values("id + 0 == 5", {"id": Indexed(COLUMNS["id"], np.full(4, 2))}, 4).to_pylist() == [1] * 4
    with pytest.raises(hedgerow.DataError, match="too large for exact arithmetic"):
        values("id + 0 == 5", {"id": Indexed(COLUMNS["id"], np.array([2, 2, 2, 0]))}, 4)


def test_deep_nesting_is_not_evaluated_over_and_over():
    text = "n"
    for _ in range(45):
        text = f"where({text} == 1, n, 0)"
    assert values(text, COLUMNS, 3).to_pylist() == [1, 0, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coalesce(land, 0)", "cannot pick between string and int64"),
        ("x if flag else 'a'", "cannot pick between float and large_string"),
        ("coalesce(day, 'soon')", "soon"),
        ("coalesce(tags, tags)", "cannot pick between lists"),
        ("land[0]", "'land' is string, not a list"),
        ("tags[n]", "the position must be a whole number"),
        ("tags[0:1]", "not allowed"),
        ("ids + 1", r"take one element, as in ids\[0\]"),
        ("user.agee", "did you mean 'age'"),
        ("(n + 1).a", "a field needs a column"),
    ],
)
def test_mistake_is_named_on_no_rows(text, message):
    with pytest.raises(hedgerow.ConfigError, match=f"derive: .*{message}"):
        values(text, {name: column[:0] for name, column in COLUMNS.items()}, 0)
