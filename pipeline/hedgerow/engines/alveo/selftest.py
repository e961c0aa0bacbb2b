"""Compares a card with the CPU, on random forests that reach the limits of its kernel."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hedgerow.engines.alveo.card import CardError
from hedgerow.engines.alveo.evaluator import CardEvaluator
from hedgerow.engines.alveo.opening import CardChoice, open_card
from hedgerow.engines.alveo.protocol import Build
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.forests.forest import Column, Feature, Forest, Link
from hedgerow.forests.trees import Tree, join
from hedgerow.kernels import cpu
from hedgerow.kernels.vectors import Vectors

CODES, TURNS = 40, 3
GRID = np.linspace(-2, 2, 200, dtype=np.float32)  # of thresholds and values alike, so that many values tie


def selftest(choice: CardChoice, rows: int) -> Iterator[tuple[str, str]]:
    """A label and a line for each trial, as it ends."""
    card, rng = open_card(choice), np.random.default_rng(0)
    yield "card", str(card)
    yield "cpu", f"one core of {cpu.describe()}"
    width = card.build.columns - 32  # the rest is room for the sets
    columns = [rng.integers(0, CODES + 5, rows), *rng.choice(GRID, (width - 1, rows))]
    features = Vectors.of([np.where(rng.random(rows) < 0.05, np.nan, own).astype(np.float32) for own in columns], rows)
    for label, forest in _forests(card.build, width, rng):
        scorers = [
            CardEvaluator({label: forest}, EngineChoice("alveo"), choice),
            Evaluator({label: forest}, EngineChoice()),
        ]
        (on_card, card_speed), (on_cpu, cpu_speed) = (_timed(scorer, features) for scorer in scorers)
        if wrong := np.count_nonzero(on_card.view(f"u{on_card.itemsize}") != on_cpu.view(f"u{on_cpu.itemsize}")):
            raise CardError(f"{label}: {wrong:,} of the card's {on_card.size:,} sums differ from the CPU's")
        yield label, f"same bits; {card_speed:,.0f} rows a second on the card, {cpu_speed:,.0f} on the CPU"


def _timed(scorer: Evaluator, features: Vectors) -> tuple[np.ndarray, float]:
    scorer.calibrate(features)
    seconds = []
    for _ in range(TURNS):
        started, (sums,) = time.perf_counter(), scorer.sums(features)
        seconds.append(time.perf_counter() - started)
    return sums, features.rows / min(seconds)


def _forests(build: Build, width: int, rng: np.random.Generator) -> Iterator[tuple[str, Forest]]:
    def tree(children: np.ndarray, sets: int = 0) -> Tree:
        """`children` numbers the leaves after the nodes. The first nodes test sets of feature 0."""
        nodes = len(children)
        left, right = np.where(children < nodes, children, nodes - 1 - children).T
        feature = np.where(np.arange(nodes) < sets, 0, rng.integers(1, width, nodes))
        members = {node: np.flatnonzero(rng.random(CODES) < 0.5) for node in range(sets)}
        tests = feature, rng.choice(GRID, nodes), rng.random(nodes) < 0.5
        return Tree(*tests, left, right, rng.normal(size=nodes + 1), sets=members)

    def forest(trees: list[Tree], dtype: type[np.floating], outputs: int = 1) -> Forest:
        columns, features = tuple(map(Column, map(str, range(width)))), tuple(Feature((at,)) for at in range(width))
        joined = join([replace(own, output=at % outputs) for at, own in enumerate(trees)], dtype)
        return Forest("random", columns, features, joined, np.array([len(trees)]), np.ones(outputs, dtype), Link())

    depth = min(8, build.depth)
    full = np.arange(1, 2 ** (depth + 1) - 1).reshape(-1, 2)
    count = 2 * build.lanes * min(16, build.bank_words >> depth)  # two ranges, at depth 8
    yield f"{count} full trees of depth {depth}", forest([tree(full) for _ in range(count)], np.float64)
    classes = [tree(full, sets=min(3, len(full))) for _ in range(3 * build.lanes + 1)]
    yield "3 classes in float32, with categories", forest(classes, np.float32, outputs=3)
    chain = np.column_stack([np.arange(build.depth) + build.depth + 1, np.arange(build.depth) + 1])
    chains = [replace(tree(chain), threshold=rng.choice(GRID[:20], build.depth)) for _ in range(build.lanes + 1)]
    yield f"chains of depth {build.depth}", forest(chains, np.float64)
