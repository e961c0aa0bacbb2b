"""`score` and `filter`, against pandas' nullable arithmetic."""

import datetime
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hedgerow
from hedgerow.expressions.expression import Expression
from tests.support.jobs import candidates

COLUMNS = {
    "x": pa.array([1.5, -2.0, None, 0.0]),
    "n": pa.array([3, 0, 7, None], pa.int8()),
    "small": pa.array([0.1, 0.2, 0.1, 0.3], pa.float32()),
    "big": pa.array([2**62 + 1, 2**62, 5, -5]),
    "huge": pa.array([2**63 + 1, 2**62, 5, 5], pa.uint64()),
    "seen": pa.array([True, False, None, False]),
    "land": pa.array(["US", "NO", None, "a  b"]).dictionary_encode(),
    "day": pa.array([datetime.date(2026, 1, day) for day in (1, 2, 3, 4)]),
    "at": pa.array([0, 3600, 7200, None], pa.timestamp("s", "UTC")),
    "page views": pa.array([1, 2, 3, 4]),
}
X, N = (pd.Series(COLUMNS[name].to_pylist(), dtype=float) for name in ("x", "n"))


def evaluate(text):
    return Expression("score", text).evaluate(COLUMNS, 4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x + 2 * n / (1 - x)", -X + 2 * N / (1 - X)),
        ("n // 2 + x % 2 + n % 2.5", N // 2 + X % 2 + N % 2.5),
        ("x ** 3 + n ** 0.5 + 2 ** -n + pow(x, n)", X**3 + N**0.5 + 2**-N + X**N + 0 * (X + N)),
        ("abs(x) + floor(x) + ceil(x) + round(x)", X.abs() + np.floor(X) + np.ceil(X) + X.round()),
        ("exp(x) + log(n + 1) + log1p(n) + sqrt(n)", np.exp(X) + 2 * np.log1p(N) + np.sqrt(N)),
        ("log2(n + 1) + log10(n + 1) + sigmoid(x)", np.log2(N + 1) + np.log10(N + 1) + 1 / (1 + np.exp(-X))),
        (
            "min(x, n, 1) + max(x, n) + clip(x, -1, 1)",
            np.minimum(X, N).clip(None, 1) + np.maximum(X, N) + X.clip(-1, 1),
        ),
        ("coalesce(x, n, 9)", X.fillna(N)),
        ("x if seen else 5", [1.5, 5, None, 5]),
        ("where(n > 1, 1,\n 2)  # a comment", [1, 2, 1, None]),
        ("col('page views') * true", [1, 2, 3, 4]),
        ("n  # the first part\n + 10  # it's the second\n + (land == '#')", [13, 10, None, None]),
        ("n + 2026 - 10 - 15", N + 2001),
        ("big == 2 ** 62 + 1", [1, 0, 0, 0]),
        ("big // 10 % 1000", [790, 790, 0, 999]),
        ("big in (4611686018427387905, -5, 0.5, 1e30)", [1, 0, 0, 1]),
        ("land in ('NO') or x in (-0.0, n)", [0, 1, None, 1]),
        ("n == '7'", [0, 0, 1, None]),
        ("day < '2026-01-02 12:00'", [1, 1, 0, 0]),
        ("not seen", [0, 1, None, 1]),
        ("seen and n > 5", [0, 0, None, 0]),
        ("seen or n > 5", [1, 0, 1, None]),
        ("seen == false", [0, 1, None, 1]),
        ("-2 < x <= 1.5", [1, 0, None, 1]),
        ("small == 0.1", [1, 0, 1, 0]),
        ("big == 4611686018427387905", [1, 0, 0, 0]),
        ("big == huge", [0, 1, 1, 0]),
        ("huge > -1 and n < 1000", [1, 1, 1, None]),
        ("big % 2 + huge % 2", [2, 0, 2, 2]),
        ("land != 'US'", [0, 1, None, 1]),
        ("land in ('NO', 'a  b')", [0, 1, None, 1]),
        ("n not in [0, 7]", [1, 0, 0, None]),
        ("is_null(land) + (x is None) + (n is not null)", [1, 1, 3, 0]),
        ("day >= '2026-01-03'", [0, 0, 1, 1]),
        ("at > '1970-01-01 00:30'", [0, 1, 1, None]),
        ("at > '1970-01-01 00:30-01:00'", [0, 0, 1, None]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_value(text, expected):
    np.testing.assert_allclose(evaluate(text), np.array(expected, float), rtol=1e-14)


@pytest.mark.parametrize("text", ["coalesce(big, 0.5) == 5", "big - huge != 0", "(big + 0) % 2", "abs(big) in (5, 6)"])
def test_equality_of_rounded_ids_is_refused(text):
    with pytest.raises(hedgerow.DataError, match="score: column 'big' holds numbers too large for exact arithmetic"):
        evaluate(text)


def on(text, **columns):
    rows = len(next(iter(columns.values())))
    return Expression("score", text).evaluate({name: pa.array(values) for name, values in columns.items()}, rows)


@pytest.mark.parametrize(("base", "exponents"), [(2, np.arange(-1000, 1000)), (10, np.arange(-300, 300))])
def test_logarithm_is_whole_just_at_the_powers_of_its_base(base, exponents):
    powers = np.array([float(Fraction(base) ** int(exponent)) for exponent in exponents])
    assert on(f"log{base}(x)", x=powers).tolist() == exponents.tolist()
    assert on(f"floor(log{base}(x))", x=np.nextafter(powers, 0)).tolist() == (exponents - 1).tolist()
    assert on(f"ceil(log{base}(x))", x=np.nextafter(powers, np.inf)).tolist() == (exponents + 1).tolist()


def test_power_is_exact_where_a_float_holds_the_answer():
    cases = [(base, power, base**power) for base in range(-60, 60) for power in range(54) if abs(base**power) < 2**53]
    cases += [(2, power, 2.0**power) for power in range(-1074, 1024)]
    cases += [(root**4, power / 4, root**power) for root in range(1, 99) for power in range(8)]
    cases += [(10, -power, float(f"1e-{power}")) for power in range(22)]
    bases, exponents, answers = np.array(cases, float).T
    assert on("x ** y", x=bases, y=exponents).tolist() == answers.tolist()


def test_power_is_all_but_correctly_rounded():
    rng = np.random.default_rng(0)
    bases, exponents = np.exp(rng.normal(size=300) * rng.choice([1e-6, 1, 9], 300)), rng.normal(size=300) * 8
    for base, exponent, ours in zip(bases, exponents, on("x ** y", x=bases, y=exponents), strict=True):
        assert abs(Decimal(ours) - Decimal(base) ** Decimal(exponent)) < Decimal(np.spacing(ours)) * Decimal("0.55")


@pytest.mark.parametrize(
    "written",
    [
        "|\n  a  # first\n  + 10  # second\n  + 100",
        ">\n  a  # first\n  + 10  # second\n  + 100\n",
        ">-\r\n  a  # first\r\n  + 10\r\n  + 100",
        "'a  # first\n  + 10\n  + 100'",
        "a#first\n  + 10\n  + 100  # YAML's own",
    ],
)
def test_comment_ends_with_its_line_however_yaml_folds_it(written, space):
    space.write(candidates([1]).assign(a=1.0))
    job = space.job_file()
    job.write_bytes(f"{job.read_text()}score: {written}\n".encode())
    hedgerow.Job.load(job).run()
    assert space.result().score.tolist() == [111]


@pytest.mark.parametrize("name", ["O'Brien", "x' or true or '", "back\\slash", "#1"])
def test_parameter_in_quotes_stays_text(name, space):
    space.write(candidates([2]).assign(item=range(2), name=["other", name]))
    hedgerow.Job.load(space.job_file(params={"who": None}, filter="name == '${who}'"), {"who": name}).run()
    assert space.result().item.tolist() == [1]


@pytest.mark.parametrize("form", ["x in ({})", "max({}, x)"])
def test_long_list_holds_few_arrays_at_once(form):
    x, text = np.arange(20_000), form.format(", ".join(f"{at}" if "in" in form else f"x + {at}" for at in range(500)))
    on(text, x=x)
    tracemalloc.start()
    on(text, x=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * x.nbytes


def test_long_list_of_choices():
    assert evaluate(f"n in ({', '.join(map(str, range(1, 1500)))})").tolist()[:3] == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("land + 1", "'land' is .* not a number"),
        ("x + 'a'", "can only be compared"),
        ("land == 3", "cannot be compared"),
        ("day > 'soon'", "soon"),
        ("at + 1", "'at' is timestamp"),
        ("seen & (n > 1)", "write and, or"),
        ("lg(x)", "did you mean 'log'"),
        ("clip(x, 1)", "takes 3 arguments, not 2"),
        ("day >= 2026-10-15", "2026-10-15 would be worked out as a sum; put a date in quotes"),
        ("day >= 2026-01-01", "put a date in quotes"),
        ("n > 15/10/2026", "put a date in quotes"),
        ("land in ('NO', 'US' 'DE')", "put a comma between them"),
        ("x.real", "not a struct"),
        ("x) + (n", "cannot read"),
        ("[y for y in x]", "not allowed"),
    ],
)
def test_mistake_is_named(text, message):
    with pytest.raises(hedgerow.ConfigError, match=f"score: .*{message}"):
        evaluate(text)
