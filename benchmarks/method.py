"""What each part of the method gains: the compiled ladder, common features, shared masks and calibration."""

from functools import partial

import numpy as np

from benchmarks.cases import REFERENCE, as_table, shuffled_rows
from benchmarks.measure import print_header, print_row, race, timer, verdict
from hedgerow.engines import calibration
from hedgerow.engines.bitslice.engine import Bitslice
from hedgerow.engines.bitslice.masks import TILE_ROWS
from hedgerow.engines.compiled.engine import Compiled
from hedgerow.engines.engine import Blocks
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.engines.flat import Flat
from hedgerow.features.columns import MatchCounts
from hedgerow.features.extractor import FeatureExtractor
from hedgerow.forests.formats import read_forest


def prepared(forests, rows):
    features = FeatureExtractor(forests)
    return features.forests, features.vectors(as_table(rows).to_batches()[0], MatchCounts())


def race_engines(forest, vectors, contenders, rounds=9):
    """Each contender is an engine and its blocks, or None for its likeliest. All must give the same bits."""

    def score(engine, blocks):
        sums = np.zeros((1, vectors.rows), forest.start.dtype)
        engine.add(vectors, [sums], blocks or engine.candidates()[0])
        return sums

    first, *others = (score(*contender) for contender in contenders.values())
    assert all(np.array_equal(first, other) for other in others)
    return race({name: timer(partial(score, *own), vectors.rows) for name, own in contenders.items()}, rounds)


def ladder(folder):
    (forest,), vectors = prepared([read_forest(folder / "lgb_256x32.txt")], np.load(folder / "rows.npy")[:50_000])
    models, all_trees = [forest.trees], Blocks(1024, len(forest.trees))
    steps = {
        "flat": (Flat(models), None),
        "compiled": (Compiled(models, annotated=False, common_features=False), all_trees),
        "with branch weights": (Compiled(models, common_features=False), all_trees),
        "with ranges": (Compiled(models, common_features=False), None),
        "with ranges and common features": (Compiled(models), None),
        "bitslice": (Bitslice(models), None),
    }
    times = race_engines(forest, vectors, steps, rounds=5)
    print_header("256 x 32, rows grouped by user", "ns a row", "Times flat", "The article")
    for (name, taken), reported in zip(times.items(), ["1", "2", "2.5", "", "5", ""], strict=True):
        print_row(name, taken, f"{times['flat'] / taken:.1f}", reported)


def common_features(folder):
    print_header("256 x 32, candidates a user", "On, ns a row", "Off", "Times as fast", "Target")
    rows = shuffled_rows(folder)
    for size in 1, 10, 100, 1000, 100_000:
        grouped = np.hstack([rows[np.arange(len(rows)) // size, :40], rows[:, 40:]])
        (forest,), vectors = prepared([read_forest(folder / "lgb_256x32.txt")], grouped)
        engine = Bitslice([forest.trees])
        times = race_engines(forest, vectors, {on: (Switched(engine, on), None) for on in (True, False)}, rounds=41)
        gain = times[False] / times[True]
        print_row(f"{size:,}", *times.values(), *(verdict(gain, 1.05) if size == 1000 else (f"{gain:.2f}", "1")))


class Switched:
    """One engine with common features on or off, so that both sides have the same buffers in the same memory."""

    def __init__(self, engine, on):
        self._engine, self._on, self.candidates = engine, on, engine.candidates

    def add(self, *arguments):
        self._engine.common_features = self._on
        self._engine.add(*arguments)


def one_pass(folder):
    forests, vectors = prepared(
        [read_forest(folder / file) for file in list(REFERENCE.values())[:3]], shuffled_rows(folder)
    )
    together = Evaluator(dict(zip("abc", forests, strict=True)), EngineChoice("bitslice"))
    apart = [Evaluator({"a": forest}, EngineChoice("bitslice")) for forest in forests]
    for scorer in together, *apart:
        scorer.calibrate(vectors)
    np.testing.assert_array_equal(together.sums(vectors), [own.sums(vectors)[0] for own in apart])
    calls = {"one": lambda: together.sums(vectors), "three": lambda: [own.sums(vectors) for own in apart]}
    times = race({name: timer(call, vectors.rows) for name, call in calls.items()}, rounds=15)
    print_header("", "One pass, ns a row", "Three passes", "Times as fast", "Target")
    print_row("The three LightGBM models", *times.values(), *verdict(times["three"] / times["one"], at_least=1.15))


def calibrated_blocks(folder):
    print_header("Rows a tile, trees a range", "Calibrated", "Best of a sweep", "Times as slow", "Target")
    for name, file in REFERENCE.items():
        (forest,), vectors = prepared([read_forest(folder / file)], shuffled_rows(folder)[:65_536])
        scorer, engine = Evaluator({name: forest}, EngineChoice("bitslice")), Bitslice([forest.trees])
        scorer.calibrate(vectors)
        chosen = scorer.calibrations[0].blocks
        sweep = [chosen, *(Blocks(rows, 2**power) for rows in TILE_ROWS for power in range(11))]
        times = race_engines(forest, vectors, {blocks: (engine, blocks) for blocks in sweep})
        best = min(times, key=times.get)
        print_row(name, tuple(chosen), tuple(best), *verdict(times[chosen] / times[best], at_most=1.1))


def main(folder):
    calibration.recall = lambda key: None  # so that calibration is measured here, not remembered from another run
    for part in ladder, common_features, one_pass, calibrated_blocks:
        part(folder)
