"""`score` and `filter`, against pandas' nullable arithmetic."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hedgerow
from hedgerow.ranking.expression import Expression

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
        ("x.real", "not allowed"),
        ("x) + (n", "cannot read"),
        ("[y for y in x]", "not allowed"),
    ],
)
def test_mistake_is_named(text, message):
    with pytest.raises(hedgerow.ConfigError, match=f"score: .*{message}"):
        evaluate(text)
