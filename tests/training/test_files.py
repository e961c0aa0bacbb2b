"""The training file, its inputs and its output."""

import errno
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import hedgerow
from hedgerow.cli.commands import app
from hedgerow.publishing import staging
from hedgerow.training import preflight
from tests.support.jobs import candidates

FRAME = candidates([30] * 20).assign(y=lambda own: (own.a > 1) ^ (own.country == "FR"))
CONFIG = """\
params: {day: null}
input: {path: in, label: y, exclude: [user, item]}
objective: binary
trees: 30
output:
  path: models/${day}.txt
"""


@pytest.fixture
def config(space):
    space.write(FRAME, "date=1/part.parquet")
    (space.folder / "train.yaml").write_text(CONFIG)
    return space.folder / "train.yaml"


def test_command_trains_a_model_that_a_job_ranks_with(config, space):
    result = CliRunner().invoke(app, ["train", str(config), "-p", "day=1", "--set", "depth=3"])
    assert result.exit_code == 0
    assert "training, loss 0." in result.output
    assert hedgerow.load_model(space.folder / "models/1.txt").features == ["a", "b", "c", "country", "price"]
    space.run(models={"click": "models/1.txt"}, output={"path": "recs", "keep": "y"})
    assert space.result().y.all()


def test_progress_bar_shows_the_loss(config):
    terminal, other_end = pty.openpty()
    command = [sys.executable, "-m", "hedgerow", "train", config, "-p", "day=1", "--set", "trees=300"]
    with subprocess.Popen(command, stderr=other_end, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}):
        os.close(other_end)
        shown = b""
        with suppress(OSError):  # the terminal closes
            while more := os.read(terminal, 4096):
                shown += more
    os.close(terminal)
    assert b"training, loss 0." in shown
    assert "━".encode() in shown


def test_integers_that_pandas_saved_as_categories_are_categories(space):
    shops = pd.DataFrame({"shop": pd.Categorical(np.arange(400) % 8 + 10)})
    labels = np.arange(400) % 2
    shops.assign(y=labels).to_parquet(space.folder / "shops.parquet")
    keys = {"input": {"path": space.folder / "shops.parquet", "label": "y"}, "grow": "tree", "depth": 1}
    trained = hedgerow.train(**keys, objective="binary", output=space.folder / "model.txt")
    assert (hedgerow.load_model(trained.output).predict(shops) == labels).all()


@pytest.mark.parametrize("kind", [pa.date32(), pa.float16(), pa.uint64()], ids=str)
def test_any_kind_of_number_can_be_a_category(kind, space):
    days = pa.array([*range(7), None] * 50, pa.int32())
    rows = pa.table({"day": days.cast(kind), "y": np.arange(400) % 2})
    source = {"categorical": "day", "types": {"day": "date"} if kind == pa.date32() else {}}
    trained = space.train(rows, "binary", input=source, grow="tree", depth=1)
    assert hedgerow.load_model(trained.output).predict(pa.table({"day": days})).tolist() == rows["y"].to_pylist()


def test_layout_types_and_cluster_change_nothing(space, shrink):
    plain = space.train(FRAME, "binary")
    expected = (space.folder / "model.txt").read_text()
    shrink(partition_rows=100)
    space.write(FRAME[:200].astype({"country": "category", "a": "float64", "y": "int8"}), row_group_size=50)
    space.write(FRAME[:0], "part-1.parquet")
    space.write(FRAME[200:][FRAME.columns[::-1]], "part-2.parquet", row_group_size=70)
    keys = {"input": {"path": space.folder / "in", "label": "y"}, "objective": "binary", "trees": 12}
    hedgerow.train(**keys, output=plain.output, run={"cluster": "processes", "workers": 2})
    assert (space.folder / "model.txt").read_text() == expected


@pytest.mark.parametrize(
    ("objective", "labels", "message"),
    [
        ("binary", [-1, 1], r"part-0.parquet, the label 'y' holds -1; .* 0 or 1"),
        ("binary", [0, None], "holds a null"),
        ("binary", [1, 1], "no row of class 0"),
        ("binary", ["no", "yes"], r"'y' \(the label\) is .*string, but must be numbers"),
        ("multiclass", [0, 0.5], "holds 0.5; .* whole number"),
        ("multiclass", [0, 256], "from 0 to 255"),
        ("multiclass", [0, 2], "no row of class 1"),
        ("regression", [0, np.inf], "holds inf"),
        ("regression", [0, np.nan], "a null or NaN"),
    ],
)
def test_bad_label_is_named_and_the_last_model_stays(objective, labels, message, space):
    (space.folder / "model.txt").write_text("tree\nlast night's")
    with pytest.raises(hedgerow.DataError, match=message):
        space.train(pd.DataFrame({"x": [1, 2], "y": labels}), objective)
    assert (space.folder / "model.txt").read_text() == "tree\nlast night's"


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (FRAME[:0], {}, "has no rows"),
        (FRAME.rename(columns={"y": "Y"}), {}, "is missing .*did you mean 'Y'"),
        (FRAME.assign(w=-1), {"weight": "w"}, "the weight 'w' holds -1"),
        (FRAME.assign(w=0), {"weight": "w"}, "is 0 in every row"),
        (FRAME.assign(at=pd.Timestamp(0)), {}, "'at' .*input.types.*input.exclude"),
        (pa.table({"tags": [[1], [2]], "y": [0, 1]}), {}, "'tags' .*input.exclude"),
        (FRAME.assign(blob=b"\xff"), {}, "'blob' holds bytes that are not UTF-8"),
        (pa.table({"x": [1, 2], "y": [0, 1]}, metadata={"pandas": "{"}), {}, "is damaged"),
        (FRAME, {"features": ["a", "prise"]}, "did you mean 'price'"),
    ],
)
def test_bad_input_is_named(frame, keys, message, space):
    with pytest.raises(hedgerow.DataError, match=message):
        space.train(frame, "binary", input=keys)


def test_too_many_rows_are_refused_before_any_is_read(space, monkeypatch):
    monkeypatch.setattr(preflight, "MOST_ROWS", 599)
    with pytest.raises(hedgerow.DataError, match="600 rows, and the limit is 599"):
        space.train(FRAME, "binary", progress=lambda *_: pytest.fail("it read rows"))


def test_validation_with_a_class_that_the_input_lacks(space):
    FRAME.assign(y=5).to_parquet(space.folder / "held.parquet")
    with pytest.raises(hedgerow.DataError, match="class 5"):
        space.train(FRAME, "multiclass", validation=space.folder / "held.parquet")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("objective", "logloss", "must be 'binary', 'regression' or 'multiclass'"),
        ("learning-rate", "0.1", "did you mean 'learning_rate'"),
        ("label", "y", "belongs under `input`"),
        ("learning_rate", "nan", "learning_rate"),
        ("input.exclude", "[usr]", "did you mean 'user'"),
        ("input.features", "[a, y]", "must all be different columns"),
        ("input.features", "[a, a]", "more than one feature"),
        ("validation", "in", "in both the input and the validation"),
        ("output.path", "train.yaml", "not a LightGBM model"),
        ("output.path", ".", "not a LightGBM model"),
        ("output.path", "in/model.txt", "would become part of the input"),
        ("output.path", "train.yaml/model.txt", "cannot (use|write)"),
    ],
)
def test_mistake_in_the_file_is_named(key, value, message, config):
    with pytest.raises(hedgerow.ConfigError, match=message):
        hedgerow.train(config, {"day": 1}, {key: value})
    assert config.read_text() == CONFIG


def test_model_is_replaced_in_one_step_or_not_at_all(space, monkeypatch):
    (space.folder / "kept.txt").write_text("tree\nlast night's")
    (space.folder / "kept.txt").chmod(0o640)
    (space.folder / "model.txt").symlink_to("kept.txt")
    space.write(FRAME)
    before = set(space.folder.iterdir())

    def disk_is_full(path):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as broken, pytest.raises(hedgerow.PlatformError, match="No space"):
        broken.setattr(staging, "sync", disk_is_full)
        space.train(FRAME, "binary")
    assert (space.folder / "model.txt").read_text() == "tree\nlast night's"
    with (space.folder / "model.txt").open() as reader:
        space.train(FRAME, "binary")
        assert reader.read() == "tree\nlast night's"
    assert hedgerow.load_model(space.folder / "kept.txt").features
    assert (set(space.folder.iterdir()), (space.folder / "kept.txt").stat().st_mode & 0o777) == (before, 0o640)
