"""Arithmetic on float `Lanes`, and ways between their lanes and the bits of a word. See `lanes.py`.

Once this module is imported, `+ - * /`, `abs`, `min` and `max` act on each lane. Each of them rounds once, as IEEE 754
says, so the result is the same on every CPU.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from hedgerow.kernels.lanes import I32, Lanes, call, shuffle, size_of

I64 = ir.IntType(64)


def _define(function: Any, operands: int, emit: Callable[..., Any]) -> None:
    """Let kernels call `function` on float lanes of one type. `emit` takes the builder and those operands."""

    def result_type(first: Any, second: Any = None) -> Any:
        is_float = isinstance(first, Lanes) and isinstance(first.dtype, types.Float)
        return first if is_float and second == (first if operands == 2 else None) else None

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, *[Lanes] * operands)(lambda context, builder, signature, args: emit(builder, *args))


def _in_every_lane(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, I32(0))
    return shuffle(builder, first, first, [0] * count)


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greatest(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _absolute(builder: Any, a: Any) -> Any:
    return call(builder, f"llvm.fabs.v{a.type.count}{a.type.element.intrinsic_name}", a.type, a)


_define(operator.add, 2, ir.IRBuilder.fadd)
_define(operator.sub, 2, ir.IRBuilder.fsub)
_define(operator.mul, 2, ir.IRBuilder.fmul)
_define(operator.truediv, 2, ir.IRBuilder.fdiv)
_define(max, 2, _greatest)
_define(min, 2, _least)
_define(abs, 1, _absolute)


@intrinsic(prefer_literal=True)
def repeated(_: Any, value: Any, count: Any) -> Any:
    """Return `count` float64 lanes that all hold the float."""
    lanes = Lanes(types.float64, size_of(count))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _in_every_lane(builder, args[0], lanes.count)

    return lanes(types.float64, count), emit


@intrinsic
def widened(_: Any, a: Any) -> Any:
    """Return the value of each float lane as a float64."""
    wide = Lanes(types.float64, a.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0] if a == wide else builder.fpext(args[0], context.get_value_type(wide))

    return wide(a), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c` for each float64 lane. It rounds only once where the CPU can, so it is not for scores."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{a.count}f64", args[0].type, *args)

    return a(a, a, a), emit


@intrinsic
def total(_: Any, a: Any) -> Any:
    """Return the sum of the lanes, which number a power of two. It adds one half to the other until one is left."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while (half := sums.type.count // 2) > 0:
            lower = shuffle(builder, sums, sums, range(half))
            upper = shuffle(builder, sums, sums, range(half, 2 * half))
            sums = builder.fadd(lower, upper)
        return builder.extract_element(sums, I32(0))

    return a.dtype(a), emit


@intrinsic
def inserted(_: Any, descending: Any, larger: Any, smaller: Any) -> Any:
    """Return descending lanes with two values put in their places, and the two least dropped. No branch is taken."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = args[0]
        count = descending.count
        infinities = ir.Constant(lanes.type, [math.inf] * count)
        merged = lanes
        for steps, value in enumerate(args[1:], 1):
            values = _in_every_lane(builder, value, count)
            moved_down = shuffle(builder, lanes, infinities, [*[count] * steps, *range(count - steps)])
            merged = _greatest(builder, merged, _least(builder, moved_down, values))
        return merged

    return descending(descending, descending.dtype, descending.dtype), emit


@intrinsic(prefer_literal=True)
def low_bits(_: Any, word: Any, count: Any) -> Any:
    """Return a truth for each of the lowest `count` bits of a word, in the form that picks among float64 lanes."""
    truths = Lanes(types.boolean, size_of(count))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.VectorType(I64, truths.count)([1 << lane for lane in range(truths.count)])
        words = _in_every_lane(builder, args[0], truths.count)
        return builder.icmp_unsigned("==", builder.and_(words, bits), bits)

    return truths(types.int64, count), emit


@intrinsic
def word_of(_: Any, truths: Any) -> Any:
    """Return a word with a bit for each of 64 truths, the lowest for the first."""
    return types.int64(truths), lambda context, builder, signature, args: builder.bitcast(args[0], I64)
