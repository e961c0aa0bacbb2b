"""Models whose columns are mostly categories: CatBoost with CTRs, and LightGBM with long category lists."""

import tempfile
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import lignum
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import hedgerow
from benchmarks import rivals
from benchmarks.cases import Case
from benchmarks.measure import race, timer
from benchmarks.peers import agrees
from benchmarks.untuned.comparison import Comparison
from benchmarks.whole_job import write_job

TRAINING_ROWS = 60_000
ROWS = 100_000
CANDIDATES = 1000  # of each user
FILES = 8
FILE_ROWS = 250_000
CTR_CATEGORIES = [5, 12, 40, 100, 300, 1000, 3000, 10_000]  # of each column
LONG_LISTS = [3000] * 20
NUMBER_COLUMNS = 10


def draw_rows(category_counts, rows, seed):
    """Returns a frame with a category column of each size, in which some values are far commoner, and some numbers."""
    rng = np.random.default_rng(seed)
    columns = {}
    for position, count in enumerate(category_counts):
        codes = (count * rng.random(rows) ** 2).astype(int)
        columns[f"c{position}"] = pd.Categorical.from_codes(codes, [f"c{position}-{code:05}" for code in range(count)])
    for position in range(NUMBER_COLUMNS):
        columns[f"x{position}"] = rng.normal(size=rows).astype(np.float32)
    return pd.DataFrame(columns)


def draw_labels(frame):
    """Draws a 0 or 1 for each row, from an effect of every category and number."""
    rng = np.random.default_rng(0)
    margin = np.zeros(len(frame))
    for _, column in frame.items():
        if column.dtype == "category":
            margin += rng.normal(size=len(column.cat.categories))[column.cat.codes] / 2
        else:
            margin += rng.normal() * column / 3
    return (rng.random(len(frame)) < 1 / (1 + np.exp(-margin))).astype(int)


def ctr_model(folder):
    path = folder / "cat_ctrs.cbm"
    if not path.exists():
        frame = draw_rows(CTR_CATEGORIES, TRAINING_ROWS // 3, seed=1)
        model = catboost.CatBoostClassifier(iterations=300, verbose=0, thread_count=1, allow_writing_files=False)
        model.fit(frame, draw_labels(frame), cat_features=list(range(len(CTR_CATEGORIES))))
        model.save_model(str(path))
    return path


def long_lists_model(folder):
    path = folder / "lgb_long_lists.txt"
    if not path.exists():
        frame = draw_rows(LONG_LISTS, TRAINING_ROWS, seed=1)
        options = {"objective": "binary", "num_leaves": 32, "num_threads": 1, "verbose": -1}
        lightgbm.train(options, lightgbm.Dataset(frame, draw_labels(frame)), 200).save_model(path)
    return path


def long_lists_files(folder):
    """Returns a folder of candidates whose categories are plain strings, as Spark or DuckDB would write them."""
    files = folder / "long_lists"
    for part in range(FILES):
        path = files / f"part-{part}.parquet"
        if not path.exists():
            files.mkdir(exist_ok=True)
            items = np.arange(FILE_ROWS) + part * FILE_ROWS
            frame = draw_rows(LONG_LISTS, FILE_ROWS, seed=100 + part).assign(user_id=items // CANDIDATES, item_id=items)
            pq.write_table(as_plain_text(frame), path)
    return files


def as_plain_text(frame):
    """Returns the frame as an Arrow table, with strings in place of its categories."""
    columns = {name: pa.array(column) for name, column in frame.items()}
    decoded = {name: column.dictionary_decode() for name, column in columns.items() if frame[name].dtype == "category"}
    return pa.table(columns | decoded)


def raw_scorer(path):
    return partial(hedgerow.load_model(path).predict, raw=True, threads=1)


def ctrs_against_pylignum(folder):
    """Both are given the same pandas frames. It is the only peer that takes CTRs, but for the far slower trainer."""
    path = ctr_model(folder)
    trainer = catboost.CatBoost().load_model(str(path))
    with tempfile.NamedTemporaryFile(suffix=".json") as copy:
        trainer.save_model(copy.name, format="json")
        theirs = partial(lignum.load(copy.name).predict, raw_score=True, n_jobs=1)
    ours = raw_scorer(path)
    categories = draw_rows(CTR_CATEGORIES, ROWS, seed=2)
    expected = trainer.predict(categories, "RawFormulaVal", thread_count=1)
    for kind, frame in ("categories", categories), ("strings", as_plain_text(categories).to_pandas()):
        np.testing.assert_array_equal(ours(frame), expected)
        np.testing.assert_allclose(theirs(frame), expected)
        for call_rows in ROWS, 1000:
            times = race({function: in_calls(function, frame, call_rows) for function in (ours, theirs)}, rounds=5)
            case = f"CatBoost with CTRs, {call_rows:,} rows of pandas {kind}"
            yield Comparison(case, "pylignum", times[ours], times[theirs], "ns a row")


def in_calls(function, frame, call_rows):
    """Returns a timer of the function, which gives it the frame so many rows at a time."""
    parts = [frame[first : first + call_rows] for first in range(0, len(frame), call_rows)]
    return timer(lambda: [function(part) for part in parts], len(frame))


def long_lists_against_peers(folder):
    """The peers are given an array of the categories' codes.

    Neither oneDAL nor YDF takes this model, and lleaves takes minutes to compile it.
    """
    path = long_lists_model(folder)
    frame = draw_rows(LONG_LISTS, ROWS, seed=2)
    codes = np.column_stack([column.cat.codes if column.dtype == "category" else column for _, column in frame.items()])
    case = Case("", path, codes, codes, python_api=True)
    peers = {name: rivals.RIVALS[name](case) for name in ("trainer", "pylignum")}
    ours = raw_scorer(path)
    timers = {name: peer.measure for name, peer in peers.items() if agrees(peer.scores, ours(frame))}
    peer_times = race(timers, rounds=3)
    fastest = min(peer_times, key=peer_times.get)
    for kind, data in ("pandas categories", frame), ("Arrow strings", as_plain_text(frame)):
        np.testing.assert_array_equal(ours(data)[: len(peers["trainer"].scores)], peers["trainer"].scores)
        for call_rows in ROWS, 1000:
            times = race({"ours": in_calls(ours, data, call_rows), fastest: timers[fastest]}, rounds=3)
            name = f"20 columns of 3,000 categories, {call_rows:,} rows of {kind}"
            yield Comparison(name, fastest, times["ours"], times[fastest], "ns a row")


def long_lists_job_against_reading(folder):
    files = long_lists_files(folder)
    model = long_lists_model(folder)

    def read():
        for path in files.iterdir():
            pq.ParquetFile(path).read(use_threads=False)

    with tempfile.TemporaryDirectory() as scratch:
        job = hedgerow.Job.load(write_job(Path(scratch), files, model, run={"workers": 1}))
        best = pq.read_table(job.run().output, filters=[("user_id", "=", 0)]).sort_by("rank")
        scores = hedgerow.load_model(model).predict(pq.read_table(files / "part-0.parquet")[:CANDIDATES])
        np.testing.assert_array_equal(best["score"], np.sort(scores)[::-1][: len(best)])
        rows = FILES * FILE_ROWS
        times = race({"job": timer(partial(job.run, force=True), rows), "read": timer(read, rows)}, rounds=3)
    yield Comparison("A job, 20 columns of 3,000 categories", "pyarrow's read", times["job"], times["read"], "ns a row")


def comparisons(folder):
    yield from ctrs_against_pylignum(folder)
    yield from long_lists_against_peers(folder)
    yield from long_lists_job_against_reading(folder)
