"""CatBoost is the oracle for its data models."""

import json
import pickle

import catboost
import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.forests.formats import read_forest
from hedgerow.forests.trees import Trees
from tests.support.catboost_models import CATEGORIES, FRAME, SIGNAL, TRAININGS, trained
from tests.support.exact import assert_same_bits, assert_same_but_for_last_digits, rows_on_splits, skip_if_trainer_fuses
from tests.support.training import classes

LOSSY_AS_JSON = ["two target borders", "two labels"]
CORPUS_MODELS = [
    "catboost-tutorials/adult.cbm",
    *(f"catboost-cgo/{name}.cbm" for name in ["classifier", "metadata", "multiclassification", "ranker", "regressor"]),
    *(f"catboost-cgo/{name}.cbm" for name in ["survival", "titanic", "uncertainty"]),
]


def probing_frame(model, values):
    """Numbers on the model's borders, and categories from `values`, by column name."""
    frame = pd.DataFrame(rows_on_splits(read_forest(model), 1500), columns=model.feature_names_)
    rng = np.random.default_rng(0)
    for name in frame.columns[model.get_cat_feature_indices()]:
        frame[name] = rng.choice(values(name), len(frame))
    return frame


def predictions(model, frame):
    if not isinstance(model, catboost.CatBoostClassifier):
        return model.predict(frame)
    chances = model.predict_proba(frame)
    return chances[:, 1] if model.get_param("loss_function") == "Logloss" else chances


@pytest.mark.parametrize("name", TRAININGS)
def test_trained_model(name, engine, tmp_path):
    model = trained(name)
    frame = probing_frame(model, lambda column: [*FRAME[column].unique(), 99 if column == "shop" else "new"])
    model.save_model(tmp_path / "model.cbm")
    model.save_model(tmp_path / "model.json", format="json")
    sources = [model, tmp_path / "model.cbm"]
    if name not in LOSSY_AS_JSON:
        sources.append(tmp_path / "model.json")
    for source in sources:
        ours = hedgerow.load_model(source)
        assert_same_bits(ours.predict(frame, raw=True, engine=engine), model.predict(frame, "RawFormulaVal"))
    # CatBoost's `exp` stops short of zero.
    np.testing.assert_allclose(ours.predict(frame), predictions(model, frame), rtol=1e-15, atol=1e-300)


def test_the_combinations_model_has_every_kind_of_key_part():
    rules = [feature.rule for feature in read_forest(trained("combinations")).features]
    parts = [part for rule in rules if hasattr(rule, "combination") for part in rule.combination.parts]
    assert len({(part.above is None, part.equals is None) for part in parts}) == 3


@pytest.mark.parametrize("name", LOSSY_AS_JSON)
def test_lossy_json_is_refused(name, tmp_path):
    trained(name).save_model(tmp_path / "model.json", format="json")
    with pytest.raises(hedgerow.ConfigError, match="save the model as cbm"):
        hedgerow.load_model(tmp_path / "model.json")


def test_scale_bias_and_first_rounds(engine):
    model = trained("one-hot").copy()
    model.set_scale_and_bias(0.3, 1 / 3)
    skip_if_trainer_fuses(model)
    assert_same_bits(
        hedgerow.load_model(model, rounds=4).predict(FRAME, engine=engine), model.predict(FRAME, ntree_end=4)
    )


def numeric_model(loss, labels):
    options = {"iterations": 5, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return catboost.CatBoost({"loss_function": loss, **options}).fit(FRAME[["x"]], labels)


def saved(model, folder):
    for suffix in "cbm", "json":
        model.save_model(folder / f"model.{suffix}", format=suffix)
        yield folder / f"model.{suffix}"


@pytest.mark.parametrize(
    ("losses", "labels", "prediction"),
    [
        (["Logloss", "Logloss"], classes(SIGNAL), "Probability"),
        (["MultiClass", "MultiClass"], classes(SIGNAL, 3), "Probability"),
        (["RMSE", "MAE"], SIGNAL, "RawFormulaVal"),
    ],
)
def test_sum_of_models_keeps_their_link(losses, labels, prediction, tmp_path):
    model = catboost.sum_models([numeric_model(loss, labels) for loss in losses], [0.5, 0.5])
    expected = model.predict(FRAME[["x"]], prediction)
    expected = expected[:, 1] if "Logloss" in losses else expected
    for source in model, *saved(model, tmp_path):
        assert_same_but_for_last_digits(hedgerow.load_model(source).predict(FRAME), expected)


@pytest.mark.parametrize("reason", ["unlike losses", "sums regressors", "does not record its loss", "its loss, Novel,"])
def test_model_whose_link_is_not_known_gives_only_raw_scores(reason, tmp_path):
    losses = ["Poisson", "Poisson" if "regressors" in reason else "RMSE"]
    model = catboost.sum_models([numeric_model(loss, np.exp(SIGNAL / 3)) for loss in losses])
    expected = model.predict(FRAME[["x"]])
    metadata = model.get_metadata()
    if "record" in reason:
        del metadata["model0:params"], metadata["model1:params"]
    elif "Novel" in reason:
        metadata["loss_function"] = json.dumps({"type": "Novel"})
    for path in saved(model, tmp_path):
        with pytest.raises(hedgerow.ConfigError, match=f"{reason}.*`raw: true`"):
            hedgerow.load_model(path)
        ours = hedgerow.load_model(path, raw=True)
        assert_same_bits(ours.predict(FRAME), expected)
        with pytest.raises(hedgerow.ConfigError, match=reason):
            ours.predict(FRAME, raw=False)


@pytest.mark.filterwarnings("ignore:Can't optim")
@pytest.mark.parametrize("kind", [catboost.CatBoostClassifier, catboost.CatBoostRegressor])
def test_only_a_live_model_tells_the_link_of_a_custom_loss(kind, tmp_path):
    class Loss:
        curvature = -1.0

        def calc_ders_range(self, scores, labels, weights):
            return [(label - score, self.curvature) for score, label in zip(scores, labels, strict=True)]

    model = kind(3, loss_function=Loss(), eval_metric="AUC", verbose=0, allow_writing_files=False)
    model.fit(FRAME[["x"]], classes(SIGNAL))
    expected = (
        model.predict_proba(FRAME[["x"]])[:, 1] if hasattr(model, "predict_proba") else model.predict(FRAME[["x"]])
    )
    assert_same_but_for_last_digits(hedgerow.load_model(model).predict(FRAME), expected)
    for path in saved(model, tmp_path):
        with pytest.raises(hedgerow.ConfigError, match="custom one"):
            hedgerow.load_model(path)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "reason"),
    [
        ("cbm", b"FlabuffersModel_v1", b"FlabuffersModel_v2", "format version"),
        ("json", b'"AsIs"', b'"AsZero"', "NaN treatment 'AsZero'"),
        ("json", b'"float_features"', b'"graph_features": [1], "float_features"', "kind of feature 'graph_features'"),
    ],
)
def test_what_the_reader_does_not_know_is_refused(suffix, old, new, reason, tmp_path):
    path = tmp_path / "model"
    numeric_model("RMSE", SIGNAL).save_model(path, format=suffix)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(hedgerow.ConfigError, match=reason):
        hedgerow.load_model(path)


def test_categories_in_any_form():
    model = trained("combinations")
    expected = model.predict(FRAME, "RawFormulaVal")
    ours = hedgerow.load_model(model, raw=True)
    as_category = dict.fromkeys(CATEGORIES, "category")
    for data in FRAME.astype({"shop": str}), FRAME.astype(as_category), FRAME.to_numpy(), FRAME.to_numpy().tolist():
        assert_same_bits(ours.predict(data), expected)
    with pytest.raises(hedgerow.DataError, match="must be strings or integers"):
        ours.predict(FRAME.astype({"shop": float}))


def test_long_frame_of_categories_with_nulls():
    """It is cut into batches, and one column's dictionary is too large to be worked out whole."""
    model = trained("combinations")
    rows = FRAME.sample(20_000, replace=True, random_state=0)
    shops = pd.CategoricalDtype(np.union1d(FRAME.shop, np.arange(70_000)))
    frame = rows.assign(word=rows.word.where(rows.word != "zebra")).astype({"word": "category", "shop": shops})
    ours = hedgerow.load_model(model, raw=True, fill="zebra")
    assert_same_bits(ours.predict(frame, threads=2), model.predict(rows, "RawFormulaVal"))


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_column_of_only_unseen_values_and_nulls(dtype):
    model = trained("combinations")
    ours = hedgerow.load_model(model, raw=True, fill="new")

    def with_words(*words):
        return FRAME.assign(word=pd.Series(np.resize(words, len(FRAME)), FRAME.index, dtype))

    assert_same_bits(ours.predict(with_words("new", None)), model.predict(with_words("new"), "RawFormulaVal"))
    with pytest.raises(hedgerow.DataError, match=r"none of the .* values of column 'word'"):
        ours.predict(with_words("new", "newer", None))


def test_boolean_category():
    frame = FRAME.assign(flag=FRAME.flag == "yes")
    model = trained("one-hot").copy().fit(frame, SIGNAL)
    assert_same_bits(hedgerow.load_model(model).predict(frame), model.predict(frame))


def test_null_category_needs_a_fill():
    model = trained("one-hot")
    frame = FRAME.assign(word=FRAME.word.where(FRAME.word != "zebra"))
    with pytest.raises(hedgerow.DataError, match=r"'word' holds a null.*`fill"):
        hedgerow.load_model(model).predict(frame)
    for fill in "zebra", {"word": "zebra"}:
        for data in frame, frame.astype({"word": "category"}):
            assert_same_bits(hedgerow.load_model(model, fill=fill).predict(data), model.predict(FRAME))


@pytest.mark.parametrize("name", CORPUS_MODELS)
def test_corpus_model(name, engine, corpus):
    model = catboost.CatBoost().load_model(corpus / name)
    plausible = [*map(str, range(6)), *"abcdSCQ", "male", "female", "winter", "summer", "Private", "Husband", "-999"]
    frame = probing_frame(model, lambda column: plausible)
    any_values = {"max_unseen_share": 1}  # most of the rows' categories are made up
    ours = hedgerow.load_model(corpus / name).predict(frame, raw=True, engine=engine, checks=any_values)
    assert_same_bits(ours, model.predict(frame, "RawFormulaVal"))


def test_adult_model_on_its_own_data(engine, corpus):
    model = catboost.CatBoostClassifier().load_model(corpus / CORPUS_MODELS[0])
    frame = pd.read_csv(corpus / "adult/adult.data").iloc[:, :14].set_axis(model.feature_names_, axis=1)
    ours = hedgerow.load_model(corpus / CORPUS_MODELS[0])
    assert_same_bits(ours.predict(frame, raw=True, engine=engine), model.predict(frame, "RawFormulaVal"))
    assert_same_but_for_last_digits(ours.predict(frame, engine=engine), model.predict_proba(frame)[:, 1])


def test_text_model_is_refused_and_every_other_is_listed(corpus):
    with pytest.raises(hedgerow.ConfigError, match="text or embedding"):
        hedgerow.load_model(corpus / "catboost-cgo/text.cbm")
    found = {str(path.relative_to(corpus)) for path in corpus.glob("*/*.cbm")}
    assert found == {*CORPUS_MODELS, "catboost-cgo/text.cbm"}


def test_embedding_model_is_refused():
    frame = FRAME[["x"]].assign(vector=[[x, 1.0] for x in SIGNAL])
    model = catboost.CatBoostClassifier(
        iterations=3, verbose=0, allow_writing_files=False, embedding_features=["vector"]
    )
    with pytest.raises(hedgerow.ConfigError, match="text or embedding"):
        hedgerow.load_model(model.fit(frame, classes(SIGNAL)))


def test_symmetric_trees_are_scored_and_pickled_without_their_nodes(monkeypatch):
    model = trained(next(iter(TRAININGS)))
    frame = probing_frame(model, lambda column: FRAME[column].unique())
    ours = hedgerow.load_model(model)
    size = len(pickle.dumps(ours))
    trees = ours.loaded.forest.trees
    assert len(trees.splits) < len(trees.feature) == len(trees.left) == trees.node_count
    assert len(pickle.dumps(ours)) == size

    expected = model.predict(frame, "RawFormulaVal")
    monkeypatch.delattr(Trees, "node_splits")
    monkeypatch.delattr(Trees, "left")
    for engine in "auto", "flat":
        assert_same_bits(pickle.loads(pickle.dumps(ours)).predict(frame, raw=True, engine=engine), expected)
