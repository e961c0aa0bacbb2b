"""numba's types and implementations, as kernels see them: the same ones, reached with less work.

Each context here shares its state with numba's own, so whatever is registered with numba is known to both. The user's
own functions are compiled in numba's contexts, and are not affected.
"""

from collections.abc import Callable
from functools import cache, cached_property
from types import BuiltinFunctionType
from typing import Any

from numba import types
from numba.core import typing
from numba.core.cpu import CPUContext
from numba.core.registry import CPUTarget, cpu_target
from numba.extending import models, register_model

from hedgerow.kernels.codegen import Codegen
from hedgerow.kernels.shortcuts import Fields, short_emitter, short_signature


class _RememberingFunction(types.Function):
    """The type of a function such as `+`, for which numba would try dozens of templates again at every use."""

    def __init__(self, templates: Any) -> None:
        super().__init__(templates)
        self._signatures: dict[tuple[Any, ...], Any] = {}

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return super().get_call_type(context, arguments, keywords)
        arguments = tuple(arguments)
        if arguments not in self._signatures:
            short = short_signature(context, self.typing_key, arguments)
            self._signatures[arguments] = short or super().get_call_type(context, arguments, keywords)
        return self._signatures[arguments]


register_model(_RememberingFunction)(models.OpaqueModel)
_remembering = cache(_RememberingFunction)  # numba holds its types only weakly


class _TypingContext(typing.Context):
    def resolve_value_type(self, value: Any) -> Any:
        # numba comes to its table of functions last, after an error that is slow to make.
        kind = self._lookup_global(value) if isinstance(value, BuiltinFunctionType) else None
        if kind is None:
            kind = super().resolve_value_type(value)
        return _remembering(kind.templates) if type(kind) is types.Function else kind


class _TargetContext(CPUContext):
    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        if isinstance(function, types.Function):
            emit = short_emitter(self.typing_context, function.typing_key, signature)
            if emit:
                return lambda builder, args, loc=None: emit(self, signature, builder, args)
        # numba looks for `__array__` at each use of an array. On finding none, it would load its registries again.
        return super().get_function(function, signature, _firstcall and function != "__array__")

    def make_array(self, kind: Any) -> Callable[..., Any]:
        return lambda context, builder, value=None, ref=None: context.make_helper(builder, kind, value, ref)

    def make_helper(self, builder: Any, kind: Any, value: Any = None, ref: Any = None) -> Any:
        """numba only ever reads the fields of a finished array or pair."""
        if value is not None and ref is None and isinstance(kind, types.Array | types.Pair):
            return Fields(self, builder, kind, value)
        return super().make_helper(builder, kind, value, ref)


def _as_subclass(context: Any, subclass: type) -> Any:
    """Return an object of the subclass that has the very same attributes."""
    twin: Any = object.__new__(subclass)
    twin.__dict__ = context.__dict__
    return twin


class _Target(CPUTarget):
    @cached_property
    def typing_context(self) -> Any:
        return _as_subclass(cpu_target.typing_context, _TypingContext)

    @cached_property
    def target_context(self) -> Any:
        context = _as_subclass(cpu_target.target_context, _TargetContext)
        return context.subtarget(typing_context=self.typing_context, _internal_codegen=Codegen("hedgerow"))


TARGET = _Target("cpu")
