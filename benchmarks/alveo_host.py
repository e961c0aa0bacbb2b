"""What the host spends on packing rows for a card, against scoring them itself. No card takes part."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq

import hedgerow
from benchmarks.measure import print_header, print_row, race, timer
from hedgerow.bins.packing import pack
from hedgerow.engines.alveo.layout import lower, why_not_on_card
from hedgerow.engines.alveo.protocol import DEFAULT_BUILD
from hedgerow.engines.evaluator import EngineChoice, Evaluator
from hedgerow.kernels.vectors import Vectors

MODELS = "lgb_256x32.txt", "lgb_512x64.txt", "xgb_256xd6.json", "cat_1000xd6.cbm"
BATCH_ROWS = 1 << 16


def pack_all(sheets, vectors):
    for sheet in sheets:
        for first in range(0, vectors.rows, BATCH_ROWS):
            pack(sheet.plan, vectors.between(first, first + BATCH_ROWS), DEFAULT_BUILD.columns)


def main(folder):
    table = pq.read_table(folder / "candidates/part-00.parquet")
    print_header("ns a row", "Depth", "Fits the default kernel", "Packing", "Scoring on the CPU")
    for name in MODELS:
        forest = hedgerow.load_model(folder / name).loaded.forest
        columns = [np.asarray(table[forest.columns[feature.columns[0]].name]) for feature in forest.features]
        vectors = Vectors.of(columns, len(table))
        evaluator = Evaluator({name: forest}, EngineChoice())
        evaluator.calibrate(vectors)
        calls = {
            "pack": partial(pack_all, lower(forest.trees, DEFAULT_BUILD), vectors),
            "score": partial(evaluator.sums, vectors),
        }
        times = race({stage: timer(call, len(table)) for stage, call in calls.items()})
        fits = why_not_on_card(forest.trees, DEFAULT_BUILD) or "yes"
        print_row(name, len(forest.trees.levels()), fits, times["pack"], times["score"])
