"""Keeps compiled kernels and calibrations on disk. A cache that is read-only, damaged or shared only costs time.

numba's own cache has one index for each function, on which processes that fill it together race, and trusts what it
reads. Here each entry is one file, written in one step, with a checksum.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys


@cache
def _digest(package: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))).hexdigest()


@cache
def cache_folder() -> Path:
    """Named after everything that compiled code depends on but the CPU, so that no entry is ever stale."""
    sources = _digest(Path(__file__).parent).encode()
    tools = repr((sys.version_info[:2], numba.__version__, llvmlite.__version__)).encode()
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "hedgerow"  # noqa: PTH111
    return Path(os.environ.get("HEDGEROW_CACHE") or home) / hashlib.sha256(sources + tools).hexdigest()[:16]


def _path(key: object) -> Path:
    return cache_folder() / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def recall(key: object) -> bytes | None:
    with suppress(OSError):
        stored = _path(key).read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def remember(key: object, content: bytes) -> None:
    draft = _path(key).with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(_path(key))
        finally:
            draft.unlink(missing_ok=True)


class KernelCache(caching.NullCache):
    """What a numba dispatcher asks for a function's compiled code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def _name(self) -> tuple[str, ...]:
        """With its own package's source, which for the trainer's kernels is not in the folder's name."""
        own = self._function
        return own.__module__, own.__qualname__, _digest(Path(own.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs of numba's start-up, which takes a third of a second
        stored = recall((self._name, str(signature), context.codegen().magic_tuple()))
        return stored and compiler.CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, "a kernel that holds an address cannot be kept"
        remember((self._name, str(signature), compiled.codegen.magic_tuple()), serialize.dumps(compiled._reduce()))
