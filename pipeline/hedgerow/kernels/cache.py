"""Keeps compiled kernels and calibrations on disk. A cache that is read-only, damaged or shared only costs time.

numba's own cache has one index for each function, on which processes that fill it together race, and trusts what it
reads. Here each entry is one file, written in one step, with a checksum.
"""

import fcntl
import hashlib
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from hedgerow.kernels import cpu
from hedgerow.kernels.sources import digest_behind, is_unchanged_on_disk
from hedgerow.version import SOURCES, VERSION

CHECKSUM_BYTES = 32  # a SHA-256 starts each entry
UNUSED_SECONDS = 30 * 24 * 3600  # after which another version's folder is deleted
FOLDER_NAME = re.compile(r"[0-9a-f]{16}")
ENTRY_NAME = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32}|\.lock)?")  # a draft and a lock have a suffix
# These have no effect on compiled code, or none but through `cpu.LEVEL`.
SETTINGS_WITHOUT_EFFECT = re.compile(
    r"NUM_THREADS|THREADING_LAYER|CUDA|GDB_BINARY|CACHE_DIR|^CPU_NAME$|^CPU_FEATURES$|^ENABLE_AVX$"
)
PATIENCE_SECONDS = 120  # with a process that is making an entry, and may have been frozen
POLL_SECONDS = 0.02


def _numba_settings() -> list[tuple[str, Any]]:
    """Return all of numba's settings but those known not to matter, so that none is overlooked."""
    settings = vars(numba.core.config)
    names = [name for name in settings if name.isupper() and not SETTINGS_WITHOUT_EFFECT.search(name)]
    return [(name, settings[name]) for name in sorted(names)]


def _cache_home() -> Path:
    if chosen := os.environ.get("HEDGEROW_CACHE"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hedgerow"
    except RuntimeError:  # a user with no home folder, as in some containers, does without a cache
        return Path(os.devnull)


@cache
def cache_folder() -> Path:
    """Return the folder for this release, compiler and set of numba's settings, and prune long-unused ones.

    A folder's time of change says when it was last used.
    """
    tools = VERSION, sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__, _numba_settings()
    folder = _cache_home() / hashlib.sha256(repr(tools).encode()).hexdigest()[:16]
    with suppress(OSError):
        os.utime(folder)
    _prune_beside(folder)
    return folder


def _prune_beside(current: Path) -> None:
    """Delete the abandoned folders next to this one.

    A process that still uses a pruned folder comes to no harm: it has loaded its kernels, or compiles them.
    """
    with suppress(OSError):
        for folder in current.parent.iterdir():
            with suppress(OSError):
                entries = [] if folder == current else _abandoned_entries(folder)
                if entries:
                    for entry in entries:
                        entry.unlink()
                    folder.rmdir()


def _abandoned_entries(folder: Path) -> list[Path]:
    """Return all of a folder's files if it is surely one of ours and has long been unused, and otherwise none."""
    long_ago = time.time() - UNUSED_SECONDS
    if not FOLDER_NAME.fullmatch(folder.name) or folder.is_symlink() or folder.stat().st_mtime > long_ago:
        return []
    entries = list(folder.iterdir())
    if not all(ENTRY_NAME.fullmatch(entry.name) and entry.is_file() for entry in entries):
        return []
    if any(entry.stat().st_atime > long_ago for entry in entries):  # read by a user who may not mark the folder
        return []
    return entries if any(_read(entry) for entry in entries) else []


def _path(key: object) -> Path:
    return cache_folder() / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def _read(entry: Path) -> bytes | None:
    with suppress(OSError):
        stored = entry.read_bytes()
        content = stored[CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == stored[:CHECKSUM_BYTES]:
            return content
    return None


def recall(key: object) -> bytes | None:
    """Return what was stored under the key, or None if it is absent or damaged. Keys are compared by their `repr`."""
    return _read(_path(key))


def _make_folder() -> None:
    # It holds code, so it is private whatever the umask. A folder that was made for sharing is left as it is.
    cache_folder().parent.mkdir(0o700, parents=True, exist_ok=True)
    cache_folder().mkdir(exist_ok=True)


def remember(key: object, content: bytes) -> None:
    """Store the content under the key, or do nothing if the cache cannot be written."""
    draft = _path(key).with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        try:
            _make_folder()
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(_path(key))
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def sole_maker(key: object) -> Iterator[None]:
    """Wait until no other process is making this entry, and make others wait during the block.

    The system frees the lock if its holder dies. If the lock cannot be had, the block runs without it: at worst, two
    processes then make the same entry.
    """
    path = _path(key).with_suffix(".lock")
    with ExitStack() as held:
        with suppress(OSError):
            _make_folder()
            lock = held.enter_context(path.open("ab"))
            _wait_for(lock)
            held.callback(_release, lock, path)
        yield


def _wait_for(lock: IO[bytes]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(POLL_SECONDS)
    raise TimeoutError


def _release(lock: IO[bytes], path: Path) -> None:
    with suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if a forked child has the file open too
        path.unlink()


def _describe(kind: Any) -> object:
    """Describe a numba type, with the fields of any named tuple, which the type's name leaves out."""
    if isinstance(kind, tuple | types.BaseTuple):
        return str(kind), getattr(kind, "fields", None), [_describe(part) for part in kind]
    return str(kind)


class KernelCache(caching.NullCache):
    """Loads and saves one function's compiled code, in place of the cache of its numba dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = function.__module__
        self._name = function.__qualname__
        # What a closure holds, or another package's source, is in no key.
        self._can_be_kept = self._module in SOURCES and not function.__closure__

    def _key(self, signature: Any) -> object:
        source = self._module, self._name, digest_behind(self._module)
        target = llvmlite.binding.get_process_triple(), cpu.LEVEL
        return source, _describe(signature), target, _numba_settings()  # the settings may change in mid-process

    def has(self, signature: Any) -> bool:
        return self._can_be_kept and recall(self._key(signature)) is not None

    def sole_compiler(self, signature: Any) -> AbstractContextManager[None]:
        """Keep other processes from compiling this signature during a block, so that they load it afterwards."""
        return sole_maker(self._key(signature)) if self._can_be_kept else nullcontext()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # This is all that loading needs of numba's start-up, which takes a third of a second. The user's functions
        # share the runtime, so it is made in numba's own context.
        rtsys.initialize(cpu_target.target_context)
        stored = recall(self._key(signature)) if self._can_be_kept else None
        if stored is None:
            return None
        state, demands = pickle.loads(stored)
        compiled = compiler.CompileResult._rebuild(context, *state)
        compiled.library.demands = demands
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        compiled.library.assemble()
        # Unoptimised code, as with NUMBA_OPT=0, holds addresses that are good only in this process.
        if not self._can_be_kept or compiled.library.has_dynamic_globals:
            return
        with suppress(OSError):
            # After an upgrade under a running process, a module that was imported late is not the one in the key.
            if is_unchanged_on_disk(self._module):
                remember(self._key(signature), serialize.dumps((compiled._reduce(), compiled.library.demands)))
