"""LightGBM stores category lists without their columns. Each must reach its own column, or be asked for."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest

import hedgerow
from tests.support.exact import assert_same_bits

ROWS = 600
FIVE = [10, 20, 30, 40, 50]


def drawn(values, seed):
    return np.random.default_rng(seed).choice(values, ROWS)


def category(values, seed, *, ordered=False, unused=()):
    return pd.Categorical(drawn(values, seed), [*values, *unused], ordered)


def fit(columns, categorical_feature="auto"):
    """The model's text, its training frame, and its scores. Every column that varies matters to it."""
    frame = pd.DataFrame(columns)
    signal = sum(np.sin(1 + 2 * pd.factorize(values, sort=True)[0]) for _, values in frame.items())
    data = lightgbm.Dataset(frame, signal, categorical_feature=categorical_feature)
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, data, 6)
    return booster, frame, booster.predict(frame)


def plain(frame):
    """With categories as plain values, as integer ones come back from Parquet."""
    return frame.apply(np.asarray).infer_objects()


def lists_of(frame):
    return {name: frame[name].cat.categories.tolist() for name in frame.select_dtypes("category")}


def scores(model, frame, **keys):
    return hedgerow.load_model(model, **keys).predict(frame, engine="flat")


SETTLED = {
    "beside a flag": {"flag": drawn([0, 1], 0), "shop": category(FIVE, 1)},
    "with unused values": {"count": drawn(range(4), 0), "shop": category(FIVE, 1, unused=[60, 70])},
    "beside a share": {"share": drawn(np.linspace(0, 1, 8), 0), "shop": category([3, 7], 1)},
    "of codes": {"count": drawn(range(5), 0), "shop": category(range(5), 1)},
    "of strings": {"count": drawn(range(3), 0), "word": category(list("abc"), 1)},
    "constant": {"flag": drawn([0, 1], 0), "land": category([7], 1, unused=[8, 9]), "shop": category(FIVE, 2)},
    "after an ordered one": {
        "size": category(list("SML"), 0, ordered=True),
        "flag": drawn([0, 1], 1),
        "shop": category(FIVE, 2),
    },
}
DOUBTFUL = {
    "ordered, and a named feature": (
        {"grade": category(FIVE, 0, ordered=True), "depot": drawn(range(3), 1)},
        ["depot"],
    ),
    "left out of the named features": ({"depot": drawn(range(5), 1), "grade": category(FIVE, 0)}, ["depot"]),
    "two named features": ({"shop": category(FIVE, 0), "depot": drawn(range(3), 1)}, ["shop", "depot"]),
    "one list of two": (
        {"word": category(list("abc"), 2), "grade": category(FIVE, 0, ordered=True), "depot": drawn(range(3), 1)},
        ["word", "depot"],
    ),
}


@pytest.mark.parametrize("name", SETTLED)
def test_ordinary_model_needs_no_keys(name):
    booster, frame, expected = fit(SETTLED[name])
    for data in frame, plain(frame):
        assert_same_bits(scores(booster, data), expected)


@pytest.mark.parametrize("name", DOUBTFUL)
def test_list_that_fits_two_columns_is_asked_for(name):
    booster, frame, expected = fit(*DOUBTFUL[name])
    assert_same_bits(scores(booster, frame), expected)
    with pytest.raises(hedgerow.ConfigError, match=r"belongs to .*'depot'.*`categories"):
        scores(booster, plain(frame))
    integer_lists = {column: values for column, values in lists_of(frame).items() if column != "word"}
    for categories in lists_of(frame), integer_lists:
        assert_same_bits(scores(booster, plain(frame), categories=categories), expected)


def test_list_given_for_another_column_leaves_the_stored_one_in_force():
    booster, frame, expected = fit({"size": drawn(range(3), 0), "shop": category(FIVE, 1)})
    data = plain(frame).assign(size=np.array(list("SML"))[frame["size"]])
    assert_same_bits(scores(booster, data, categories={"size": list("SML")}), expected)


def test_stored_list_can_be_replaced_or_passed_over():
    booster, frame, expected = fit({"flag": drawn([0, 1], 0), "shop": category(FIVE, 1)})
    letters = frame.assign(shop=np.array(list("abcde"))[frame.shop.cat.codes])
    assert_same_bits(scores(booster, letters, categories={"shop": list("abcde")}), expected)
    assert_same_bits(scores(booster, frame.assign(shop=frame.shop.cat.codes), categories={"shop": "codes"}), expected)


def test_file_as_hedgerow_trains_it_is_never_in_doubt(tmp_path):
    booster, frame, expected = fit({"count": drawn(range(5), 0), "shop": category(FIVE, 1)})
    with pytest.raises(hedgerow.ConfigError, match="nothing settles"):
        scores(booster, plain(frame))
    text = re.sub(r"(?s)feature_importances:.*end of parameters", "", booster.model_to_string())
    (tmp_path / "model.txt").write_text(re.sub(r"feature_infos=.*", "feature_infos=[0.0:4.0] -1:0:1:2:3:4", text))
    assert_same_bits(scores(tmp_path / "model.txt", plain(frame)), expected)


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_columns_scores_exactly_once_the_lists_are_given(seed):
    rng = np.random.default_rng(seed)
    columns = {}
    named = []
    for name in "abcde":
        count = rng.integers(2, 6)
        column_seed = rng.integers(1000)
        values = [range(count), range(1, count + 1), list("pqrst")[:count]][rng.integers(3)]
        is_category = isinstance(values[0], str) or rng.random() < 0.5
        if is_category:
            columns[name] = category(values, column_seed, ordered=rng.random() < 0.3)
        else:
            columns[name] = drawn(values, column_seed)
        if rng.random() < 0.5:
            named.append(name)
    booster, frame, expected = fit(columns, named if seed % 2 else "auto")
    assert_same_bits(scores(booster, frame), expected)
    assert_same_bits(scores(booster, plain(frame), categories=lists_of(frame)), expected)
