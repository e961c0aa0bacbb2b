"""Fetches parts of an object ahead of their use, in few requests, since each request to object storage is slow."""

import io
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

LARGEST_GAP_BYTES = 8 << 10  # parts this close are fetched as one

Fetched = list[tuple[int, bytes]]  # each part's position and content, in order


def fetch(source: io.RawIOBase, wanted: Iterable[range]) -> Fetched:
    joined: list[range] = []
    for part in sorted(wanted, key=lambda part: part.start):
        if joined and part.start - joined[-1].stop <= LARGEST_GAP_BYTES:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, part.stop))
        else:
            joined.append(part)
    fetched = []
    for part in joined:
        source.seek(part.start)
        fetched.append((part.start, source.read(len(part)) or b""))
    return fetched


class PrefetchedReader(io.RawIOBase):
    """Reads from what has been fetched where it can, and otherwise from the source."""

    def __init__(self, source: io.RawIOBase, fetched: Fetched) -> None:
        self._source = source
        self._fetched = fetched

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._source.seek(offset, whence)

    def readinto(self, buffer: Any) -> int | None:
        position = self._source.tell()
        if following := bisect_right(self._fetched, position, key=lambda part: part[0]):
            start, content = self._fetched[following - 1]
            held = memoryview(content)[position - start :][: len(buffer)]
            if len(held) == len(buffer):
                buffer[:] = held
                self._source.seek(len(held), io.SEEK_CUR)
                return len(held)
        return self._source.readinto(buffer)
