"""Fetches parts of an object in few requests, since each request to object storage is slow.

Arrow's own buffers will not do. Where a column's pages are small, they make one request for every page.
"""

import io
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, NamedTuple

LARGEST_GAP_BYTES = 8 << 10


def joined(parts: Iterable[range]) -> list[range]:
    """Merge those of a file's byte ranges that are close together, so that one request can fetch them."""
    result: list[range] = []
    for part in sorted(parts, key=lambda part: part.start):
        if result and part.start - result[-1].stop <= LARGEST_GAP_BYTES:
            result[-1] = range(result[-1].start, max(result[-1].stop, part.stop))
        else:
            result.append(part)
    return result


class _Window(NamedTuple):
    """Some bytes of a file, and the position of the first."""

    start: int
    content: bytes


class Windows:
    """A cache for some byte ranges of a file, its *parts*, each of which is read from start to end.

    It holds one window of up to `window_bytes` for each part, and moves the window along as the part is read.
    """

    def __init__(self, parts: Iterable[range], window_bytes: int) -> None:
        self._parts = sorted(parts, key=lambda part: part.start)
        self._window_bytes = window_bytes
        self._held: dict[range, _Window] = {}  # by part

    def bytes_from(self, position: int, source: io.RawIOBase) -> memoryview:
        """The bytes from this position to the end of its window. There are none if it is in no part."""
        following = bisect_right(self._parts, position, key=lambda part: part.start)
        if not following or position not in self._parts[following - 1]:
            return memoryview(b"")
        part = self._parts[following - 1]
        start = position - (position - part.start) % self._window_bytes
        if part not in self._held or self._held[part].start != start:
            source.seek(start)
            content = source.read(min(self._window_bytes, part.stop - start))
            self._held[part] = _Window(start, content or b"")
        return memoryview(self._held[part].content)[position - start :]


class WindowReader(io.RawIOBase):
    """A read-only file that reads through the windows where it can, and otherwise straight from the source."""

    def __init__(self, source: io.RawIOBase, windows: Windows) -> None:
        self._source = source
        self._windows = windows

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._source.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer)
        start = self._source.tell()
        done = 0
        while done < len(target):
            held = self._windows.bytes_from(start + done, self._source)[: len(target) - done]
            if not held:
                break
            target[done : done + len(held)] = held
            done += len(held)
        self._source.seek(start + done)
        if done < len(target):
            done += self._source.readinto(target[done:]) or 0
        return done
