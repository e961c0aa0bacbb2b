"""The `spark` fixture: one local session for all the tests that are marked `spark`."""

import os
import sys
from pathlib import Path

import pytest

QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # on so few rows, compiling costs more than it saves


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    # Spark adds a GBT's trees with whichever BLAS it finds. Only the reference one adds them in order on every CPU.
    (blas,) = Path("/usr/lib").glob("*/blas/libblas.so.3")
    settings = {
        "spark.driver.extraJavaOptions": f"-Ddev.ludovic.netlib.blas.nativeLibPath={blas} {QUICK_START}",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()
