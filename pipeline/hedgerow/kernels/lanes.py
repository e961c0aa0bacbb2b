"""Vector values for numba: LLVM vectors that compiled code holds in registers.

LLVM splits a vector that is wider than the machine's registers, so one source serves every CPU. Each function here
is called with numba types at compile time, and returns its signature and the code to emit.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

I32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        item = ir.IntType(1) if lanes.dtype == types.boolean else manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, lanes.count))


def constant(size: int) -> tuple[int, ...]:
    """A size as an argument that functions are compiled for: the length of a tuple is part of its type."""
    return (0,) * size


def size_of(size: Any) -> int:
    """The value of a literal or of a `constant`."""
    return len(size) if isinstance(size, types.BaseTuple) else size.literal_value


def shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(order)), list(order)))


def pairs(values: list[Any]) -> Any:
    return zip(values[::2], values[1::2], strict=True)


def joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs(parts)]
    return parts[0]


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def element(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    """The address of an element of a contiguous array, or of one past a pointer."""
    data = array if isinstance(kind, types.CPointer) else context.make_array(kind)(context, builder, array).data
    return builder.gep(data, [at])


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """An address as a pointer, which is indexed like an array."""
    kind = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    return kind(types.intp, dtype), emit


@intrinsic
def size_in_bytes(_: Any, array: Any) -> Any:
    """Of one element. Unlike `itemsize`, it is known at compile time."""
    return types.intp(array), lambda context, builder, signature, args: ir.IntType(64)(array.dtype.bitwidth // 8)


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line early. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))

    return types.void(types.intp), emit


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    lanes = Lanes(array.dtype, size_of(count))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element(context, builder, array, *args[:2])
        return builder.load(builder.bitcast(address, context.get_value_type(lanes).as_pointer()), align=1)

    return lanes(array, types.intp, count), emit


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element(context, builder, array, *args[:2])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, lanes), emit


@intrinsic(prefer_literal=True)
def store_chosen(_: Any, array: Any, at: Any, lanes: Any, negative: Any) -> Any:
    """Store the negative integer lanes, or else the others, next to each other, and count them. The rest is junk."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, bits = args[2].type, ir.IntType(lanes.count)
        chosen = builder.icmp_signed("<" if negative.literal_value else ">=", args[2], kind(None))
        name = f"llvm.experimental.vector.compress.v{lanes.count}i{lanes.dtype.bitwidth}"
        packed = call(builder, name, kind, args[2], chosen, kind(ir.Undefined))
        builder.store(packed, builder.bitcast(element(context, builder, array, *args[:2]), kind.as_pointer()), align=1)
        return builder.ctpop(builder.zext(builder.bitcast(chosen, bits), ir.IntType(64)))

    return types.int64(array, types.intp, lanes, negative), emit


@intrinsic
def fill(_: Any, like: Any, value: Any) -> Any:
    """Lanes of the same type as `like` that all hold `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(args[0].type, None), args[1], I32(0))
        return shuffle(builder, first, first, [0] * like.count)

    return like(like, like.dtype), emit


@intrinsic
def pair(_: Any, a: Any, b: Any) -> Any:
    lanes = Lanes(a, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(context.get_value_type(lanes)(None), args[0], I32(0))
        return builder.insert_element(first, args[1], I32(1))

    return lanes(a, a), emit


@intrinsic
def integer_zeros(_: Any, like: Any) -> Any:
    """Integer lanes as many and as wide as those of `like`."""
    lanes = Lanes(types.Integer.from_bitwidth(like.dtype.bitwidth, signed=False), like.count)
    return lanes(like), lambda context, builder, signature, args: ir.Constant(context.get_value_type(lanes), None)


@intrinsic
def low_bytes(_: Any, a: Any) -> Any:
    lanes = Lanes(types.uint8, a.count)
    return lanes(a), lambda context, builder, signature, args: builder.trunc(args[0], context.get_value_type(lanes))


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """False where either float is NaN."""
    truths = Lanes(types.boolean, a.count)
    return truths(a, a), lambda context, builder, signature, args: builder.fcmp_ordered(">", *args)


@intrinsic
def equal(_: Any, a: Any, b: Any) -> Any:
    """For integer lanes."""
    truths = Lanes(types.boolean, a.count)
    return truths(a, a), lambda context, builder, signature, args: builder.icmp_unsigned("==", *args)


@intrinsic
def all_same(_: Any, a: Any, b: Any) -> Any:
    """Whether every lane has the same bits in both."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(a.dtype.bitwidth), a.count)
        differences = builder.xor(*(builder.bitcast(own, integers) for own in args))
        merged = call(builder, f"llvm.vector.reduce.or.v{a.count}i{a.dtype.bitwidth}", integers.element, differences)
        return builder.icmp_unsigned("==", merged, integers.element(0))

    return types.boolean(a, a), emit


@intrinsic
def bits_of(_: Any, word: Any) -> Any:
    """A truth for each bit of a 64-bit word, the lowest first."""
    truths = Lanes(types.boolean, 64)
    kind = ir.VectorType(ir.IntType(1), 64)
    return truths(types.uint64), lambda context, builder, signature, args: builder.bitcast(args[0], kind)


@intrinsic
def is_nan(_: Any, a: Any) -> Any:
    truths = Lanes(types.boolean, a.count)
    return truths(a), lambda context, builder, signature, args: builder.fcmp_unordered("uno", args[0], args[0])


@intrinsic
def where(_: Any, truths: Any, a: Any, b: Any) -> Any:
    return a(truths, a, a), lambda context, builder, signature, args: builder.select(*args)


def _lane_by_lane(instruction: str) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    return apply


both, either, differ = map(_lane_by_lane, ["and_", "or_", "xor"])
shift_up, shift_down, add_floats, add_integers = map(_lane_by_lane, ["shl", "lshr", "fadd", "add"])
