"""Places on object storage, through fsspec. Credentials come from its own configuration, never from a URL."""

import errno
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS_AT_ONCE = 16

# Their `mode="create"` is one request with a condition. fsspec's other file systems look first and write afterwards.
PACKAGES_WITH_CONDITIONAL_WRITES = "s3fs", "gcsfs", "adlfs"

_STORE_OF = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfss": "abfs"}  # other names for one kind of storage
_AZURE_CONTAINER = re.compile(r"(abfss?|az)://[a-z0-9$-]{3,63}@[a-z0-9-]+\.(dfs|blob)\.[a-z0-9.-]+")
_QUERY = re.compile(r"\?([^/]*=|.*&)")  # any other ? is a glob's, as in date=2026-01-0?/hour=1
_PASSING_DENIALS = "ExpiredToken", "RequestTimeTooSkewed"  # s3fs raises PermissionError, but a later try can work


def _filesystem_class(protocol: str) -> Any:
    import fsspec  # not at the top: a local job should not pay for it

    return fsspec.get_filesystem_class(protocol)


def _may_hold_secret(protocol: str, rest: str) -> bool:
    bucket = rest.partition("/")[0]
    has_user = "@" in bucket and not _AZURE_CONTAINER.fullmatch(f"{protocol}://{bucket}")
    has_password = ":" in bucket and "@" in rest  # a password may hold a slash
    has_query = "?" in rest if protocol in ("http", "https") else bool(_QUERY.search(rest))
    return has_user or has_password or has_query


def _error_code(error: Exception) -> int:
    """The `errno` for a storage library's failure. `EIO` stands for all that may pass."""
    if isinstance(error, PermissionError):
        is_passing = any(f"({code})" in str(error.__cause__) for code in _PASSING_DENIALS)
        return errno.EIO if is_passing else errno.EACCES
    if isinstance(error, FileNotFoundError):
        return errno.ENOENT
    if isinstance(error, FileExistsError):
        return errno.EEXIST
    if isinstance(error, OSError) and error.errno == errno.ENOSYS:
        return errno.ENOSYS
    return errno.EIO


@dataclass(frozen=True, order=True)
class Url:
    """An object or a prefix on object storage.

    It has a little of `Path`'s interface, and fails as a `Path` does: with an `OSError` and its code.
    """

    parts: tuple[str, ...]  # the first is the protocol and bucket

    @classmethod
    def parse(cls, text: str) -> "Url":
        """Read a URL. Raise `ValueError` if it may hold a secret, or if no package for its protocol is installed."""
        protocol, _, rest = text.partition("://")
        bucket, *names = rest.split("/")
        # Neither message may repeat the URL.
        if _may_hold_secret(protocol, rest):
            raise ValueError("a URL may not hold credentials or a query; use the environment or fsspec's configuration")
        try:
            _filesystem_class(protocol)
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

    @property
    def parents(self) -> list["Url"]:
        return [Url(self.parts[:end]) for end in range(len(self.parts) - 1, 0, -1)]

    @property
    def protocol(self) -> str:
        return self.parts[0].partition(":")[0]

    @property
    def has_conditional_write(self) -> bool:
        """Whether `only_if_absent` lets just one of two writers through."""
        packages = {base.__module__.partition(".")[0] for base in _filesystem_class(self.protocol).__mro__}
        return not packages.isdisjoint(PACKAGES_WITH_CONDITIONAL_WRITES)

    def resolve(self) -> "Url":
        return self

    def filesystem(self) -> Any:
        """The fsspec file system that reaches this URL.

        It is not kept here: fsspec reuses one only while the process and the configuration stay the same.
        """
        filesystem_class = _filesystem_class(self.protocol)
        return filesystem_class(**filesystem_class._get_kwargs_from_urls(self.parts[0]), use_listings_cache=False)

    @contextmanager
    def _storage(self) -> Iterator[Any]:
        """Give the file system, and turn any failure in the block into an `OSError` that names this URL."""
        try:
            yield self.filesystem()
        except Exception as error:  # each storage library has failures of its own
            code = _error_code(error)
            reason = "No such file" if code == errno.ENOENT else str(error) or repr(error)
            raise OSError(code, reason, str(self)) from None

    def files(self) -> dict["Url", tuple[int, str]]:
        """This object, or all those under this prefix, each with its size and version."""
        files = {}
        with self._storage() as storage:
            root = storage._strip_protocol(str(self)).rstrip("/")
            found = storage.find(str(self), detail=True)
            for name in found:
                # For a single file, Azure and HTTP give its name without the details.
                info = (isinstance(found, dict) and found[name]) or storage.info(name)
                if info["type"] == "file" and not name.endswith("/"):  # a console's "new folder" is an empty object
                    url = self if name == root else self / name[len(root) + 1 :]
                    files[url] = _identity(info)
        return files

    def is_dir(self) -> bool:
        with self._storage() as storage:
            return storage.isdir(str(self))

    def exists(self) -> bool:
        with self._storage() as storage:
            return storage.exists(str(self))

    def iterdir(self) -> list["Url"]:
        with self._storage() as storage:
            return [self / name.rstrip("/").rpartition("/")[2] for name in storage.ls(str(self), detail=False)]

    def modified(self) -> datetime:
        with self._storage() as storage:
            return storage.modified(str(self))

    def identity(self) -> tuple[int, str]:
        """The object's size in bytes, and a text that changes when it is rewritten, such as its ETag."""
        with self._storage() as storage:
            return _identity(storage.info(str(self)))

    def read_bytes(self, start: int | None = None, end: int | None = None) -> bytes:
        """The whole object, or its bytes from `start` up to but not including `end`."""
        with self._storage() as storage:
            content = storage.cat_file(str(self), start=start, end=end)
            if end is not None and len(content) > end - (start or 0):
                raise OSError("the server cannot send a part of a file")
            return content

    def write_bytes(self, content: bytes, *, only_if_absent: bool = False) -> None:
        with self._storage() as storage:
            storage.pipe_file(str(self), content, mode="create" if only_if_absent else "overwrite")

    def upload(self, local: Path) -> None:
        with self._storage() as storage:
            storage.put_file(str(local), str(self))

    def download(self, local: Path) -> None:
        local.parent.mkdir(parents=True, exist_ok=True)
        with self._storage() as storage:
            storage.get_file(str(self), str(local))

    def copy_to(self, target: "Url") -> None:
        with self._storage() as storage:
            storage.cp_file(str(self), str(target))

    def unlink(self) -> None:
        with self._storage() as storage:
            storage.rm_file(str(self))


Location = Path | Url


def normalized(path: Location) -> Location:
    """The path without any `..`, but with links left as they are."""
    return Path(os.path.normpath(path)) if isinstance(path, Path) and ".." in path.parts else path


def location_beside(root: Location, text: str) -> Location:
    """The place that a table's log names, by a path from the table's root or by a URL on the same kind of storage."""
    protocol, colon, rest = text.partition(":")
    if not colon or not rest.startswith("/") or not protocol.isalnum():
        return root / text
    if isinstance(root, Path) and protocol == "file":
        return Path("/", rest.lstrip("/"))
    if isinstance(root, Url) and _STORE_OF.get(protocol, protocol) == _STORE_OF.get(root.protocol, root.protocol):
        return Url.parse(f"{root.protocol}:{rest}")
    raise ValueError(f"its log names files on other storage, by {protocol}://")


def lies_within(inner: Location, outer: Location) -> bool:
    """Whether `inner` is `outer` or is below it, going by their names alone."""
    return inner.parts[: len(outer.parts)] == outer.parts


def map_requests(request: Callable[[Item], Result], items: Iterable[Item], places: Iterable[Location]) -> list[Result]:
    """Call `request` on each item: side by side if any of `places` is on object storage, where each request is slow."""
    if not any(isinstance(place, Url) for place in places):
        return list(map(request, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))


def _identity(info: dict[str, Any]) -> tuple[int, str]:
    if info["size"] is None:
        raise OSError("the server does not give the file's size")
    version = next((info[key] for key in ("ETag", "etag", "generation", "mtime", "created") if key in info), "")
    return info["size"], str(version)


class RangeReader(io.RawIOBase):
    """A read-only file over an object of a known size. It fetches just the bytes that are asked for."""

    def __init__(self, url: Url, size: int) -> None:
        self._url = url
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._position + len(buffer))
        content = self._url.read_bytes(self._position, end) if end > self._position else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
