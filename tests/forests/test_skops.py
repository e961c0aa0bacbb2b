"""skops files load without `trust_pickle`, if they hold only the types that hedgerow reads."""

import sys

import catboost
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, StratifiedKFold

import hedgerow
from tests.support.exact import assert_same_bits
from tests.support.pipelines import draw_frame, draw_pipeline, labels_for, raw_scores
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


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(6))
def test_drawn_pipeline(seed, tmp_path):
    rng = np.random.default_rng(seed)
    training = draw_frame(rng, 300)
    pipeline = draw_pipeline(rng).fit(training, labels_for(training, rng))
    skops.io.dump(pipeline, tmp_path / "model.skops")
    trial = draw_frame(rng, 200, unseen=True)
    assert_same_bits(
        hedgerow.load_model(tmp_path / "model.skops", raw=True).predict(trial), raw_scores(pipeline, trial)
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: CalibratedClassifierCV(FrozenEstimator(model), method="isotonic"),
        lambda model: GridSearchCV(model, {"max_depth": [2, 3]}, cv=StratifiedKFold(2), scoring="roc_auc"),
        lambda model: RandomizedSearchCV(model, {"max_depth": [2, 3]}, n_iter=2, cv=2),
    ],
    ids=["sigmoid", "isotonic and frozen", "grid", "randomized"],
)
def test_wrapper(wrap, tmp_path):
    forest = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0).fit(MATRIX, classes(SIGNAL))
    wrapper = wrap(forest).fit(MATRIX, classes(SIGNAL))
    skops.io.dump(wrapper, tmp_path / "model.skops")
    ours = hedgerow.load_model(tmp_path / "model.skops").predict(MATRIX)
    np.testing.assert_allclose(ours, wrapper.predict_proba(MATRIX)[:, 1], rtol=0, atol=1e-12)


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
