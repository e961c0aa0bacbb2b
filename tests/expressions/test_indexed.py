"""Columns that are given as a table's values and each candidate's row there."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from hedgerow.values.indexed import Indexed

VIEW = pa.string_view()
LONG = "longer than a view holds by itself"


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, None, 3]),
        pa.array(["a", None, LONG], VIEW),
        pa.array(["a", None, LONG], VIEW).dictionary_encode(),
        pa.array(["1", None, "2"], pa.json_(VIEW)),
        pa.array([["a"], None, [LONG, None]], pa.list_(VIEW)),
        pa.array([["a"], None, [LONG, None]], pa.large_list(VIEW)),
        pa.array([["a"], None, [LONG, None]], pa.list_view(VIEW)),
        pa.array([["a"], None, [LONG]], pa.list_(VIEW, 1)),
        pa.array([{"a": ["a"]}, None, {"a": None}], pa.struct([("a", pa.list_(VIEW))])),
        pa.array([[("a", "b")], None, []], pa.map_(VIEW, VIEW)),
        pa.array([b"a" * 16, None, b"b" * 16], pa.uuid()),
        pc.run_end_encode(pa.array([1, 1, None])),
    ],
    ids=lambda values: str(values.type),
)
@pytest.mark.parametrize("rows", [[2, 1, 0, 2], []])
def test_copy_keeps_the_type(values, rows):
    copy = Indexed(values, np.array(rows, np.int32)).copied()
    assert copy.type == values.type
    assert copy.to_pylist() == [values.to_pylist()[row] for row in rows]
