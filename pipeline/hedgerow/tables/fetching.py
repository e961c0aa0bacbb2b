"""Fetches small files on object storage whole, and side by side. One at a time, a task would only wait for requests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hedgerow.tables.listing import InputFile, reading
from hedgerow.tables.urls import REQUESTS_AT_ONCE, Url, map_requests

SMALL_FILE_BYTES = 1 << 20


def fetched_ahead(files: Sequence[InputFile]) -> Iterator[InputFile]:
    """The same files, of which each small remote one has its `content`."""
    for first in range(0, len(files), REQUESTS_AT_ONCE):
        some = files[first : first + REQUESTS_AT_ONCE]
        yield from map_requests(_with_content, some, places=[file.path for file in some])


def _with_content(file: InputFile) -> InputFile:
    if not isinstance(file.path, Url) or file.size > SMALL_FILE_BYTES:
        return file
    with reading(file.path):
        file.check_unchanged()
        content = file.path.read_bytes(0, file.size)
        file.check_unchanged()
    return replace(file, content=content)
