"""pyspark is the oracle for saved Spark models, and the writer of some input. See `make test-spark`."""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.forests.formats import read_forest
from tests.support.exact import assert_same_bits, assert_same_but_for_last_digits, rows_on_splits
from tests.support.jobs import assert_same_rows, candidates, expected_top_k
from tests.support.training import classes, mixed_task
from tests.support.values import SAMPLES, check_every_use, rows_of

pytestmark = pytest.mark.spark

FRAME, SIGNAL = mixed_task(600)
FRAME = FRAME.rename(columns={"page views": "views"}).fillna(0)
INPUTS = ["x", "word_code", "views", "shop_code"]


def preparation(invalid="keep"):
    from pyspark.ml.feature import StringIndexer, VectorAssembler

    indexer = StringIndexer(inputCols=["word", "shop"], outputCols=["word_code", "shop_code"], handleInvalid=invalid)
    return [indexer, VectorAssembler(inputCols=INPUTS, outputCol="features", handleInvalid=invalid)]


def estimator(name, **options):
    from pyspark.ml import classification, regression

    return getattr(classification if "Classifier" in name else regression, name)(seed=0, **options)


def fit(spark, stages, labels):
    from pyspark.ml import Pipeline

    return Pipeline(stages=stages).fit(spark.createDataFrame(FRAME.assign(label=labels.astype(float))))


def assert_scores_as_spark(model, data, scored, card=None):
    """`scored` is Spark's own output for the same rows."""
    scored = scored.toPandas()
    engines = ["bitslice", "walk", "flat"]
    if card:
        engines.append("alveo")
    for engine in engines:
        raw = model.predict(data, raw=True, engine=engine, alveo=card and card.keys())
        linked = model.predict(data, raw=False, engine=engine, alveo=card and card.keys())
        if "probability" in scored:
            their_raw = np.array([list(vector) for vector in scored["rawPrediction"]])
            their_linked = np.array([list(vector) for vector in scored["probability"]])
            shown = 1 if their_raw.shape[1] == 2 else slice(None)
            assert_same_bits(raw, their_raw[:, shown])
            np.testing.assert_allclose(linked, their_linked[:, shown], rtol=0, atol=3e-16)  # Spark gives 1 - p
        else:
            assert_same_bits(raw, scored.prediction.to_numpy())
            assert_same_but_for_last_digits(linked, raw)


@pytest.mark.parametrize(
    ("name", "options", "labels"),
    [
        ("DecisionTreeRegressor", {"maxDepth": 8}, SIGNAL),
        ("DecisionTreeClassifier", {}, classes(SIGNAL)),
        ("DecisionTreeClassifier", {}, classes(SIGNAL, 3)),
        ("RandomForestRegressor", {"numTrees": 13}, SIGNAL),
        ("RandomForestClassifier", {"numTrees": 13}, classes(SIGNAL)),
        ("RandomForestClassifier", {"numTrees": 13}, classes(SIGNAL, 4)),
        ("GBTRegressor", {"maxIter": 70, "maxDepth": 2}, SIGNAL),
        ("GBTClassifier", {"maxIter": 9, "maxDepth": 3}, classes(SIGNAL)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_model_in_a_pipeline_and_alone(name, options, labels, spark, tmp_path, card):
    from pyspark.ml.linalg import Vectors

    fitted = fit(spark, [*preparation(), estimator(name, **options)], labels)
    fitted.save(str(tmp_path / "pipeline"))
    frame = mixed_task(300, seed=1)[0].rename(columns={"page views": "views"})
    frame["word"] = frame.word.replace({"x": "new", "zebra": None})
    rows = spark.createDataFrame(
        frame.astype(object).where(frame.notna(), None).to_numpy().tolist(), list(frame.columns)
    )
    assert_scores_as_spark(hedgerow.load_model(tmp_path / "pipeline"), frame, fitted.transform(rows), card)

    alone = fitted.stages[-1]
    alone.save(str(tmp_path / "alone"))
    matrix = rows_on_splits(read_forest(tmp_path / "alone"), 500)
    vectors = spark.createDataFrame([(Vectors.dense(row),) for row in matrix], ["features"])
    assert_scores_as_spark(hedgerow.load_model(tmp_path / "alone"), matrix, alone.transform(vectors), card)


def test_tuned_pipeline_that_refuses_nulls(spark, tmp_path):
    from pyspark.ml import Pipeline
    from pyspark.ml.evaluation import RegressionEvaluator
    from pyspark.ml.tuning import TrainValidationSplit

    last = estimator("DecisionTreeRegressor")
    rows = spark.createDataFrame(FRAME.assign(label=SIGNAL))
    search = TrainValidationSplit(
        estimator=Pipeline(stages=[*preparation("error"), last]),
        estimatorParamMaps=[{last.maxDepth: 2}, {last.maxDepth: 6}],
        evaluator=RegressionEvaluator(),
        seed=0,
    ).fit(rows)
    search.save(str(tmp_path / "tuned"))
    model = hedgerow.load_model(tmp_path / "tuned")
    assert_scores_as_spark(model, FRAME, search.transform(rows))
    with pytest.raises(hedgerow.DataError, match="'x' holds a null"):
        model.predict(FRAME.assign(x=np.nan))


def test_damaged_folders_are_refused(spark, tmp_path):
    fitted = fit(spark, [*preparation(), estimator("RandomForestRegressor", numTrees=3)], SIGNAL)
    fitted.stages[-1].save(str(tmp_path / "whole"))
    for number, part in enumerate((tmp_path / "whole").glob("*/part-*")):
        for damage in os.remove, lambda path: os.truncate(path, path.stat().st_size // 2):
            copy = shutil.copytree(tmp_path / "whole", tmp_path / f"copy-{number}-{damage.__name__}")
            damage(copy / part.relative_to(tmp_path / "whole"))
            with pytest.raises(hedgerow.ConfigError):
                hedgerow.load_model(copy)


def test_input_that_spark_wrote(spark, space):
    from pyspark.sql import functions

    frame = candidates([20] * 10)
    rows = spark.createDataFrame(frame).withColumn("until", functions.expr("timestamp'9999-12-31 00:00:00Z'"))
    rows.withColumn("a", rows.a.cast("decimal(9,2)")).repartition(3).write.partitionBy("country").parquet(
        f"{space.folder}/in"
    )
    space.run(output={"path": "recs", "keep": "until"})
    result = space.result()
    assert set(result.pop("until")) == {pd.Timestamp("9999-12-31")}
    assert_same_rows(result, expected_top_k(frame))


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "uuid"])  # Spark keeps a UUID as text
@pytest.mark.parametrize("in_folders", [False, True], ids=["files", "folders"])
def test_each_type_as_spark_writes_it(name, in_folders, spark, space):
    sample = SAMPLES[name]
    pq.write_table(rows_of(sample), source := space.folder / "source.parquet")
    writer = spark.read.parquet(str(source)).write
    (writer.partitionBy("k") if in_folders else writer).parquet(str(space.folder / "in"))
    # Spark's timestamps lose their zone, so the lookup's key needs declaring too.
    check_every_use(space, sample, {"k": sample.declared} if in_folders or name == "zoned timestamp" else {})
