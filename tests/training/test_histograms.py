"""The fixed-point sums neither overflow nor lose the model anything, up to the most rows."""

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.training.histograms import FEWEST_COARSE_ROWS, MOST_ROWS, Scales, row_integers


@pytest.mark.parametrize("size", [1e-20, 0.999, 1, 1e18])
def test_most_rows_fit_the_sums(size):
    row = np.full((1, 2), size, np.float32)
    scales = Scales.of(row[0].astype(float) * MOST_ROWS, MOST_ROWS)
    gradient, last_channel = (MOST_ROWS * integer for integer in row_integers(row, scales)[0].tolist())
    sums = np.array([[gradient, last_channel]], np.int64)  # which raises if they are too large
    assert scales.rows_in(sums) == MOST_ROWS
    assert gradient / scales.gradient == pytest.approx(size * MOST_ROWS, rel=1e-7, abs=0)
    assert scales.weight_in(sums)[0] / scales.curvature == pytest.approx(size * MOST_ROWS, rel=0.012, abs=0)


@pytest.mark.parametrize("task", ["rare class", "heavy-tailed labels", "heavy-tailed weights"])
def test_precision_of_the_most_rows_fits_as_well(task, space, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20_000, 3)), columns=["a", "b", "c"])
    signal = frame.a * frame.b + frame.c + rng.logistic(size=len(frame)) / 2
    objective = "regression" if task == "heavy-tailed labels" else "binary"
    frame["y"] = {"rare class": signal > 5, "heavy-tailed labels": np.exp(signal)}.get(task, signal > 0)
    frame["w"] = rng.lognormal(sigma=2, size=len(frame)) if task == "heavy-tailed weights" else 1

    def loss():
        return space.train(frame, objective, input={"weight": "w"}, trees=30, depth=3).loss[-1]

    fine = loss()
    scales_of = Scales.of
    monkeypatch.setattr(Scales, "of", lambda sizes, rows: scales_of(sizes * MOST_ROWS / rows, MOST_ROWS))
    assert loss() == pytest.approx(fine, rel=0.01)


@pytest.mark.parametrize("objective", ["binary", "regression", "ranking"])
def test_coarse_scales_fit_as_well(objective, space, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(FEWEST_COARSE_ROWS, 4)), columns=["a", "b", "c", "d"])
    signal = frame.a * frame.b + frame.c + rng.logistic(size=len(frame)) / 2
    frame = frame.assign(y=signal if objective == "regression" else signal > 2, user=frame.index // 20)

    def loss():
        return space.train(frame, objective, {"group": "user"}, trees=15, depth=4).loss[-1]

    coarse = loss()
    monkeypatch.setattr(Scales, "coarsened", lambda scales, sizes, gradients: scales)
    fine = loss()
    assert coarse != fine
    assert coarse == pytest.approx(fine, rel=0.005)


def test_rows_whose_labels_are_far_smaller_than_the_rest_are_still_learnt(space):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, FEWEST_COARSE_ROWS)
    is_small = np.arange(len(x)) % 50 == 0
    frame = pd.DataFrame({"is_small": is_small, "x": x, "y": np.where(is_small, x, 1e6 * rng.normal(size=len(x)))})
    trained = space.train(frame, "regression", trees=25, depth=2, learning_rate=1)
    predicted = hedgerow.load_model(trained.output).predict(frame[is_small])
    np.testing.assert_allclose(predicted, x[is_small], atol=1e-3)
