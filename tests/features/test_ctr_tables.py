"""However searches are shared, each CTR is the value of the key that CatBoost's mixing gives."""

import numpy as np
import pytest

from hedgerow.features.ctr_searches import plan_searches
from hedgerow.features.ctr_tables import CtrTables
from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic

ROWS = 2500
FEW, MANY, NUMBER = range(3)  # the columns
CONDITIONS = [
    (KeyPart(above=0.0), NUMBER),
    (KeyPart(above=-0.5, missing_is_above=True), NUMBER),
    (KeyPart(equals=-1), FEW),
    *((KeyPart(above=step / 4), NUMBER) for step in range(1, 5)),
]


def keys_of(parts, columns):
    keys = np.zeros(ROWS, np.uint64)
    for part, position in parts:
        values = columns[position]
        if part.above is not None:
            with np.errstate(over="ignore"):
                values = np.where(np.isnan(values), part.missing_is_above, values.astype(np.float32) > part.above)
        elif part.equals is not None:
            values = values == part.equals
        keys = np.uint64(KEY_FACTOR) * (keys + np.uint64(KEY_FACTOR) * values.astype(np.int64).view(np.uint64))
    return keys


@pytest.mark.parametrize("seed", range(3))
def test_shared_and_lone_searches(seed):
    rng = np.random.default_rng(seed)
    columns = [
        rng.choice([-(2.0**31), -1, 0, 2.0**31 - 1], ROWS),
        rng.choice(rng.integers(-(2**31), 2**31, 900), ROWS).astype(float),
        rng.choice([np.nan, 1e300, 0.25 + 1e-9, 0.25 + 1e-7, *rng.normal(size=20)], ROWS),
    ]
    features = {}
    expected = {}
    for categories in [], [FEW], [MANY], [FEW, MANY]:
        for condition_count in range(0 if categories else 1, len(CONDITIONS) + 1):
            parts = [(KeyPart(), position) for position in categories] + CONDITIONS[:condition_count]
            keys = keys_of(parts, columns)
            known = np.unique(rng.choice(keys, rng.choice([0, 3, 500])))
            combination = Combination(tuple(part for part, _ in parts), known)
            places = np.where(np.isin(keys, known), np.searchsorted(known, keys), len(known))
            for _ in range(2):
                values = rng.random(len(known) + 1, np.float32)
                number = len(features)
                features[number] = Feature(tuple(position for _, position in parts), Statistic(combination, values))
                expected[number] = values[places]

    assert len(plan_searches(features)) < len(features) // 2
    tables = CtrTables(features)
    found = tables.look_up([columns[position] for position in tables.columns])
    assert sorted(tables.features) == list(features)
    np.testing.assert_array_equal(found, [expected[number] for number in tables.features])
