"""Calls of `predict` on 1, 100 and 1,000 rows, from each kind of frame."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import hedgerow
from benchmarks import rivals
from benchmarks.cases import Case, as_table
from benchmarks.measure import race, timer
from benchmarks.untuned.comparison import Comparison

TREES_BY_WIDTH = {50: 100, 1000: 200}
TRAINING_ROWS = 5000
CALLS = 20  # in a turn, each on other rows
PEERS = "trainer", "oneDAL", "pylignum", "YDF"

# For each kind of frame: how it is made from an Arrow table, and how a peer's user would make an array of it.
FRAMES = {
    "NumPy": (lambda table: np.column_stack(table.columns), np.asarray),
    "pandas": (pa.Table.to_pandas, pd.DataFrame.to_numpy),
    "Arrow": (lambda table: table, lambda table: table.to_batches()[0].to_tensor().to_numpy()),
    "Polars": (pl.DataFrame, partial(pl.DataFrame.to_numpy, order="c")),
}


def model_of_width(folder, width):
    """Returns the path of a LightGBM model whose trees of 32 leaves use nearly all of so many features."""
    path = folder / f"lgb_{width}_features.txt"
    if not path.exists():
        rng = np.random.default_rng(0)
        rows = rng.normal(size=(TRAINING_ROWS, width)).astype(np.float32)
        labels = rows @ rng.normal(size=width) > 0
        options = {"objective": "binary", "num_leaves": 32, "feature_fraction": 0.2, "num_threads": 1, "verbose": -1}
        data = lightgbm.Dataset(rows, labels, feature_name=[f"f{position}" for position in range(width)])
        lightgbm.train(options, data, TREES_BY_WIDTH[width]).save_model(path)
    return path


def microseconds_a_call(function, frames):
    """Returns a timer of the function, which calls it once on each frame."""
    return timer(lambda: [function(frame) for frame in frames], len(frames) * 1000)


def frames_of(matrix, rows, make_frame):
    return [make_frame(as_table(matrix[first : first + rows])) for first in range(0, CALLS * rows, rows)]


def against_trainer(path, matrix):
    """Each is given the same frames."""
    ours = partial(hedgerow.load_model(path).predict, raw=True, threads=1)
    theirs = partial(lightgbm.Booster(model_file=path).predict, raw_score=True, num_threads=1)
    for rows, size in (1, "1 row"), (100, "100 rows"):
        for kind, (make_frame, _) in FRAMES.items():
            frames = frames_of(matrix, rows, make_frame)
            np.testing.assert_array_equal(ours(frames[0]), theirs(frames[0]))
            times = race({function: microseconds_a_call(function, frames) for function in (ours, theirs)})
            case = f"{size} from {kind}, {matrix.shape[1]:,} features"
            yield Comparison(case, "LightGBM", times[ours], times[theirs], "µs a call")


def against_peers(path, matrix):
    """A peer's time is that for an array, and that of making the array from the frame."""
    model = hedgerow.load_model(path)
    raw_scores = model.predict(matrix, raw=True)
    case = Case("", path, matrix, matrix, python_api=True, call_rows=1000)
    peers = {name: rivals.RIVALS[name](case) for name in PEERS}
    for name, peer in peers.items():
        expected = model.predict(matrix) if name == "oneDAL" else raw_scores
        np.testing.assert_allclose(peer.scores, expected[: len(peer.scores)], atol=1e-4)
    # Nanoseconds a row are microseconds for 1,000 rows.
    peer_times = race({name: peer.measure for name, peer in peers.items()}, rounds=2)
    fastest = min(peer_times, key=peer_times.get)

    ours = partial(model.predict, raw=True, threads=1)
    for kind, (make_frame, to_array) in FRAMES.items():
        frames = frames_of(matrix, 1000, make_frame)
        np.testing.assert_array_equal(ours(frames[0]), raw_scores[:1000])
        timers = {function: microseconds_a_call(function, frames) for function in (ours, to_array)}
        times = race({**timers, fastest: peers[fastest].measure}, rounds=5)
        name = f"1,000 rows from {kind}, {matrix.shape[1]:,} features"
        yield Comparison(name, fastest, times[ours], times[fastest] + times[to_array], "µs a call")


def comparisons(folder):
    for width in TREES_BY_WIDTH:
        path = model_of_width(folder, width)
        matrix = np.random.default_rng(1).standard_normal((rivals.ROWS, width), np.float32)
        yield from against_trainer(path, matrix)
        yield from against_peers(path, matrix)
