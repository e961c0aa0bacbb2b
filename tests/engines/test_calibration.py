from functools import partial

import numpy as np
import pytest

import hedgerow
from hedgerow.engines import calibration, evaluator
from hedgerow.engines.bitslice.engine import Bitslice
from hedgerow.engines.engine import Blocks
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.engines.registry import make_engine
from hedgerow.forests.formats import read_forest
from hedgerow.kernels import cpu
from hedgerow.kernels.vectors import Vectors
from tests.support.exact import assert_same_bits, rows_on_splits
from tests.support.jobs import assert_same_rows, candidates, expected_top_k
from tests.support.random_trees import evaluator_of, forest_of, random_tree

CANDIDATES = [Blocks(512, 8), Blocks(1024, 8), Blocks(2048, 8)]


@pytest.fixture(autouse=True)
def memory(monkeypatch):
    memory = {}
    monkeypatch.setattr(calibration, "recall", memory.get)
    monkeypatch.setattr(calibration, "remember", memory.__setitem__)
    monkeypatch.setattr(calibration, "_chosen", {})
    return memory


class Stopwatch:
    """Stands in for the clock and for a model that takes given times."""

    def __init__(self, monkeypatch, seconds):
        self.now, self.seconds, self.runs = 0.0, dict(zip(CANDIDATES, seconds, strict=True)), 0
        self.perf_counter = self.thread_time = lambda: self.now
        monkeypatch.setattr(calibration, "time", self)

    def __call__(self, blocks):
        self.now, self.runs = self.now + self.seconds[blocks], self.runs + 1

    def race(self, shape):
        return calibration.fastest(shape, CANDIDATES, lambda blocks: partial(self, blocks), seconds=0.6)


def test_fastest_is_chosen_and_remembered_for_the_shape_and_cpu(monkeypatch):
    run = Stopwatch(monkeypatch, [0.03, 0.01, 0.02])
    assert run.race("shape") == (CANDIDATES[1], "measured in 0.18 s")
    calibration._chosen.clear()  # as in a new process
    assert run.race("shape") == (CANDIDATES[1], "remembered")
    assert run.runs == 9
    assert "measured" in run.race("another shape")[1]
    monkeypatch.setattr(cpu, "describe", lambda: "another CPU")
    assert "measured" in run.race("shape")[1]


def test_slow_model_is_timed_only_as_far_as_the_budget_goes(monkeypatch):
    run = Stopwatch(monkeypatch, [0.25, 0.2, 0.3])
    assert run.race("shape")[0] == CANDIDATES[1]
    assert run.now <= 0.6


def test_remembered_choice_that_is_no_longer_a_candidate_is_measured_afresh(memory, monkeypatch):
    run = Stopwatch(monkeypatch, [0.03, 0.01, 0.02])
    run.race("shape")
    calibration._chosen.clear()
    memory.update(dict.fromkeys(memory, str(Blocks(7, 7)).encode()))
    assert run.race("shape") == (CANDIDATES[1], "measured in 0.18 s")


def test_candidates_follow_the_cache_sizes(space, monkeypatch):
    engine = Bitslice([read_forest(space.folder / "click.txt").trees])
    monkeypatch.setattr(cpu, "cache_sizes", lambda: (4096, 1 << 20))
    roomy = engine.candidates()
    monkeypatch.setattr(cpu, "cache_sizes", lambda: (1024, 4096))
    cramped = engine.candidates()
    assert {blocks.tile_rows for blocks in roomy} == {512, 1024, 2048}
    assert {blocks.tile_rows for blocks in cramped} == {512}
    assert max(blocks.range_trees for blocks in cramped) < max(blocks.range_trees for blocks in roomy)


def test_job_calibrates_once_logs_it_and_can_be_pinned(space, shrink, caplog):
    shrink()
    frame = candidates([50] * 20)
    space.write(frame, row_group_size=100)
    caplog.set_level("INFO", "hedgerow")
    for run, how in ({}, "measured"), ({}, "remembered"), ({"tile_rows": 512, "range_trees": 3}, "pinned"):
        (chosen,) = space.run(run={"engine": "bitslice", **run}).calibrations
        assert chosen.how.startswith(how)
        assert f"engine: bitslice for click, on {chosen.hardware}" in caplog.text
        assert_same_rows(space.result(), expected_top_k(frame))
    assert chosen.blocks == (512, 3)
    assert space.run(run={"tile_rows": 2048}).calibrations[0].blocks.tile_rows == 2048
    assert space.run(run={"engine": "flat"}).calibrations[0].engine == "flat"


def test_auto_gives_each_model_the_engine_that_measured_fastest(monkeypatch):
    rng = np.random.default_rng(0)
    forests = {name: forest_of([random_tree(rng, size, rng.normal(size=9))]) for name, size in (("a", 9), ("b", 900))}
    features = list(rows_on_splits(forests["b"], 50).T)
    winners, race = iter(["walk", "bitslice"]), calibration._race
    monkeypatch.setattr(
        calibration, "_race", lambda calls, *rest: next(winners) if "walk" in calls else race(calls, *rest)
    )
    auto = Evaluator(forests, EngineChoice())
    auto.calibrate(Vectors.of(features, 50))
    assert [(calibration.models, calibration.engine) for calibration in auto.calibrations] == [
        (("a",), "walk"),
        (("b",), "bitslice"),
    ]
    expected = Evaluator(forests, EngineChoice("flat")).sums(Vectors.of(features, 50))
    assert_same_bits(np.array(auto.sums(Vectors.of(features, 50))), np.array(expected))


@pytest.mark.parametrize(
    ("calls", "prepared"), [([100], ["flat"]), ([100, 100], ["flat", "bitslice"]), ([900], ["bitslice"])]
)
def test_only_a_small_first_call_goes_without_a_fast_engine(calls, prepared, monkeypatch):
    made = []
    monkeypatch.setattr(evaluator, "make_engine", lambda name, trees: made.append(name) or make_engine(name, trees))
    rng = np.random.default_rng(0)
    forest = forest_of([random_tree(rng, 30, rng.normal(size=20)) for _ in range(20)])
    ours = evaluator_of([forest], EngineChoice())
    for rows in calls:
        ours.sums(Vectors.of(list(rows_on_splits(forest, rows).T), rows))
    assert made == prepared


def test_small_predict_call_never_calibrates(space, monkeypatch):
    monkeypatch.delattr(evaluator, "fastest")
    assert len(hedgerow.load_model(space.folder / "click.txt").predict(candidates([5000]))) == 5000
