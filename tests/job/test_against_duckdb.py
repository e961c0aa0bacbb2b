"""Drawn expressions and whole jobs, against the same thing in SQL."""

import itertools
import shutil
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hedgerow.expressions.expression import Expression
from tests.support.jobs import COUNTRIES, candidates, trainer_scores
from tests.support.values import SAMPLES, WRITERS

QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
COLUMN_OF = {name: name.replace(" ", "_") + "_column" for name in SAMPLES}
SQL_TYPES = {
    "float32": "float",
    "float64": "double",
    "uuid": "uuid",
    "date": "date",
    "timestamp": "timestamp",
    "zoned timestamp": "timestamptz",
}
SIGNS = ["==", "!=", "<", "<=", ">", ">="]


class Both(NamedTuple):
    ours: str
    sql: str


def form(ours, sql=None):
    """A function that fills in both templates with its arguments' own texts."""
    return lambda *parts: Both(ours.format(*(p.ours for p in parts)), (sql or ours).format(*(p.sql for p in parts)))


def constants_of(name):
    sample = SAMPLES[name]
    texts = [sample.literal(at) for at in range(len(sample.texts))]
    cast = "cast('{1}' as {2})" if name in SQL_TYPES else "{0}"
    pairs = zip(texts, sample.texts, strict=True)
    return st.sampled_from([Both(text, cast.format(text, plain, SQL_TYPES.get(name))) for text, plain in pairs])


@st.composite
def typed_tests(draw, names):
    """A column of some type against constants."""
    name = draw(st.sampled_from(names))
    column, sign = Both(COLUMN_OF[name], COLUMN_OF[name]), draw(st.sampled_from(SIGNS))
    forms = [f"({{0}} {sign} {{1}})", f"({{1}} {sign} {{0}})", "({0} in ({1}, {2}))", "({0} not in ({1}, {2}))"]
    forms += ["({0} is null)", "({0} is not null)"]
    if name in ("int64", "uint64", "decimal id"):
        forms.append(f"({{0}} % 7 {sign} {draw(st.integers(0, 6))})")
    return form(draw(st.sampled_from(forms)))(column, draw(constants_of(name)), draw(constants_of(name)))


def numbers(tests):
    """Finite or null. The columns `x` and `y` are doubles."""
    leaves = st.sampled_from([Both("x", "x"), Both("y", "y")])
    leaves |= st.sampled_from(["0", "2", "-3", "0.1", "1e3"]).map(lambda text: Both(f"({text})", f"'{text}'::double"))
    pairs = [
        *(form(f"({{}} {sign} {{}})") for sign in "+-*"),
        form("({} / (1 + abs({})))"),
        form("coalesce({}, {})"),
        form("max({0}, {1})", "if({0} is null or {1} is null, null, greatest({0}, {1}))"),
    ]
    singles = [form("(-{})"), form("floor({})"), form("ceil({})"), form("sqrt(abs({}))")]
    choice = form("({1} if {0} else {2})", "(case when {0} then {1} when not {0} then {2} end)")

    def grown(inner):
        return st.one_of(
            st.builds(lambda make, a, b: make(a, b), st.sampled_from(pairs), inner, inner),
            st.builds(lambda make, a: make(a), st.sampled_from(singles), inner),
            st.builds(choice, tests, inner, inner),
        )

    return st.recursive(leaves, grown, max_leaves=5)


def truths(names):
    simple = typed_tests(names)
    signs = st.sampled_from(SIGNS)
    compared = st.builds(lambda sign, a, b: form(f"({{}} {sign} {{}})")(a, b), signs, numbers(simple), numbers(simple))

    def grown(inner):
        joined = [st.builds(form(f"({{}} {word} {{}})"), inner, inner) for word in ("and", "or")]
        return st.one_of(*joined, st.builds(form("(not {})"), inner))

    return st.recursive(simple | simple | compared, grown, max_leaves=4)


def drawn(values, rows, rng, null_share=0.2):
    return values.take(pa.array(rng.integers(len(values), size=rows), mask=rng.random(rows) < null_share))


def with_operands(table, names, rng):
    columns = {COLUMN_OF[name]: SAMPLES[name].values for name in names}
    for name, values in (columns | dict.fromkeys("xy", pa.array([-2.5, 0.0, 0.1, 3.0]))).items():
        table = table.append_column(name, drawn(values, len(table), rng))
    return table


def query(sql, **tables):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("set TimeZone = 'UTC'")
        for name, table in tables.items():
            database.register(name, table)
        return database.sql(sql).to_arrow_table()


@settings(QUICK, max_examples=150)
@given(truths(list(SAMPLES)) | numbers(truths(list(SAMPLES))))
def test_expression(expression):
    rows = with_operands(pa.table({"row": range(60)}), SAMPLES, np.random.default_rng(0))
    ours = Expression("score", expression.ours).evaluate(rows.to_batches()[0], len(rows))
    theirs = query(f"select ({expression.sql})::double as value from rows order by row", rows=rows)["value"]
    np.testing.assert_array_equal(ours, theirs.to_numpy())


@settings(QUICK, max_examples=40)
@given(st.data())
def test_job(space, shrink, data):
    user_type, item_type, operand_type = (data.draw(st.sampled_from(list(SAMPLES))) for _ in range(3))
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    features = candidates([data.draw(st.integers(1, 60))]).assign(country=lambda rows: rng.choice(COUNTRIES, len(rows)))
    rows = with_operands(pa.table(features.drop(columns=["user", "item"])), [operand_type], rng)
    for key, name in ("user", user_type), ("item", item_type):
        values = SAMPLES[name].values
        codes = rng.integers(len(values), size=len(rows))
        rows = rows.append_column(key, values.take(codes)).append_column(f"{key}_code", [codes])
    rows = rows.sort_by("user_code") if data.draw(st.booleans()) else rows

    # Each part has its own writer, and one of them may put the users in folders.
    shutil.rmtree(space.folder / "in", ignore_errors=True)
    cuts = [0, *sorted(rng.integers(len(rows) + 1, size=2)), len(rows)]
    in_folders = data.draw(st.booleans())
    for number, (first, last) in enumerate(itertools.pairwise(cuts)):
        by = "user" if in_folders and number == 1 and last > first else None
        writer = "duckdb" if by and user_type == "uuid" else data.draw(st.sampled_from(list(WRITERS)))
        (folder := space.folder / "in" / str(number)).mkdir(parents=True)
        WRITERS[writer](rows[first:last], folder, by)
    shrink(partition_rows=data.draw(st.integers(1, 40)), batch_rows=data.draw(st.integers(2, 40)), bucket_bytes=500)

    passes = data.draw(truths([operand_type]))
    boost = data.draw(numbers(typed_tests([operand_type])))
    k = data.draw(st.integers(1, 3))
    types = {"user": SAMPLES[user_type].declared} if in_folders else {}
    report = space.run(
        input={"path": "in", "group": "user", "item": "item", "types": types},
        filter=passes.ours,
        score=f"click + coalesce({boost.ours}, 0)",
        top_k=k,
        output={"path": "recs", "keep": ["user_code", "item_code"]},
        checks={"min_users": 0},
        run={"workers": 1},
    )

    rows = rows.append_column("click", [trainer_scores(rows.select(["a", "b", "c", "country"]).to_pandas())])
    expected = query(
        f"""
        select user_code, item_code, max(click + coalesce({boost.sql}, 0)) as score,
            row_number() over (partition by user_code order by score desc, item_code) as rank
        from rows where {passes.sql} group by user_code, item_code qualify rank <= {k} order by user_code, rank
        """,
        rows=rows,
    )
    ours = pq.read_table(space.output).sort_by([("user_code", "ascending"), ("rank", "ascending")])
    assert ours.select(expected.column_names).to_pylist() == expected.to_pylist()
    nulls = query(f"select count(*) from rows where {passes.sql} is null", rows=rows)[0][0].as_py()
    assert report.rows_filtered_by_null == nulls
