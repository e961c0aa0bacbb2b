"""Fuzzes the readers: a damaged file is refused with a `ConfigError`, or else is a sound forest on every engine."""

import json
import os
import re

import numpy as np
import pandas as pd
import pytest
import xgboost

import hedgerow
from tests.support import catboost_models, lightgbm_models
from tests.support.exact import assert_same_bits
from tests.support.training import mixed_task

CASES = int(os.environ.get("HEDGEROW_FUZZ_CASES", "150"))
FORMATS = ["lightgbm.txt", "xgboost.json", "xgboost.ubj", "symmetric.cbm", "symmetric.json", "other.cbm", "other.json"]
NUMBERS = [
    b"-1",
    b"0",
    b"1",
    b"2",
    b"7",
    b"-99",
    b"2147483647",
    b"99999999999999999999",
    b"1e400",
    b"NaN",
    b"[]",
    b"null",
]
WORDS = [b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\1\0\0\0", b"\0\0\0\x80", b"\0\1", b"\7"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    lightgbm_models.train({"linear_tree": True, "num_leaves": 5}, folder / "lightgbm.txt")
    frame, signal = mixed_task()
    wrapper = xgboost.XGBRegressor(n_estimators=3, max_depth=3, enable_categorical=True)
    wrapper.fit(frame.astype(dict.fromkeys(catboost_models.CATEGORIES, "category")), signal)
    for suffix in "json", "ubj":
        wrapper.save_model(folder / f"xgboost.{suffix}")
    for name, training in ("symmetric", "combinations"), ("other", "lossguide"):
        model = catboost_models.trained(training).copy()
        if name == "symmetric":
            model.shrink(4)
        for key in "training", "output_options", "catboost_version_info":  # so that damage falls where it matters
            del model.get_metadata()[key]
        for suffix in "cbm", "json":
            model.save_model(folder / f"{name}.{suffix}", format=suffix)
    return folder


def damaged(content, rng, *, is_text):
    for _ in range(rng.integers(1, 4)):
        if is_text:
            spans = [match.span() for match in re.finditer(rb"-?\d[\d.eE+-]*", content)]
            first, last = spans[rng.integers(len(spans))]
            new = NUMBERS[rng.integers(len(NUMBERS))]
        else:
            new = WORDS[rng.integers(len(WORDS))] if rng.random() < 0.6 else rng.bytes(1)
            first = rng.integers(len(content))
            last = first + len(new)
        content = content[:first] + new + content[last:]
    return content


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_random_damage(name, originals, tmp_path):
    rng = np.random.default_rng(0)
    path = tmp_path / name
    refused = 0
    frame = mixed_task(40)[0].join(pd.DataFrame(rng.integers(9, size=(40, 5))).add_prefix("Column_"))
    for _ in range(CASES):
        path.write_bytes(damaged((originals / name).read_bytes(), rng, is_text=name.endswith(("txt", "json"))))
        try:
            model = hedgerow.load_model(path, raw=True)
            scores = [model.predict(frame, engine=engine) for engine in ("flat", "bitslice", "walk")]
        except (hedgerow.ConfigError, hedgerow.DataError):
            refused += 1
        else:
            assert_same_bits(np.array(scores[1:]), np.array(scores[:1] * 2))
    assert 0 < refused < CASES


@pytest.mark.parametrize("name", FORMATS)
def test_file_cut_anywhere_is_refused(name, originals, tmp_path):
    content = (originals / name).read_bytes().rstrip()
    end = content.index(b"end of trees") if name == "lightgbm.txt" else len(content) - 1
    for length in np.linspace(0, end, 60, dtype=int):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(hedgerow.ConfigError, match=name):
            hedgerow.load_model(tmp_path / name)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda tree, settings: tree["left_children"].__setitem__(1, 1), "two parents"),
        (lambda tree, settings: tree["left_children"].__setitem__(1, 0), "out of range"),
        (lambda tree, settings: tree["right_children"].__setitem__(0, 10**6), "out of range"),
        (lambda tree, settings: tree["split_indices"].__setitem__(0, 2**40), "does not have"),
        (lambda tree, settings: settings.update(num_feature=str(10**12)), "claims 1000000000000 columns"),
        (lambda tree, settings: settings.update(num_class=str(10**12)), "claims 1000000000000 outputs"),
    ],
)
def test_cycle_bad_index_or_absurd_count(change, reason, originals, tmp_path):
    document = json.loads((originals / "xgboost.json").read_bytes())
    learner = document["learner"]
    change(learner["gradient_booster"]["model"]["trees"][0], learner["learner_model_param"])
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(hedgerow.ConfigError, match=reason):
        hedgerow.load_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    "content",
    [b"{i\1a" + b"[" * 10**5, b"{i\1a[#L\x7f" + b"\xff" * 7, b"{i\1a[$d#L\x7f" + b"\xff" * 7, b'{"a":' + b"[" * 10**5],
    ids=["deep", "long", "long and typed", "deep JSON"],
)
def test_endless_nesting_or_length(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(hedgerow.ConfigError):
        hedgerow.load_model(tmp_path / "model")
