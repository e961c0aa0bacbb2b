"""Compares a card with the CPU, on random forests that reach the limits of its kernel."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hedgerow.engines.alveo.card import CardError
from hedgerow.engines.alveo.evaluator import CardEvaluator
from hedgerow.engines.alveo.ownership import CardChoice, open_card
from hedgerow.engines.alveo.protocol import Build
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.forests.forest import Column, Feature, Forest, Link
from hedgerow.forests.trees import Tree, join
from hedgerow.kernels import cpu
from hedgerow.kernels.vectors import Vectors

CODES = 40  # the categories of feature 0
TIMINGS = 3  # of which the best counts
GRID = np.linspace(-2, 2, 200, dtype=np.float32)  # of thresholds and values alike, so that many values tie


def selftest(choice: CardChoice, rows: int) -> Iterator[tuple[str, str]]:
    """Scores so many random rows on the card and the CPU, and yields a label and a line for each trial as it ends."""
    card = open_card(choice)
    yield "card", str(card)
    yield "cpu", f"one core of {cpu.describe()}"
    rng = np.random.default_rng(0)
    width = card.build.columns - 32  # the rest is room for the sets
    features = _random_rows(rows, width, rng)
    for label, forest in _forests(card.build, width, rng):
        on_card, card_speed = _timed(CardEvaluator({label: forest}, EngineChoice("alveo"), choice), features)
        on_cpu, cpu_speed = _timed(Evaluator({label: forest}, EngineChoice()), features)
        bits = f"u{on_card.itemsize}"
        wrong = np.count_nonzero(on_card.view(bits) != on_cpu.view(bits))
        if wrong:
            raise CardError(f"{label}: {wrong:,} of the card's {on_card.size:,} sums differ from the CPU's")
        yield label, f"same bits; {card_speed:,.0f} rows a second on the card, {cpu_speed:,.0f} on the CPU"


def _timed(evaluator: Evaluator, features: Vectors) -> tuple[np.ndarray, float]:
    """Gives the sums, and the best speed in rows a second."""
    evaluator.calibrate(features)
    seconds = []
    for _ in range(TIMINGS):
        started = time.perf_counter()
        (sums,) = evaluator.sums(features)
        seconds.append(time.perf_counter() - started)
    return sums, features.rows / min(seconds)


def _random_rows(rows: int, width: int, rng: np.random.Generator) -> Vectors:
    """Draws codes for feature 0, some of them in no set, and numbers for the rest. One value in 20 is missing."""
    columns = [rng.integers(0, CODES + 5, rows), *rng.choice(GRID, (width - 1, rows))]
    with_gaps = [np.where(rng.random(rows) < 0.05, np.nan, column).astype(np.float32) for column in columns]
    return Vectors.of(with_gaps, rows)


def _forests(build: Build, width: int, rng: np.random.Generator) -> Iterator[tuple[str, Forest]]:
    """Yields each trial's label and forest."""
    depth = min(8, build.depth)
    full = np.arange(1, 2 ** (depth + 1) - 1).reshape(-1, 2)
    count = 2 * build.lanes * min(16, build.bank_words >> depth)  # two ranges, at depth 8
    trees = [_random_tree(full, width, rng) for _ in range(count)]
    yield f"{count} full trees of depth {depth}", _forest(trees, width, np.float64)

    trees = [_random_tree(full, width, rng, sets=min(3, len(full))) for _ in range(3 * build.lanes + 1)]
    yield "3 classes in float32, with categories", _forest(trees, width, np.float32, outputs=3)

    # Each node has a leaf on its left. Low thresholds send most rows right, and so far down.
    chain = np.column_stack([np.arange(build.depth) + build.depth + 1, np.arange(build.depth) + 1])
    trees = [
        replace(_random_tree(chain, width, rng), threshold=rng.choice(GRID[:20], build.depth))
        for _ in range(build.lanes + 1)
    ]
    yield f"chains of depth {build.depth}", _forest(trees, width, np.float64)


def _random_tree(children: np.ndarray, width: int, rng: np.random.Generator, sets: int = 0) -> Tree:
    """Draws conditions and leaves for a tree's shape. Its first `sets` nodes have sets of feature 0.

    `children` is `(nodes, 2)`, and numbers the leaves after the nodes.
    """
    nodes = len(children)
    left, right = np.where(children < nodes, children, nodes - 1 - children).T
    feature = np.where(np.arange(nodes) < sets, 0, rng.integers(1, width, nodes))
    members = {node: np.flatnonzero(rng.random(CODES) < 0.5) for node in range(sets)}
    threshold = rng.choice(GRID, nodes)
    missing_right = rng.random(nodes) < 0.5
    return Tree(feature, threshold, missing_right, left, right, leaves=rng.normal(size=nodes + 1), sets=members)


def _forest(trees: list[Tree], width: int, dtype: type[np.floating], outputs: int = 1) -> Forest:
    """Makes a forest of `width` features, whose trees feed the outputs in turn."""
    columns = tuple(Column(str(index)) for index in range(width))
    features = tuple(Feature((index,)) for index in range(width))
    joined = join([replace(tree, output=number % outputs) for number, tree in enumerate(trees)], dtype)
    return Forest("random", columns, features, joined, np.array([len(trees)]), np.ones(outputs, dtype), Link())
