"""A value gets the same code from a long list, which has a table of its own, as from a short one."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from hedgerow.features import categories
from hedgerow.features.categories import MISSING, UNSEEN, CategoryCoder

AN_ID = UUID(int=2**100)
CATEGORIES = ["07", "a long piece of text", 7, 0.0, "", 2**63, str(AN_ID), "2020-01-02"]
CASES = {
    "text": (pa.array(["7", "07", "", "a long piece of text", "a long piece of test"]), [2, 0, 4, 1, UNSEEN]),
    "integers": (pa.array([7, 0, -7], pa.int8()), [2, 3, UNSEEN]),
    "unsigned": (pa.array([2**63, 7, 8], pa.uint64()), [5, 2, UNSEEN]),
    "floats": (pa.array([-0.0, 7, 7.5, float("nan")], pa.float32()), [3, 2, UNSEEN, MISSING]),
    "decimals": (pa.array([Decimal("7.00"), Decimal("0.07")]), [2, UNSEEN]),
    "uuids": (pa.array([AN_ID.bytes, bytes(16)], pa.binary(16)), [6, UNSEEN]),
    "dates": (pa.array([date(2020, 1, 2), date(2020, 1, 3)]), [7, UNSEEN]),
}


@pytest.mark.parametrize("short_list", [0, 100])
@pytest.mark.parametrize("case", CASES)
def test_values_find_their_codes(case, short_list, monkeypatch):
    monkeypatch.setattr(categories, "SHORT_LIST", short_list)
    values, codes = CASES[case]
    column = pa.concat_arrays([values, pa.nulls(1, values.type), values]).slice(len(values))
    coder = CategoryCoder(CATEGORIES)
    assert coder.codes(column).tolist() == [MISSING, *codes]
    assert coder.codes(column[:0]).tolist() == []
