"""Decides when a function is compiled, and for which types. Each signature costs a cold start some time."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from hedgerow.kernels.cache import KernelCache
from hedgerow.kernels.compile_time import COMPILE_CLOCK
from hedgerow.kernels.contexts import TARGET
from hedgerow.kernels.passes import Pipeline

KERNELS: dict[tuple[str, str], "Kernel"] = {}  # all that have been imported, by module and name


class Variant(NamedTuple):
    """One of the `KERNELS`, for one set of numba's types of arguments."""

    module: str
    name: str
    signature: tuple[Any, ...]


class Kernel(Dispatcher):
    """A function with machine code of its own, which is kept in the cache under its name or that of `named_after`."""

    targetdescr = TARGET

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], named_after: Callable[..., Any] | None = None
    ) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=Pipeline)
        named = named_after or function
        self._cache = KernelCache(named)
        self._read_only_signatures: set[tuple[Any, ...]] = set()
        self.name = named.__module__, named.__qualname__
        self.is_called_by_python = not options.get("no_cpython_wrapper")
        KERNELS[self.name] = self

    def is_cached(self, signature: tuple[Any, ...]) -> bool:
        return self._cache.has(signature)

    @global_compiler_lock
    def compile(self, signature: tuple[Any, ...]) -> Any:
        """Load or compile the code for these types of arguments."""
        if signature in self.overloads or self.is_cached(signature):
            return super().compile(signature)
        with COMPILE_CLOCK.running(), self._cache.sole_compiler(signature), _without_collecting():
            return super().compile(signature)

    @global_compiler_lock
    def _compile_for_args(self, *arguments: Any) -> Any:
        """numba calls this on meeting new types. Read-only arrays, such as Arrow's, share the code of writable ones.

        So nothing stops a kernel from writing to a read-only array: give it only outputs that were made for it.
        """
        given = tuple(map(self.typeof_pyval, arguments))
        signature = tuple(map(_as_writable, given))
        entry_point = self.compile(signature)
        if given != signature and given not in self._read_only_signatures:
            self._read_only_signatures.add(given)
            self._insert([kind._code for kind in given], entry_point, False)
        return entry_point


class Subkernel(Dispatcher):
    """A function that only kernels call."""

    targetdescr = TARGET

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | {"no_cpython_wrapper": True}, pipeline_class=Pipeline)

    def get_call_template(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """numba would compile it again for each literal number that it is given. Only a `constant` has that effect."""
        general = tuple(map(_without_literals, arguments))
        return super().get_call_template(general, keywords)


def _as_writable(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types([_as_writable(part) for part in kind], getattr(kind, "instance_class", None))
    return kind


def _without_literals(kind: Any) -> Any:
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.BaseTuple.from_types([_without_literals(part) for part in kind])
    return kind.literal_type if isinstance(kind, types.IntegerLiteral) else kind


@contextmanager
def _without_collecting() -> Iterator[None]:
    """numba makes millions of objects, and keeps most. Looking for garbage among them is a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
