"""Input that cannot be trained on is refused, with its cause."""

import pandas as pd
import pyarrow as pa
import pytest

import hedgerow
from hedgerow.training import preflight
from tests.support.trainer import CLICKS


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (CLICKS[:0], {}, "has no rows"),
        (CLICKS.rename(columns={"y": "Y"}), {}, "is missing .*did you mean 'Y'"),
        (CLICKS.assign(w=-1), {"weight": "w"}, "the weight 'w' holds -1"),
        (CLICKS.assign(w=0), {"weight": "w"}, "is 0 in every row"),
        (CLICKS.assign(at=pd.Timestamp(0)), {}, "'at' .*input.types.*input.exclude"),
        (pa.table({"tags": [[1], [2]], "y": [0, 1]}), {}, "'tags' .*input.exclude"),
        (CLICKS.assign(blob=b"\xff"), {}, "'blob' holds bytes that are not UTF-8"),
        (pa.table({"x": [1, 2], "y": [0, 1]}, metadata={"pandas": "{"}), {}, "is damaged"),
        (CLICKS, {"features": ["a", "prise"]}, "did you mean 'price'"),
    ],
)
def test_bad_input_is_named(frame, keys, message, space):
    with pytest.raises(hedgerow.DataError, match=message):
        space.train(frame, "binary", input=keys)


def test_too_many_rows_are_refused_before_any_is_read(space, monkeypatch):
    monkeypatch.setattr(preflight, "MOST_ROWS", 599)
    with pytest.raises(hedgerow.DataError, match="600 rows, and the limit is 599"):
        space.train(CLICKS, "binary", progress=lambda *_: pytest.fail("it read rows"))
