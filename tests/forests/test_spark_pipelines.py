"""Pipelines of Spark's transformers, drawn at random, against pyspark's own scores. See `make test-spark`."""

import os
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.features.names import bind
from hedgerow.forests.formats import read_forest
from tests.support.exact import assert_same_bits
from tests.support.model_folders import describe_for_mlflow

pytestmark = pytest.mark.spark

PIPELINES = int(os.environ.get("HEDGEROW_SPARK_PIPELINES", "8"))
INF = float("inf")
ELEMENTS = ["e0", "e1", "e2", "e3"]  # of the vector column
CONTINUOUS = ["x", "a", "b", *ELEMENTS]
IMPUTED = ["count", "small", "price"]  # an integer, a float32 and a decimal, which hold nulls in training too
SCALERS = ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", None]
SELECTORS = ["ChiSqSelector", None, "UnivariateFeatureSelector", "VectorSlicer", None, "VarianceThresholdSelector"]


def stage(name, **options):
    from pyspark.ml import classification, feature, regression

    module = next(module for module in (feature, classification, regression) if hasattr(module, name))
    return getattr(module, name)(**options)


def pipeline(*stages):
    from pyspark.ml import Pipeline

    return Pipeline(stages=list(stages))


def plain_rows(rng, count):
    """Rows as training meets them. The label is noise, so that deep trees split on everything."""

    def with_nulls(values, kind):
        return pa.array(values, kind, mask=rng.random(count) < 0.2)

    columns = {name: rng.normal(3, 2, count) for name in ("x", "a", "b")}
    columns |= {name: rng.normal(size=count) * (rng.random(count) < 0.5) for name in ELEMENTS}
    columns["b"] *= rng.random(count) < 0.8
    columns["rounded"] = rng.normal(size=count).round()  # some are -0.0
    columns["constant"] = np.full(count, 7.0)
    columns["tier"] = rng.integers(4, size=count).astype(float)
    columns["word"] = rng.choice(["ash", "elm", "oak", "yew"], count)
    columns["count"] = with_nulls(rng.choice([-1, 1, 2, 4, 9], count), pa.int32())
    columns["small"] = with_nulls(rng.choice([-1, 0.1, 0.7, 2.3], count).astype(np.float32), pa.float32())
    prices = np.array([Decimal(text) for text in ("-1", "0.99", "4.50", "12.35")])
    columns["price"] = with_nulls(rng.choice(prices, count), pa.decimal128(6, 2))
    columns["label"] = rng.integers(2, size=count).astype(float)
    return pa.table(columns)


def with_some(table, name, values, rng, share):
    column = np.array(table[name].to_pylist(), object)
    chosen = rng.random(len(column)) < share
    column[chosen] = rng.choice(np.array(values, object), chosen.sum())
    return table.set_column(table.column_names.index(name), name, pa.array(list(column), table[name].type))


def on_thresholds(table, folder, rng):
    """Moves most continuous values onto a threshold, in the data's own terms, or to a float on either side of it."""
    forest = bind(read_forest(folder), {})
    for name in CONTINUOUS:
        label = f"vector[{ELEMENTS.index(name)}]" if name in ELEMENTS else name
        is_here = np.array([forest.columns[feature.columns[0]].label == label for feature in forest.features])
        thresholds = forest.trees.threshold[is_here[forest.trees.feature]]
        points = np.append(thresholds[np.abs(thresholds) < 1e6], 1.5)
        table = with_some(table, name, [*points, *np.nextafter(points, INF), *np.nextafter(points, -INF)], rng, 0.7)
    return table


def with_odd_values(table, rng):
    odd_values = {
        "x": [None, np.nan, INF, -INF],
        "a": [np.nan, INF],  # an Interaction fails on a null
        "e1": [np.nan],
        "rounded": [None, np.nan, 50.0],
        "tier": [None, np.nan, -1.0, 1.5, 4.0, 9.0],
        "word": [None, "fir"],
        "small": [np.nan],
        "count": [77],
    }
    for name, values in odd_values.items():
        table = with_some(table, name, values, rng, 0.15)
    return table


def in_spark(spark, table, path):
    """The rows with their elements in one column of vectors, of which some are dense and some sparse."""
    pq.write_table(table, path)
    assembler = stage("VectorAssembler", inputCols=ELEMENTS, outputCol="vector", handleInvalid="keep")
    return assembler.transform(spark.read.parquet(str(path))).drop(*ELEMENTS)


def assert_scores_as_spark(fitted, folder, rows):
    """Both score what Spark writes to Parquet."""
    from pyspark.ml.functions import vector_to_array

    rows.write.parquet(str(folder.parent / "rows"))
    scored = fitted.transform(rows)
    raw = vector_to_array("rawPrediction")[1] if "rawPrediction" in scored.columns else "prediction"
    theirs = np.array(scored.select(raw).collect())[:, 0]
    assert len(np.unique(theirs)) > 3
    ours = hedgerow.load_model(folder, raw=True).predict(pq.read_table(folder.parent / "rows"), engine="flat")
    assert_same_bits(ours, theirs)


def column_stages(rng, invalid):
    """Returns stages that work on single columns, and the columns that they leave for the assembler."""

    def either():
        return bool(rng.integers(2))

    filled = IMPUTED if either() else [f"{name}_filled" for name in IMPUTED]
    imputing = {"strategy": rng.choice(["mean", "mean", "median"]).item(), "missingValue": -1 if either() else np.nan}
    coded = [f"{name}_code" for name in IMPUTED]
    if either():
        bucketizer = stage("Bucketizer", splits=[-100, -1, 0, 2, 100], inputCol="rounded", outputCol="bucket")
    else:
        bucketizer = stage("QuantileDiscretizer", numBuckets=4, inputCols=["rounded"], outputCols=["bucket"])
    encoded = {"inputCols": ["word_code", "tier", "bucket"], "outputCols": ["words", "tiers", "buckets"]}
    factors = [["a", "b"], ["word_code", "a", "b"], ["a", "words"], ["b", "count_code", "word_code"]][rng.integers(4)]
    threshold = rng.choice([-0.5, 0.0, 1.5]).item()
    stages = [
        stage("Imputer", inputCols=IMPUTED, outputCols=filled, **imputing),
        stage("StringIndexer", inputCols=["word", *filled], outputCols=["word_code", *coded], handleInvalid=invalid),
        bucketizer.setHandleInvalid(invalid),
        stage("OneHotEncoder", **encoded, dropLast=either(), handleInvalid=invalid),
        stage("Interaction", inputCols=factors, outputCol="products"),
        stage("Binarizer", inputCol="x", outputCol="is_large", threshold=threshold),
        stage("VectorSizeHint", inputCol="vector", size=len(ELEMENTS)),
        stage("Binarizer", inputCol="vector", outputCol="signs", threshold=threshold),
    ]
    choices = [
        ("word_code", "words"),
        ("bucket", "buckets"),
        ("vector", "signs"),
        ("is_large", "a"),
        *zip(filled, coded, strict=True),
    ]
    columns = ["x", "constant", "tiers", "products", *(choice[rng.integers(2)] for choice in choices)]
    return stages, rng.permutation(columns).tolist()


def vector_stages(rng, number, invalid):
    """Returns stages that take the vector `v0`, and the name of the last one's output. Each kind has its turn."""

    def flags(*names):
        return {name: bool(rng.integers(3)) for name in names}

    options = {
        "ChiSqSelector": {"numTopFeatures": 10},
        "UnivariateFeatureSelector": {},
        "VarianceThresholdSelector": {"varianceThreshold": 0.19},
        "VectorSlicer": {"indices": [], "names": ["tiers_2", "x", "tiers_0"]},
        "VectorIndexer": {"maxCategories": 6, "handleInvalid": invalid},
        "StandardScaler": flags("withMean", "withStd"),
        "RobustScaler": flags("withCentering", "withScaling"),
        "MinMaxScaler": {"min": -0.3, "max": 1.7},
        "MaxAbsScaler": {},
    }
    kinds = SELECTORS[number % len(SELECTORS)], "VectorIndexer" if number % 3 == 1 else None, SCALERS[number % 5]
    stages = []
    for kind in filter(None, kinds):
        source = "featuresCol" if kind.endswith("Selector") else "inputCol"
        made = stage(kind, **{source: f"v{len(stages)}"}, outputCol=f"v{len(stages) + 1}", **options[kind])
        if kind == "UnivariateFeatureSelector":
            made.setFeatureType("continuous").setLabelType("categorical").setSelectionThreshold(10)
        stages.append(made)
    return stages, f"v{len(stages)}"


@pytest.mark.parametrize("seed", range(PIPELINES))
def test_random_pipeline(seed, spark, tmp_path):
    rng = np.random.default_rng(seed)
    invalid = "error" if seed % 4 == 3 else "keep"
    first_stages, columns = column_stages(rng, invalid)
    assembler = stage("VectorAssembler", inputCols=columns, outputCol="v0", handleInvalid=invalid)
    last_stages, features = vector_stages(rng, seed, invalid)
    kind = "RandomForestRegressor" if seed % 2 else "RandomForestClassifier"
    trees = stage(kind, featuresCol=features, numTrees=10, maxDepth=8, seed=seed)
    nested = pipeline(pipeline(pipeline(*first_stages[:3]), *first_stages[3:]), assembler, *last_stages, trees)

    table = plain_rows(rng, 400)
    fitted = nested.fit(in_spark(spark, table, tmp_path / "training.parquet").cache())
    fitted.save(str(tmp_path / "model"))
    table = on_thresholds(pa.concat_tables([table] * 3), tmp_path / "model", rng)
    if invalid == "keep":
        table = with_odd_values(table, rng)
    assert_scores_as_spark(fitted, tmp_path / "model", in_spark(spark, table, tmp_path / "scoring.parquet"))


def fit_and_save(spark, folder, *stages):
    """Returns a pipeline of these stages and a tree, which it saves as `model`, and the rows that it was fitted on."""
    rows = in_spark(spark, plain_rows(np.random.default_rng(0), 200), folder / "training.parquet")
    fitted = pipeline(*stages, stage("DecisionTreeRegressor", seed=0)).fit(rows)
    fitted.save(str(folder / "model"))
    return fitted, rows


def assembling(*columns, into="features"):
    return stage("VectorAssembler", inputCols=list(columns), outputCol=into)


def test_width_of_a_vector_column_is_worked_out(spark, tmp_path):
    indexer = stage("StringIndexer", inputCol="word", outputCol="code")
    unused = stage("Tokenizer", inputCol="word", outputCol="tokens")
    fitted, rows = fit_and_save(spark, tmp_path, indexer, unused, assembling("vector", "code"))
    assert_scores_as_spark(fitted, tmp_path / "model", rows)

    describe_for_mlflow(tmp_path, spark={"model_data": "model"})
    assert hedgerow.load_model(tmp_path).features == hedgerow.load_model(tmp_path / "model").features


def test_vector_column_of_unknown_width_is_refused_until_it_has_a_hint(spark, tmp_path):
    from pyspark.ml import PipelineModel

    fitted, rows = fit_and_save(spark, tmp_path, assembling("x", "vector", "a"))
    with pytest.raises(hedgerow.ConfigError, match=r"3 of the 6 numbers in 'features'.*VectorSizeHint"):
        hedgerow.load_model(tmp_path / "model")
    hinted = PipelineModel([stage("VectorSizeHint", inputCol="vector", size=4), *fitted.stages])
    hinted.save(str(tmp_path / "hinted"))
    assert_scores_as_spark(fitted, tmp_path / "hinted", rows)


def test_vector_column_that_would_shift_a_selection_is_refused(spark, tmp_path):
    slicer = stage("VectorSlicer", inputCol="all", outputCol="features", indices=[1, 2])
    _, rows = fit_and_save(spark, tmp_path, assembling("vector", "x", "a", into="all"), slicer)
    rows.write.parquet(str(tmp_path / "rows"))
    with pytest.raises(hedgerow.DataError, match=r"'vector' .* is struct"):
        hedgerow.load_model(tmp_path / "model").predict(pq.read_table(tmp_path / "rows"))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Normalizer", {"inputCol": "vector", "outputCol": "features"}),
        ("SQLTransformer", {"statement": "SELECT label, vector AS features FROM __THIS__"}),
    ],
)
def test_other_stage_is_refused_by_name(kind, options, spark, tmp_path):
    fit_and_save(spark, tmp_path, stage(kind, **options))
    with pytest.raises(hedgerow.ConfigError, match=f"has a {kind}, which is not supported; apply that stage in Spark"):
        hedgerow.load_model(tmp_path / "model")
