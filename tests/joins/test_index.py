"""A `KeyIndex` numbers keys as a Python dict would, whatever their types and hashes."""

import datetime
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.joins.index import KeyIndex
from hedgerow.kernels.key_tables import KeyValues
from hedgerow.values.indexed import Indexed

VALUES = {
    "close integers": pa.array([*range(-20, 20), None], pa.int16()),
    "scattered integers": pa.array([-(2**63), 2**63 - 1, 0, None, *range(1, 2**50, 2**45)]),
    "unsigned": pa.array([2**64 - 1, 2**64 - 2, 0, 1, None], pa.uint64()),
    "floats": pa.array([0.5, -0.5, math.inf, math.nan, 0.0, None]),
    "booleans": pa.array([True, False, None]),
    "dates": pa.array([None, *(datetime.date(2020, 1, day) for day in range(1, 9))]),
    "decimals": pa.array([None, *(Decimal(number) / 4 for number in range(-9, 9))]),
    "text": pa.array([None, "日本", *("a" * size + end for size in range(18) for end in ("", "b", "\0"))]),
    "fixed bytes": pa.array([None, *(bytes(15) + bytes([last]) for last in range(9))], pa.binary(16)),
    "nulls": pa.nulls(2),
}


def as_tuples(columns):
    """Each row's key, or None if a part is missing."""
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [None if any(part is None or part != part for part in row) else row for row in rows]


@pytest.mark.parametrize("hashes_collide", [False, True])
@pytest.mark.parametrize("other_parts", [(), ("text",), ("close integers", "scattered integers")])
@pytest.mark.parametrize("first_part", VALUES)
def test_against_a_dict(first_part, other_parts, hashes_collide, monkeypatch):
    if hashes_collide:
        monkeypatch.setattr(KeyValues, "hashes", lambda values: np.full(values.rows, 2**64 - 1, np.uint64))
    rng = np.random.default_rng(0)
    parts = [VALUES[name] for name in (first_part, *other_parts)]
    picks = [rng.integers(0, len(part), 400) for part in parts]
    wanted = [part.take(rows) for part, rows in zip(parts, picks, strict=True)]
    for table_rows in 0, 1, 30, 300:
        table = [column.slice(3, table_rows) for column in wanted]
        distinct = dict.fromkeys(filter(None, as_tuples(table)))
        numbers = {key: number for number, key in enumerate(distinct)}
        expected = [numbers.get(key, len(numbers)) for key in as_tuples(wanted)]

        index = KeyIndex(table)

        assert index.absent == len(numbers)
        assert index.number_of_row.tolist() == expected[3 : 3 + table_rows]
        assert index.find(wanted).tolist() == expected
        assert index.find([column[7:] for column in wanted]).tolist() == expected[7:]
        assert index.find(list(map(Indexed, parts, picks))).tolist() == expected
        assert index.find([column[:0] for column in wanted]).tolist() == []
