"""A live model must be fitted, and a pickle must be trusted."""

import pickle

import catboost
import lightgbm
import pytest
import xgboost
from sklearn import ensemble

import hedgerow


@pytest.mark.parametrize(
    "kind", [ensemble.RandomForestRegressor, lightgbm.LGBMRegressor, xgboost.XGBRegressor, catboost.CatBoostRegressor]
)
def test_unfitted_estimator_is_refused(kind):
    with pytest.raises(hedgerow.ConfigError, match="not fitted"):
        hedgerow.load_model(kind())


def test_untrusted_pickle_runs_nothing(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(hedgerow.ConfigError):
        hedgerow.load_model(tmp_path / "model.pkl")
    assert not (tmp_path / "ran").exists()
