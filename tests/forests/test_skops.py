"""skops files load without `trust_pickle`, if they hold only the types that hedgerow reads."""

import sys

import catboost
import lightgbm
import pytest
import skops.io
import xgboost
from sklearn import ensemble

import hedgerow
from tests.support.exact import assert_same_bits
from tests.support.training import classes, numeric_task

MATRIX, SIGNAL = numeric_task(200, missing=0)
MODELS = [
    ensemble.ExtraTreesClassifier(3, max_depth=3, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
    ensemble.HistGradientBoostingClassifier(max_iter=3, categorical_features=[3]),
    lightgbm.LGBMClassifier(n_estimators=3, verbose=-1),
    xgboost.XGBClassifier(n_estimators=3),
    catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_file_scores_as_the_live_model(model, tmp_path):
    skops.io.dump(model.fit(MATRIX, classes(SIGNAL)), tmp_path / "model.skops")
    from_file = hedgerow.load_model(tmp_path / "model.skops")
    assert_same_bits(from_file.predict(MATRIX), hedgerow.load_model(model).predict(MATRIX))


class Witness:
    """Notes that it was loaded."""

    was_loaded = False

    def __init__(self):
        self.state = 1

    def __setstate__(self, state):
        Witness.was_loaded = True


@pytest.mark.parametrize("trust_pickle", [False, True])
def test_other_type_is_refused_by_name_and_never_made(trust_pickle, tmp_path):
    model = ensemble.RandomForestRegressor(2, random_state=0).fit(MATRIX, SIGNAL)
    model.note = Witness()
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(hedgerow.ConfigError, match=r"holds tests\.forests\.test_skops\.Witness, which"):
        hedgerow.load_model(tmp_path / "model.skops", trust_pickle=trust_pickle)
    assert not Witness.was_loaded


def test_missing_extra_is_named(tmp_path, monkeypatch):
    skops.io.dump([], tmp_path / "model.skops")
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(hedgerow.ConfigError, match="`skops` extra"):
        hedgerow.load_model(tmp_path / "model.skops")
