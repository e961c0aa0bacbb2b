"""Training on a card writes the very file that the CPU does."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import hedgerow
from hedgerow.cli.commands import app
from hedgerow.engines.alveo.counting import CardHistograms
from tests.support.cards import only_stand_in
from tests.support.training import classes, mixed_task

FRAME, SIGNAL = mixed_task(400)
LABELS = {"regression": SIGNAL, "binary": classes(SIGNAL), "multiclass": classes(SIGNAL, 3)}
WEIGHTS = np.random.default_rng(0).exponential(size=len(FRAME))


def assert_same_model(space, card, rows, objective, batch_rows=None, **keys):
    """Trains on the CPU and on the card, and gives the model's text."""
    keys = {"trees": 2, "depth": 3, "min_rows": 2, **keys}
    on_cpu = Path(space.train(rows, objective, **keys).output).read_bytes()
    on_card = Path(space.train(rows, objective, run=card.run(batch_rows=batch_rows), **keys).output).read_bytes()
    assert on_card == on_cpu
    return on_card.decode()


@pytest.fixture
def passes(monkeypatch):
    """Gives the list to which each pass adds its number of slots."""
    slot_counts = []
    usual = CardHistograms.count

    def count(self, groups, columns):
        slot_counts.append(len(groups))
        return usual(self, groups, columns)

    monkeypatch.setattr(CardHistograms, "count", count)
    return slot_counts


@pytest.mark.parametrize("objective", LABELS)
@pytest.mark.parametrize("grow", ["depthwise", "symmetric", "tree"])
def test_each_objective_and_policy(objective, grow, space, card, passes):
    rows = FRAME.assign(y=LABELS[objective], w=WEIGHTS)
    assert_same_model(space, card, rows, objective, grow=grow, input={"weight": "w"})
    assert len(passes) >= 3


@pytest.mark.parametrize("grow", ["depthwise", "symmetric"])
def test_ranking(grow, space, card, passes):
    rows = FRAME.assign(y=classes(SIGNAL, 4), user=np.arange(len(FRAME)) % 30)
    assert_same_model(space, card, rows, "ranking", grow=grow, input={"group": "user"})
    assert len(passes) >= 6


@pytest.mark.parametrize("grow", ["depthwise", "tree"])
def test_column_of_many_categories(grow, space, card):
    """The card counts the column's places, and the CPU its pages."""
    shops = np.arange(3000) % 300
    rows = pd.DataFrame({"shop": shops.astype(str), "y": np.random.default_rng(0).random(300)[shops] > 0.5})
    assert "cat_threshold" in assert_same_model(space, card, rows, "binary", grow=grow)


def wide_rows(columns):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(150, columns))).add_prefix("x")
    return rows.assign(y=rows.x1 + rows.x63 + rows.x64 + rows.iloc[:, -1])


def test_several_sheets_and_batches(space, card):
    text = assert_same_model(space, card, wide_rows(130), "regression", batch_rows=101, trees=1)
    used = text.partition("split_feature=")[2].splitlines()[0].split()
    assert {int(feature) // 64 for feature in used} == {0, 1, 2}


@pytest.mark.parametrize("grow", ["depthwise", "symmetric"])
def test_shares_of_rows_and_features(grow, space, card):
    assert_same_model(space, card, wide_rows(70), "regression", grow=grow, row_share=0.6, feature_share=0.3)


@pytest.mark.parametrize("grow", ["depthwise", "tree"])
def test_all_rows_in_one_bin(grow, space, card):
    rows = pd.DataFrame({"same": 1.0, "last": np.arange(200) >= 190, "y": np.arange(200) >= 185})
    assert "split_feature=1\n" in assert_same_model(space, card, rows, "binary", grow=grow)


@pytest.mark.parametrize("grow", ["depthwise", "symmetric"])
def test_level_wider_than_one_pass(grow, space, card, passes):
    rows = pd.DataFrame({f"bit{bit}": np.arange(512) >> bit & 1 for bit in range(8)}).assign(y=np.arange(512.0) % 256)
    assert_same_model(space, card, rows, "regression", grow=grow, trees=1, depth=7, l2=0)
    assert passes[-3:] == [16, 16, 16]  # the smaller children of the last two levels


def test_more_classes_than_one_pass_holds(space, card, passes):
    rows = FRAME.assign(y=np.argsort(np.argsort(SIGNAL)) * 35 // len(FRAME))
    assert_same_model(space, card, rows, "multiclass", grow="tree", depth=2)
    assert passes[:2] == [16, 2]


def train_command(space, run):
    """Trains model.txt through the command line."""
    source = {"path": str(space.write(FRAME.assign(y=SIGNAL))), "label": "y"}
    keys = {"input": source, "objective": "regression", "trees": 3, "depth": 2, "output": "model.txt", "run": run}
    (space.folder / "train.yaml").write_text(yaml.safe_dump(keys))
    result = CliRunner().invoke(app, ["train", str(space.folder / "train.yaml")])
    return result.exit_code, " ".join(result.output.split())


@only_stand_in
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("hang:4", "did not finish a run"),
        ("error:4", "ended a run in the state"),
        ("idle:4", "histograms that do not match its rows"),
        ("wrong:3", "histograms that do not match its rows"),
        ("misplaced:3", "histograms that do not match its rows"),
        ("allocation:5", "no memory left"),
    ],
)
def test_card_that_fails_leaves_the_last_model(fault, message, space, card):
    model = Path(space.train(FRAME.assign(y=-SIGNAL), "regression", trees=1).output)
    before = model.read_bytes()
    card.set(fault=fault)
    exit_code, output = train_command(space, card.run(timeout=2))
    assert (exit_code, message in output) == (5, True)
    assert model.read_bytes() == before


def test_without_a_card_no_row_is_read(space, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyxrt", None)
    run = {"engine": "alveo", "alveo": {"xclbin": "trees.xclbin"}}
    steps = []
    with pytest.raises(hedgerow.PlatformError, match="cannot import pyxrt"):
        space.train(FRAME.assign(y=SIGNAL), "regression", run=run, progress=lambda *step: steps.append(step))
    assert not steps
    assert train_command(space, run)[0] == 5
    assert train_command(space, run | {"engine": "cpu"})[0] == 0


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"engine": "alveo"}, "needs the kernel's file"),
        ({"alveo": {"xclbin": "trees.xclbin"}}, "needs `engine: alveo` to train on it"),
        ({"engine": "bitslice"}, "'cpu' or 'alveo'"),
    ],
)
def test_mistaken_keys(run, message, space):
    exit_code, output = train_command(space, run)
    assert (exit_code, message in output) == (2, True)
