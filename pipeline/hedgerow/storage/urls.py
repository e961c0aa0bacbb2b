"""Places on object storage, through fsspec. Credentials come from its own configuration, never from a URL."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _filesystem(protocol: str) -> Any:
    import fsspec  # not at the top: a local job should not pay for it

    return fsspec.filesystem(protocol, use_listings_cache=False)


@dataclass(frozen=True, order=True)
class Url:
    """Has a little of `Path`'s interface, and fails as a `Path` does: with an `OSError` and its code."""

    parts: tuple[str, ...]  # the first is the protocol and bucket

    @classmethod
    def parse(cls, text: str) -> "Url":
        protocol, _, rest = text.partition("://")
        bucket, *names = rest.split("/")
        # Neither message may repeat the URL.
        if "@" in bucket or (":" in bucket and "@" in rest) or ("?" in rest and "=" in rest.partition("?")[2]):
            raise ValueError("a URL may not hold credentials or a query; use the environment or fsspec's configuration")
        try:
            _filesystem(protocol)
        except (ImportError, ValueError):
            raise ValueError(f"fsspec has no package installed for {protocol[:20]}://; S3 needs s3fs") from None
        return cls((f"{protocol}://{bucket}", *filter(None, names)))

    def __str__(self) -> str:
        return "/".join(self.parts)

    def __truediv__(self, name: str) -> "Url":
        return Url((*self.parts, *name.split("/")))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def parent(self) -> "Url":
        return Url(self.parts[:-1] or self.parts)

    def resolve(self) -> "Url":
        return self

    @contextmanager
    def _reached(self) -> Iterator[Any]:
        try:
            yield _filesystem(self.parts[0].partition(":")[0])
        except Exception as error:  # each storage library has failures of its own
            codes = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES, FileExistsError: errno.EEXIST}
            code = next((code for kind, code in codes.items() if isinstance(error, kind)), errno.EIO)
            raise OSError(
                code, "No such file" if code == errno.ENOENT else str(error) or repr(error), str(self)
            ) from None

    def files(self) -> dict["Url", tuple[int, str]]:
        """This object, or all those under this prefix, each with its size and version."""
        with self._reached() as storage:
            root, found = storage._strip_protocol(str(self)).rstrip("/"), storage.find(str(self), detail=True)
        return {
            self / name[len(root) + 1 :] if name != root else self: _identity(info)
            for name, info in found.items()
            if info["type"] == "file" and not name.endswith("/")  # a console's "new folder" is an empty object
        }

    def identity(self) -> tuple[int, str]:
        with self._reached() as storage:
            return _identity(storage.info(str(self)))

    def read_bytes(self, start: int | None = None, end: int | None = None) -> bytes:
        with self._reached() as storage:
            return storage.cat_file(str(self), start=start, end=end)

    def write_bytes(self, content: bytes, only_if_absent: bool = False) -> None:
        with self._reached() as storage:
            storage.pipe_file(str(self), content, mode="create" if only_if_absent else "overwrite")

    def upload(self, local: Path) -> None:
        with self._reached() as storage:
            storage.put_file(str(local), str(self))

    def download(self, local: Path) -> None:
        local.parent.mkdir(parents=True, exist_ok=True)
        with self._reached() as storage:
            storage.get_file(str(self), str(local))

    def copy_to(self, target: "Url") -> None:
        with self._reached() as storage:
            storage.cp_file(str(self), str(target))

    def unlink(self) -> None:
        with self._reached() as storage:
            storage.rm_file(str(self))


Location = Path | Url


def _identity(info: dict[str, Any]) -> tuple[int, str]:
    version = next((info[key] for key in ("ETag", "etag", "generation", "mtime", "created") if key in info), "")
    return info["size"], str(version)


class RangeReader(io.RawIOBase):
    """Fetches just the bytes that are asked for."""

    def __init__(self, url: Url, size: int) -> None:
        self._url, self._size, self._at = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._at + len(buffer))
        content = self._url.read_bytes(self._at, end) if end > self._at else b""
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)
