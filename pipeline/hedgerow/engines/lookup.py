"""Table lookups in every lane at once: the only code that names instructions.

On AVX-512 a small table sits in registers and a permute does the lookup. Elsewhere each lane loads for itself.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hedgerow.engines import cpu
from hedgerow.engines.lanes import I32, Lanes, call, element, shuffle, size_of

_SUFFIXES = {8: "qi", 16: "hi", 32: "d", 64: "q"}


@intrinsic(prefer_literal=True)
def lookup(_: Any, table: Any, at: Any, size: Any, index: Any) -> Any:
    """`table[at + index]`, for indexes below `size`, a power of two. A whole register may be read from `at`."""
    lanes = Lanes(table.dtype, index.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = element(context, builder, table, *args[:2])
        found = _lookup(builder, start, table.dtype.bitwidth, size_of(size), args[3])
        return builder.bitcast(found, context.get_value_type(lanes))

    return lanes(table, types.intp, size, index), emit


def sliced(tables: np.ndarray) -> np.ndarray:
    """Lay out rows of floats for `lookup_sliced`, as bytes: every value's first slice, then every second, and so on.

    A permute picks among more narrow slices than whole floats, so this needs fewer of them.
    """
    count, size = tables.shape
    bits = _slice_bits(size, 8 * tables.itemsize)
    slices = np.ascontiguousarray(tables).view(f"u{bits // 8}").reshape(count, size, -1)
    return np.ascontiguousarray(slices.swapaxes(1, 2)).view(np.uint8).ravel()


@intrinsic(prefer_literal=True)
def lookup_sliced(_: Any, table: Any, at: Any, size: Any, index: Any) -> Any:
    """As `lookup`, in a row of `size` floats that `sliced` laid out."""
    lanes, count = Lanes(table.dtype, index.count), size_of(size)
    bits = _slice_bits(count, table.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.bitcast(element(context, builder, table, *args[:2]), ir.IntType(bits).as_pointer())
        parts = [
            _lookup(builder, builder.gep(start, [I32(part * count)]), bits, count, args[3])
            for part in range(table.dtype.bitwidth // bits)
        ]
        alternating = [lane + half for lane in range(lanes.count) for half in (0, lanes.count)]
        while len(parts) > 1:
            wider = ir.VectorType(ir.IntType(2 * parts[0].type.element.width), lanes.count)
            parts = [builder.bitcast(shuffle(builder, low, high, alternating), wider) for low, high in _pairs(parts)]
        return builder.bitcast(parts[0], context.get_value_type(lanes))

    return lanes(table, types.intp, size, index), emit


def _slice_bits(size: int, value_bits: int) -> int:
    """The widest slice of which two registers hold `size`, as far as the CPU can permute it."""
    return min(value_bits, max(1024 // size, 8 if cpu.BYTE_PERMUTES else 16)) if cpu.AVX512 else value_bits


def _pairs(values: list[Any]) -> Any:
    return zip(values[::2], values[1::2], strict=True)


def _lookup(builder: Any, start: Any, bits: int, size: int, index: Any) -> Any:
    start = builder.bitcast(start, ir.IntType(bits).as_pointer())
    if not (cpu.AVX512 or (cpu.AVX2 and bits == 32 and size <= 64)):
        return _lookup_in_memory(builder, start, bits, index)
    per_register = (512 if cpu.AVX512 else 256) // bits
    register = ir.VectorType(ir.IntType(bits), per_register)
    table = [
        builder.load(builder.bitcast(builder.gep(start, [I32(at)]), register.as_pointer()), align=1)
        for at in range(0, size, per_register)
    ]
    parts = []
    for first in range(0, index.type.count, per_register):
        keys = shuffle(builder, index, index, range(first, first + per_register))
        parts.append(
            _lookup_in_registers(builder, table, keys if keys.type == register else builder.zext(keys, register))
        )
    while len(parts) > 1:
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in _pairs(parts)]
    return parts[0]


def _lookup_in_registers(builder: Any, table: list[Any], keys: Any) -> Any:
    kind, bits = keys.type, keys.type.element.width
    if not cpu.AVX512:
        found = [call(builder, "llvm.x86.avx2.permd", kind, register, keys) for register in table]
    elif len(table) == 1:
        suffix = {32: "si", 64: "di"}.get(bits, _SUFFIXES[bits])
        found = [call(builder, f"llvm.x86.avx512.permvar.{suffix}.512", kind, table[0], keys)]
    else:
        name = f"llvm.x86.avx512.vpermi2var.{_SUFFIXES[bits]}.512"
        found = [call(builder, name, kind, low, keys, high) for low, high in _pairs(table)]
    # A permute reads only the low bits of a key. Each further bit chooses between two results.
    bit = kind.count * len(table) // len(found)
    while len(found) > 1:
        is_high = builder.icmp_unsigned("!=", builder.and_(keys, kind([bit] * kind.count)), kind(None))
        found = [builder.select(is_high, high, low) for low, high in _pairs(found)]
        bit *= 2
    return found[0]


def _lookup_in_memory(builder: Any, start: Any, bits: int, index: Any) -> Any:
    found = ir.VectorType(ir.IntType(bits), index.type.count)(None)
    for lane in range(index.type.count):
        at = builder.zext(builder.extract_element(index, I32(lane)), ir.IntType(64))
        found = builder.insert_element(found, builder.load(builder.gep(start, [at])), I32(lane))
    return found
