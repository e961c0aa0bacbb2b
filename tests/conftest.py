import os
from functools import cache
from pathlib import Path

import pytest

from hedgerow.cluster import exchange
from hedgerow.engines.alveo.protocol import DEFAULT_BUILD
from hedgerow.ranking import top_k
from hedgerow.tables import decoder, partitions
from tests.support.cards import NARROW_BUILD, Bench, compile_kernel
from tests.support.clusters import Cluster
from tests.support.jobs import Workspace
from tests.support.spark_session import spark  # noqa: F401


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("HEDGEROW_CORPUS"):
        pytest.skip("HEDGEROW_CORPUS is not set")
    return Path(os.environ["HEDGEROW_CORPUS"])


@pytest.fixture(params=["bitslice", "walk", "flat"])
def engine(request):
    return request.param


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def xclbin_for(tmp_path_factory):
    return cache(lambda build: compile_kernel(tmp_path_factory.mktemp("kernel"), build))


def _card_with(build):
    @pytest.fixture
    def fixture(xclbin_for, monkeypatch):
        bench = Bench(xclbin_for(build), monkeypatch)
        yield bench
        bench.close()

    return fixture


card, narrow_card = _card_with(DEFAULT_BUILD), _card_with(NARROW_BUILD)


@pytest.fixture
def shrink(monkeypatch):
    """Scales the job's size limits down, so that small inputs take the paths of large ones."""

    def apply(partition_rows=200, batch_rows=64, bucket_bytes=4000, held_bytes=1 << 20, settle_bytes=2000):
        monkeypatch.setattr(partitions, "FEWEST_ROWS", partition_rows)
        monkeypatch.setattr(partitions, "MOST_ROWS", partition_rows)
        monkeypatch.setattr(decoder, "MOST_BATCH_ROWS", batch_rows)
        monkeypatch.setattr(exchange, "BUCKET_BYTES", bucket_bytes)
        monkeypatch.setattr(exchange, "HELD_BYTES", held_bytes)
        monkeypatch.setattr(top_k, "SETTLE_BYTES", settle_bytes)

    return apply
