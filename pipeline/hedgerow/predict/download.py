"""Gives a model that is on object storage a local copy for as long as it takes to read it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hedgerow.errors import ConfigError, PlatformError
from hedgerow.forests import mlflow
from hedgerow.forests.formats import MOST_BYTES
from hedgerow.tables.urls import Url, map_requests


@contextmanager
def local_copy(url: Url) -> Iterator[Path]:
    """Downloads a model's file or folder, and yields the path of a copy that lasts as long as the `with` block."""
    if url.name == mlflow.DESCRIPTION:
        url = url.parent
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, url.name.replace("/", "_"))
        try:
            files = url.files()
            if not files:
                raise ConfigError(f"cannot read the model {url}: No such file")
            if sum(size for size, _ in files.values()) > MOST_BYTES:
                raise ConfigError(f"cannot read the model {url}: it is larger than the limit of {MOST_BYTES >> 30} GiB")
            targets = {}
            for file in files:
                names = file.parts[len(url.parts) :]
                if ".." not in names:  # any text may be an object's name
                    targets[file] = copy.joinpath(*names)
            map_requests(lambda file: file.download(targets[file]), targets, [url])
        except OSError as error:
            kind = ConfigError if isinstance(error, PermissionError | FileNotFoundError) else PlatformError
            raise kind(f"cannot read the model {url}: {error.strerror}") from None
        yield copy
