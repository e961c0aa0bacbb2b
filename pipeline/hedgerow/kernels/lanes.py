"""Vector values for numba: LLVM vectors that compiled code holds in registers.

LLVM splits a vector that is wider than the machine's registers, so one source serves every CPU. Each intrinsic here
is called with numba types at compile time, and returns its signature and the code to emit. Its docstring says what
that code does, and kernels leave out its first argument. The plain functions at the top help to emit code.
"""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, type_callable, unbox

I32 = ir.IntType(32)
WORD_BITS = 64  # in the integer that holds a truth for each of several rows


class Lanes(types.Type):
    """The numba type of a vector of `count` values of one dtype."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    """Tells numba which LLVM type holds `Lanes`."""

    def __init__(self, manager: Any, lanes: Lanes) -> None:
        item = ir.IntType(1) if lanes.dtype == types.boolean else manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, lanes.count))


class _SizeType(types.Opaque):
    """The numba type of a `Size`. Each size has a type of its own, so a value holds nothing."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(name=f"Size({size})")


register_model(_SizeType)(models.OpaqueModel)


@unbox(_SizeType)
def _size_from_python(kind: _SizeType, size: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.context.get_dummy_value())


@type_callable(len)
def _type_of_len(context: Any) -> Any:
    return lambda size: types.intp if isinstance(size, _SizeType) else None


@lower_builtin(len, _SizeType)
def _emit_len(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.get_constant(types.intp, signature.args[0].size)


@dataclass(frozen=True)
class Size:
    """A number that is part of its numba type. `len` gives it, in Python and in kernels."""

    size: int

    def __len__(self) -> int:
        return self.size

    @property
    def _numba_type_(self) -> _SizeType:
        return _SizeType(self.size)


def constant(size: int) -> Size:
    """Wrap a size as an argument that functions are compiled for."""
    return Size(size)


def size_of(size: Any) -> int:
    """Return the value that the numba type of a literal, or of a `constant`, stands for."""
    return size.size if isinstance(size, _SizeType) else size.literal_value


def shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    """Emit a vector of the lanes that `order` picks, counting through `a` and then `b`."""
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(order)), list(order)))


def pairs(values: list[Any]) -> Any:
    """Pair the first value with the second, the third with the fourth, and so on."""
    return zip(values[::2], values[1::2], strict=True)


def joined(builder: Any, parts: list[Any]) -> Any:
    """Emit one vector from equal parts, which number a power of two."""
    while len(parts) > 1:
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs(parts)]
    return parts[0]


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Emit a call to one of LLVM's intrinsics, which returns the type `result`."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def element(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    """Emit the address of an element of a contiguous array, or of one past a pointer. `kind` is its numba type."""
    data = array if isinstance(kind, types.CPointer) else context.make_array(kind)(context, builder, array).data
    return builder.gep(data, [position])


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """Turn an address into a pointer, which is indexed like an array."""
    kind = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    return kind(types.intp, dtype), emit


@intrinsic
def size_in_bytes(_: Any, array: Any) -> Any:
    """Return the size of one element. Unlike `itemsize`, it is known at compile time."""
    return types.intp(array), lambda context, builder, signature, args: ir.IntType(64)(array.dtype.bitwidth // 8)


@intrinsic
def opaque(_: Any, number: Any) -> Any:
    """Return an integer as it is, but hide from LLVM how it was made, so that it is not made again in another way."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", args, side_effect=False)

    return number(number), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line early. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))

    return types.void(types.intp), emit


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, position: Any, count: Any) -> Any:
    """Read `count` elements from `position` on, unchecked. The count is a literal or a `constant`."""
    lanes = Lanes(array.dtype, size_of(count))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element(context, builder, array, *args[:2])
        return builder.load(builder.bitcast(address, context.get_value_type(lanes).as_pointer()), align=1)

    return lanes(array, types.intp, count), emit


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    """Write the lanes to the array from `position` on, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element(context, builder, array, *args[:2])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, lanes), emit


def _store_by_sign(comparison: str) -> Any:
    @intrinsic
    def store_chosen(_: Any, array: Any, position: Any, lanes: Any) -> Any:
        """Store the chosen integer lanes next to each other, and count them. Junk fills the rest of the vector."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = args[2].type
            chosen = builder.icmp_signed(comparison, args[2], kind(None))
            name = f"llvm.experimental.vector.compress.v{lanes.count}i{lanes.dtype.bitwidth}"
            packed = call(builder, name, kind, args[2], chosen, kind(ir.Undefined))
            address = element(context, builder, array, *args[:2])
            builder.store(packed, builder.bitcast(address, kind.as_pointer()), align=1)
            bits = builder.bitcast(chosen, ir.IntType(lanes.count))
            return builder.ctpop(builder.zext(bits, ir.IntType(64)))

        return types.int64(array, types.intp, lanes), emit

    return store_chosen


store_negative = _store_by_sign("<")
store_non_negative = _store_by_sign(">=")


@intrinsic
def fill(_: Any, like: Any, value: Any) -> Any:
    """Return lanes of the same type as `like` that all hold `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(args[0].type, None), args[1], I32(0))
        return shuffle(builder, first, first, [0] * like.count)

    return like(like, like.dtype), emit


@intrinsic
def integer_zeros(_: Any, like: Any) -> Any:
    """Return zeros in integer lanes as many and as wide as those of `like`."""
    lanes = Lanes(types.Integer.from_bitwidth(like.dtype.bitwidth, signed=False), like.count)
    return lanes(like), lambda context, builder, signature, args: ir.Constant(context.get_value_type(lanes), None)


@intrinsic
def low_bytes(_: Any, a: Any) -> Any:
    """Return the lowest byte of each integer lane."""
    lanes = Lanes(types.uint8, a.count)
    return lanes(a), lambda context, builder, signature, args: builder.trunc(args[0], context.get_value_type(lanes))


@intrinsic
def as_float32(_: Any, a: Any) -> Any:
    """Return the value of each unsigned integer lane as a float32."""
    lanes = Lanes(types.float32, a.count)
    return lanes(a), lambda context, builder, signature, args: builder.uitofp(args[0], context.get_value_type(lanes))


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """Return `a > b` for each float lane, which is false where either is NaN."""
    truths = Lanes(types.boolean, a.count)
    return truths(a, a), lambda context, builder, signature, args: builder.fcmp_ordered(">", *args)


@intrinsic
def equal(_: Any, a: Any, b: Any) -> Any:
    """Return `a == b` for each integer lane."""
    truths = Lanes(types.boolean, a.count)
    return truths(a, a), lambda context, builder, signature, args: builder.icmp_unsigned("==", *args)


@intrinsic
def all_same(_: Any, a: Any, b: Any) -> Any:
    """Return whether every lane has the same bits in both."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(a.dtype.bitwidth), a.count)
        differences = builder.xor(*(builder.bitcast(operand, integers) for operand in args))
        merged = call(builder, f"llvm.vector.reduce.or.v{a.count}i{a.dtype.bitwidth}", integers.element, differences)
        return builder.icmp_unsigned("==", merged, integers.element(0))

    return types.boolean(a, a), emit


@intrinsic
def bits_of(_: Any, word: Any) -> Any:
    """Return a truth for each bit of a 64-bit word, the lowest first."""
    truths = Lanes(types.boolean, 64)
    kind = ir.VectorType(ir.IntType(1), 64)
    return truths(types.uint64), lambda context, builder, signature, args: builder.bitcast(args[0], kind)


@intrinsic
def is_nan(_: Any, a: Any) -> Any:
    """Return whether each lane is NaN."""
    truths = Lanes(types.boolean, a.count)
    return truths(a), lambda context, builder, signature, args: builder.fcmp_unordered("uno", args[0], args[0])


@intrinsic
def where(_: Any, truths: Any, a: Any, b: Any) -> Any:
    """Take each lane from `a` where its truth holds, and otherwise from `b`."""
    return a(truths, a, a), lambda context, builder, signature, args: builder.select(*args)


def _lane_by_lane(instruction: str) -> Any:
    """Make an intrinsic that applies one of the builder's instructions to two vectors."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    return apply


both = _lane_by_lane("and_")
either = _lane_by_lane("or_")
differ = _lane_by_lane("xor")
shift_up = _lane_by_lane("shl")
shift_down = _lane_by_lane("lshr")


@intrinsic
def add_lanes(_: Any, a: Any, b: Any) -> Any:
    """Return `a + b` for each lane, of floats or of integers."""
    instruction = "fadd" if isinstance(a.dtype, types.Float) else "add"
    return a(a, a), lambda context, builder, signature, args: getattr(builder, instruction)(*args)
