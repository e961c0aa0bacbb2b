"""What the host spends on feeding a card, against doing the card's work itself. No card takes part.

It also counts the clocks that the kernels would take, if each met its aim of a row a clock.
"""

import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq

import hedgerow
from benchmarks.measure import print_header, print_row, race, timer
from benchmarks.training import DEPTH, FEATURES, files
from hedgerow.bins.packing import pack
from hedgerow.engines.alveo.layout import lower
from hedgerow.engines.alveo.ownership import CardChoice
from hedgerow.engines.alveo.protocol import BINS, DEFAULT_BUILD, DEFAULT_CLOCK
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.kernels.vectors import Vectors
from hedgerow.training import card_counter, rounds
from hedgerow.training.cpu_counter import CpuCounter
from hedgerow.training.histograms import row_integers

MODELS = "lgb_256x32.txt", "lgb_512x64.txt", "lgb_200x255.txt", "xgb_256xd6.json", "cat_1000xd6.cbm"
BATCH_ROWS = 1 << 16
TRAINED_TREES = 10


def clocks_a_row(sheets):
    """Counts a clock for each round, and a row's share of those that load the trees for its batch."""
    ranges = [tree_range for sheet in sheets for ranges in sheet.ranges.values() for tree_range in ranges]
    return sum(tree_range.rounds + len(tree_range.entries) / BATCH_ROWS for tree_range in ranges)


def pack_all(sheets, vectors):
    for sheet in sheets:
        for first in range(0, vectors.rows, BATCH_ROWS):
            pack(sheet.plan, vectors.between(first, first + BATCH_ROWS), DEFAULT_BUILD.columns)


def scoring(folder):
    table = pq.read_table(folder / "candidates/part-00.parquet")
    print_header("ns a row", "Depth", "Packing", "Scoring on the CPU", "The default kernel, on paper")
    for name in MODELS:
        forest = hedgerow.load_model(folder / name).loaded.forest
        columns = [np.asarray(table[forest.columns[feature.columns[0]].name]) for feature in forest.features]
        vectors = Vectors.of(columns, len(table))
        evaluator = Evaluator({name: forest}, EngineChoice())
        evaluator.calibrate(vectors)
        sheets = lower(forest.trees, DEFAULT_BUILD)
        calls = {
            "pack": partial(pack_all, sheets, vectors),
            "score": partial(evaluator.sums, vectors),
        }
        times = race({stage: timer(call, len(table)) for stage, call in calls.items()})
        on_paper = clocks_a_row(sheets) * 1000 / DEFAULT_CLOCK
        print_row(name, len(forest.trees.levels()), times["pack"], times["score"], on_paper)


class AbsentCard:
    """Takes a card's place. It counts clocks and bytes, and answers every run with zeros."""

    def __init__(self):
        self.tally = Counter()

    def allocate(self, kernel, buffer, size):
        return None

    def send(self, buffer, values):
        self.tally["bytes"] += values.nbytes

    def run(self, kernel, buffers, numbers, timeout):
        rows, slots, columns = numbers
        self.tally["passes"] += 1
        self.tally["clocks"] += rows + slots * BINS * (1 + columns)  # and to clear the sums, and write them out

    def fetch(self, buffer, count, dtype):
        answer = np.zeros(count, dtype)
        self.tally["bytes"] += answer.nbytes
        return answer


class BothCounters:
    """Feeds an absent card, and then counts on the CPU, so that the real trees grow. It times each."""

    def __init__(self, card, seconds, bins, threads, homes):
        self._seconds = seconds
        on_cpu = CpuCounter(bins, threads, homes)
        with patch.object(card_counter, "open_card", lambda choice: card):
            on_card = card_counter.CardCounter(bins[:, :FEATURES], 0, CardChoice(xclbin=None), on_cpu)
        card.tally.clear()  # the rows go only once, and not for each tree
        self._counters = {"card": on_card, "cpu": on_cpu}

    @contextmanager
    def _timing(self, name):
        started = time.process_time()
        yield
        self._seconds[name] += time.process_time() - started

    def start_tree(self, gradients, scales):
        # With addends of zero, the absent card's answers pass the host's check.
        with patch.object(card_counter, "row_integers", lambda *arguments: row_integers(*arguments) & 0):
            for name, counter in self._counters.items():
                with self._timing(name):
                    counter.start_tree(gradients, scales)

    def count(self, *arguments):
        for name, counter in self._counters.items():
            with self._timing(name):
                counter.count(*arguments)


def training(folder):
    source = {"path": files(folder, 4), "label": "label"}
    title = f"A tree of depth {DEPTH} on 1 M rows of {FEATURES} features"
    print_header(title, "Feeding, ms", "Counting on the CPU, ms", "Passes", "MB moved", "The kernel on paper, ms")
    for grow in "depthwise", "symmetric":
        keys = {"input": source, "objective": "binary", "grow": grow, "depth": DEPTH, "run": {"workers": 1}}
        for trees in 1, TRAINED_TREES:  # the first compiles
            card = AbsentCard()
            seconds = Counter()
            both = partial(BothCounters, card, seconds)
            with tempfile.TemporaryDirectory() as scratch, patch.object(rounds, "CpuCounter", both):
                hedgerow.train(**keys, trees=trees, output=f"{scratch}/model.txt")
        totals = [
            1000 * seconds["card"],
            1000 * seconds["cpu"],
            card.tally["passes"],
            card.tally["bytes"] / 1e6,
            card.tally["clocks"] / DEFAULT_CLOCK / 1000,
        ]
        print_row(grow, *[total / TRAINED_TREES for total in totals])


def main(folder):
    scoring(folder)
    training(folder)
