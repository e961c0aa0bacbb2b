"""Shorter ways to the same machine code, for the few operations that make up most of every kernel.

numba copies an array's description to the stack before each use, packs and unpacks it at each call, and compiles `min`,
`max` and `int` as functions of their own. LLVM undoes all of that, but writing and undoing it is much of what compiling
costs.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.builtins import do_minmax


class Fields:
    """Reads the fields of a struct, such as an array's `data`, straight from its value."""

    __slots__ = "_builder", "_model", "_struct"  # so that setting a field is an error

    def __init__(self, context: Any, builder: Any, kind: Any, struct: Any) -> None:
        self._model = context.data_model_manager[kind]
        self._builder = builder
        self._struct = struct

    def __getattr__(self, name: str) -> Any:
        return self._builder.extract_value(self._struct, self._model.get_field_position(name))


class Builder(ir.IRBuilder):
    """Gives the very value that was put in a struct, where it is known, in place of an instruction to take it out."""

    def extract_value(self, struct: Any, index: Any, name: str = "") -> Any:
        path = list(index) if isinstance(index, tuple | list) else [index]
        while path and isinstance(struct, ir.InsertValue) and len(struct.indices) == 1:
            if struct.indices[0] == path[0]:
                struct = struct.value
                path = path[1:]
            else:
                struct = struct.aggregate
        return super().extract_value(struct, path, name) if path else struct


def drop_unused_structs(function: Any) -> None:
    """Remove the instructions that fill structs which nothing reads, as a `Builder` leaves most."""
    instructions = [instruction for block in function.blocks for instruction in block.instructions]
    unused = {id(each) for each in instructions if isinstance(each, ir.InsertValue)}
    read = [operand for each in instructions if id(each) not in unused for operand in each.operands]
    read += [value for each in instructions if isinstance(each, ir.PhiInstr) for value, _ in each.incomings]
    for value in read:  # which grows
        if id(value) in unused:
            unused.remove(id(value))
            read += value.operands
    for block in function.blocks:
        block.instructions[:] = [each for each in block.instructions if id(each) not in unused]


def short_signature(typing: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    """Return the signature of a call if it is `min`, `max` or `int` of plain numbers, and otherwise None."""
    if function not in (min, max, int):
        return None
    kinds = [types.unliteral(kind) for kind in arguments]
    if not all(isinstance(kind, types.Integer | types.Float | types.Boolean) for kind in kinds):
        return None
    if function is not int:
        return typing.unify_types(*kinds)(*kinds) if len(kinds) > 1 else None
    if len(kinds) != 1:
        return None
    result = kinds[0] if isinstance(kinds[0], types.Integer) else types.intp
    return result(*kinds)


def short_emitter(typing: Any, function: Any, signature: Any) -> Callable[..., Any] | None:
    """Return what emits a call that has a `short_signature`, takes an array's `len`, or indexes one element."""
    if short_signature(typing, function, signature.args):
        if function is int:
            return _emit_cast
        return partial(_emit_extreme, operator.lt if function is min else operator.gt)
    if function not in (len, operator.getitem, operator.setitem) or not isinstance(signature.args[0], types.Array):
        return None
    if function is len:
        return _emit_length
    array, index = signature.args[:2]
    parts = index if isinstance(index, types.BaseTuple) else [index]
    if len(parts) != array.ndim or not all(isinstance(part, types.Integer) for part in parts):
        return None
    return _emit_read if function is operator.getitem else _emit_write


def _emit_length(context: Any, signature: Any, builder: Any, args: Any) -> Any:
    return builder.extract_value(Fields(context, builder, signature.args[0], args[0]).shape, 0)


def _emit_read(context: Any, signature: Any, builder: Any, args: Any) -> Any:
    from numba.np.arrayobj import load_item  # a slow import, which only compiling needs

    return load_item(context, builder, signature.args[0], _emit_address(context, signature, builder, args))


def _emit_write(context: Any, signature: Any, builder: Any, args: Any) -> None:
    from numba.np.arrayobj import store_item

    array, _, kind = signature.args
    value = context.cast(builder, args[2], kind, array.dtype)
    store_item(context, builder, array, value, _emit_address(context, signature, builder, args))


def _emit_address(context: Any, signature: Any, builder: Any, args: Any) -> Any:
    from numba.np.arrayobj import basic_indexing

    array, index = signature.args[:2]
    is_tuple = isinstance(index, types.BaseTuple)
    kinds = index if is_tuple else [index]
    indices = cgutils.unpack_tuple(builder, args[1]) if is_tuple else [args[1]]
    fields = Fields(context, builder, array, args[0])
    address, _, _ = basic_indexing(context, builder, array, fields, kinds, indices, context.enable_boundscheck)
    return address


def _emit_extreme(is_better: Any, context: Any, signature: Any, builder: Any, args: Any) -> Any:
    return do_minmax(context, builder, signature.args, args, is_better)


def _emit_cast(context: Any, signature: Any, builder: Any, args: Any) -> Any:
    return context.cast(builder, args[0], signature.args[0], signature.return_type)
