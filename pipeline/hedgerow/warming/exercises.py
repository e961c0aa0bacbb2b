"""Small uses of hedgerow that between them call every kernel, with every type of argument that it can be given.

They go through the public interface where they can, so that they follow the kernels as those change.
"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hedgerow.config.job_file import EngineName
from hedgerow.frames.evaluate import evaluate
from hedgerow.frames.ranker import Ranker
from hedgerow.job.job import Job
from hedgerow.training.cpu_counter import CpuCounter
from hedgerow.training.histograms import BINS, NODE, Scales, row_integers
from hedgerow.training.pages import plain_homes
from hedgerow.training.train import train
from hedgerow.values.arrays import from_numpy
from hedgerow.warming import samples

FLOATS = np.float32, np.float64
ENGINES: tuple[EngineName, ...] = "bitslice", "walk", "flat"
# Enough of each that a catalogue's trees are folded, and that users go in teams.
USERS = 16
ITEMS = 2048

JOB = """\
input: {path: rows.parquet, group: user, item: item}
models: {sample: model.txt}
top_k: 3
checks: {max_repeated_pairs: 0}
output: {path: best}
"""


def predict_on_each_engine() -> None:
    models = [samples.plain_model(dtype) for dtype in FLOATS]
    models += [samples.symmetric_model(dtype) for dtype in FLOATS]
    models += [samples.linear_model(), samples.model_with_statistics()]
    for model, engine, dtype, rows in product(models, ENGINES, FLOATS, [1, ITEMS]):
        model.predict(samples.candidates(rows, dtype), engine=engine)


def explain_scores() -> None:
    samples.plain_model().contributions(samples.candidates(1))


def rank_catalogues() -> None:
    users = pa.table({"user": _ids(USERS), "x": samples.numbers(USERS)})
    items = samples.candidates(ITEMS).drop_columns("x").append_column("item", _ids(ITEMS))
    models = [samples.plain_model(), samples.symmetric_model(), samples.model_with_statistics()]
    for model, test in product(models, [None, "x + y > 0.3"]):
        ranker = Ranker({"sample": model}, filter=test, catalogue={"table": items}, engine="bitslice")
        ranker.top_k(users, k=3, group="user", item="item")


def join_by_each_kind_of_key() -> None:
    close_ids = _ids(ITEMS)
    scattered_ids = from_numpy(np.arange(ITEMS) << 32)
    for keys in close_ids, scattered_ids, close_ids.cast(pa.string()):
        rows = pa.table({"item": keys, "user": keys})
        lookup = {"table": samples.candidates(ITEMS).append_column("item", keys), "key": "item"}
        seen = {"table": rows.slice(0, 10), "key": ["user", "item"]}
        ranker = Ranker({"sample": samples.plain_model()}, lookups=[lookup], exclude=[seen], engine="bitslice")
        ranker.top_k(pa.concat_tables([rows] * 4), k=3, group="user", item="item")


def cap_lists() -> None:
    ranker = Ranker({"sample": samples.plain_model()}, score="x")
    for caps in {}, {"word": 1}, {"word": 1, "y": 1}:
        ranker.top_k(_rows_of_users(), k=5, group="user", item="item", max_per=caps)


def derive_columns() -> None:
    expressions = {"dot_product": "dot(a, b)", "is_listed": "x in a", "powers": "x ** x + exp(x) + log(x) + log1p(x)"}
    for first, second in product(FLOATS, FLOATS):
        columns = {"x": samples.numbers(8, first), "a": samples.vectors(8, first), "b": samples.vectors(8, second)}
        Ranker(derive=expressions).features(pa.table(columns))


def train_and_run_a_job() -> None:
    rows = _rows_of_users()
    rows = rows.append_column("label", pc.greater(rows["x"], rows["y"]))
    rows = rows.set_column(rows.column_names.index("user"), "user", rows["user"].cast(pa.string()))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pq.write_table(rows, folder / "rows.parquet")
        pq.write_table(rows, folder / "held_out.parquet")
        examples = {"path": folder / "rows.parquet", "label": "label", "exclude": ["user", "item"]}
        ways = ("binary", "symmetric"), ("multiclass", "tree"), ("regression", "depthwise")
        for (objective, grow), weight in product(ways, [None, "y"]):
            train(
                input=examples | {"weight": weight},
                validation=folder / "held_out.parquet",
                objective=objective,
                grow=grow,
                trees=2,
                output=folder / "model.txt",
            )
        by_user = examples | {"group": "user"}
        train(input=by_user, objective="ranking", trees=2, output=folder / "ranker.txt")
        _train_on_many_categories(folder)
        (folder / "job.yaml").write_text(JOB)
        # With its blocks pinned, the job leaves no timings of this machine in the cache.
        pinned = {"run.engine": "bitslice", "run.tile_rows": 512, "run.range_trees": 2}
        Job.load(folder / "job.yaml", overrides=pinned).run()


def _train_on_many_categories(folder: Path) -> None:
    shops = np.arange(4096) % 256
    pq.write_table(pa.table({"shop": from_numpy(shops), "label": from_numpy(shops % 2)}), folder / "shops.parquet")
    examples = {"path": folder / "shops.parquet", "label": "label", "categorical": "shop"}
    train(input=examples, validation={"share": 0.2}, objective="binary", trees=2, output=folder / "shops.txt")


def count_as_several_threads_do() -> None:
    """Sharing a node among threads needs this one kernel more, which training on one CPU never reaches."""
    rows = 1 << 16
    root = np.zeros(1, NODE)
    root["last"] = rows
    counter = CpuCounter(np.zeros((rows, 8), np.uint8), threads=2, homes=plain_homes([1]))
    counter.start_tree(np.ones((rows, 2), np.float32), Scales.of((rows, rows), rows))
    counter.count(root, np.arange(rows, dtype=np.uint32), np.arange(1), np.empty((1, 1, BINS, 2), np.int64))


def prepare_rows_for_a_card() -> None:
    """Training on a card needs this one kernel more, which no public call reaches without a card."""
    row_integers(np.ones((1, 2), np.float32), Scales.of((1, 1), 1))


def evaluate_lists() -> None:
    rows = _rows_of_users()
    for items in rows["item"], rows["item"].cast(pa.string()):
        scored = pa.table({"user": rows["user"], "item": items, "score": rows["x"]})
        evaluate(scored, scored, relevance="score", baseline=scored, k=3, workers=1)


def _ids(count: int) -> pa.Array:
    return from_numpy(np.arange(count))


def _rows_of_users() -> pa.Table:
    """Two users' candidates."""
    users = from_numpy(np.arange(ITEMS) * 2 // ITEMS)
    return samples.candidates(ITEMS).append_column("user", users).append_column("item", _ids(ITEMS))


EXERCISES = (
    predict_on_each_engine,
    explain_scores,
    rank_catalogues,
    join_by_each_kind_of_key,
    cap_lists,
    derive_columns,
    train_and_run_a_job,
    count_as_several_threads_do,
    prepare_rows_for_a_card,
    evaluate_lists,
)
