"""The `s3` fixture: a MinIO server on loopback. Its tests are skipped unless `minio` is on the PATH, as in CI."""

import os
import shutil
import socket
import subprocess

import fsspec
import pytest

from tests.support.clusters import wait_until

KEY = "dummy-key"
SECRET = "dummy-secret-7f3a"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("minio"):
        assert not os.environ.get("CI"), "CI must install minio"
        pytest.skip("minio is not on the PATH")
    folder = tmp_path_factory.mktemp("minio")
    port = free_port()
    quiet = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    arguments = [
        "minio",
        "server",
        "--quiet",
        f"--address=127.0.0.1:{port}",
        f"--certs-dir={folder}/certs",
        folder / "data",
    ]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(arguments, env=os.environ | quiet) as server, pytest.MonkeyPatch.context() as patch:
        try:
            for name, value in settings.items():
                patch.setenv(name, value)
            patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": settings["AWS_ENDPOINT_URL"]})
            wait_until(answers)
            yield fsspec.filesystem("s3", use_listings_cache=False)
        finally:
            server.kill()
