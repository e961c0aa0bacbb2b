"""Parts of kernels that are compiled only when a kernel first reaches them, and once for all their callers.

A kernel has branches for kinds of model that a job may never meet. Where it calls such a part, it holds only a place
for the part's address. The first time that it finds that place empty, it asks Python for the address.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow.kernels.codegen import Library
from hedgerow.kernels.dispatch import KERNELS, Kernel, Variant

ADDRESS = ir.IntType(64)


def compiled_on_demand(function: Callable[..., None], options: dict[str, Any]) -> Any:
    """Return what kernels call in place of a function that returns nothing."""
    part = Kernel(function, options | {"no_cpython_wrapper": True})
    parameters = inspect.signature(function)

    def typed_call(_: Any, *arguments: Any, **keywords: Any) -> Any:
        variant = Variant(*part.name, parameters.bind(*arguments, **keywords).args)
        return types.void(*variant.signature), lambda *emitting: _emit_call(variant, *emitting)

    context = inspect.Parameter("_", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    with_context = inspect.Signature([context, *parameters.parameters.values()])
    typed_call.__signature__ = with_context  # type: ignore[attr-defined]
    return intrinsic(typed_call)


def _address_of(variant: Variant) -> int:
    """Load or compile the part. Compiled code calls this."""
    part = KERNELS[variant.module, variant.name]
    part.compile(variant.signature)
    compiled = part.overloads[variant.signature]
    if compiled.signature.return_type != types.void:
        raise TypeError(f"{variant.name} is compiled on demand, so it must return nothing")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _emit_call(variant: Variant, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    if isinstance(context.active_code_library, Library):
        context.active_code_library.demands.add(variant)

    place = cgutils.add_global_variable(builder.module, ADDRESS, builder.module.get_unique_name("address"))
    place.linkage = "internal"
    place.initializer = ADDRESS(0)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load_atomic(place, "acquire", 8))):
        builder.store_atomic(_emit_request(variant, context, builder), place, "release", 8)

    convention = context.call_conv
    kind = convention.get_function_type(types.void, signature.args)
    part = builder.inttoptr(builder.load_atomic(place, "acquire", 8), kind.as_pointer())
    status, _ = convention.call_function(builder, part, types.void, signature.args, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)


def _emit_request(variant: Variant, context: Any, builder: Any) -> Any:
    """Emit a call of `_address_of`. If that raises, as on Ctrl-C, the kernel ends with the same exception."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    request = python.unserialize(python.serialize_object(partial(_address_of, variant)))
    answer = python.call_function_objargs(request, [])  # Python passes on the error of a null request
    python.decref(request)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
        python.gil_release(gil)
        context.call_conv.return_exc(builder)
    address = python.long_as_longlong(answer)
    python.decref(answer)
    python.gil_release(gil)
    return address
