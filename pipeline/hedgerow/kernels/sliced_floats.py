"""Compares floats with entries of a table a byte at a time, for CPUs whose only quick permute is one of bytes.

Each float becomes a *key*: bytes that order floats as signed bytes do, with the last byte the most significant.
A register then holds one byte of as many keys as it has bytes, and a lookup needs no unpacking to be compared.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hedgerow.kernels import permutes
from hedgerow.kernels.byte_transposes import I8, PIECE, slices_of
from hedgerow.kernels.lanes import I32, Lanes, call, element, joined, shuffle, size_of
from hedgerow.kernels.table_lookup import REGISTER_BYTES

TABLE_SIZE = 256


def key_tables(tables: np.ndarray) -> np.ndarray:
    """Lay out rows of `TABLE_SIZE` floats for `exceeds`, in as many floats: the slices of their keys, end to end."""
    # The key of -0.0 is below that of 0.0, which must not be found to exceed it.
    bits = (tables + 0.0).view(f"i{tables.itemsize}")
    is_negative = bits >> (8 * tables.itemsize - 1)  # as all ones
    # Every byte of a negative float has its order reversed, but for the sign. The lower bytes are then made signed.
    flipped = is_negative & np.iinfo(bits.dtype).max
    lower_signs = int.from_bytes(b"\x80" * (tables.itemsize - 1))
    keys = (bits ^ flipped ^ lower_signs).view(np.uint8).reshape(len(tables), TABLE_SIZE, tables.itemsize)
    return np.ascontiguousarray(keys.swapaxes(1, 2)).ravel().view(tables.dtype)


@intrinsic
def keys_of(_: Any, floats: Any) -> Any:
    """Return the keys of a multiple of `REGISTER_BYTES` floats, as a tuple of slices. That of a NaN means nothing."""
    value_bytes = floats.dtype.bitwidth // 8
    kind = types.UniTuple(Lanes(types.uint8, floats.count), value_bytes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        raw = builder.bitcast(args[0], ir.VectorType(I8, floats.count * value_bytes))
        blocks = _split(builder, raw, REGISTER_BYTES * value_bytes)
        by_block = [slices_of(builder, _split(builder, block, PIECE)) for block in blocks]
        *lower, top = [joined(builder, list(registers)) for registers in zip(*by_block, strict=True)]

        # A negative float has all its bits flipped but the sign, and the lower bytes are made signed.
        negative = builder.sext(builder.icmp_signed("<", top, top.type(None)), top.type)
        lower_flips = builder.xor(negative, top.type([-0x80] * floats.count))
        keys = [builder.xor(part, lower_flips) for part in lower]
        keys.append(builder.xor(top, builder.and_(negative, top.type([0x7F] * floats.count))))
        return context.make_tuple(builder, kind, keys)

    return kind(floats), emit


@intrinsic(prefer_literal=True)
def exceeds(_: Any, keys: Any, table: Any, offset: Any, size: Any, index: Any) -> Any:
    """Return whether each key is above entry `offset + index` of a table's bytes, for indexes below `size`."""
    truths = Lanes(types.boolean, index.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first_entry = element(context, builder, table, args[1], args[2])
        registers = _split(builder, args[4], REGISTER_BYTES)
        is_above = context.get_value_type(truths)(None)
        for byte in range(len(keys)):
            entries = builder.gep(first_entry, [I32(byte * TABLE_SIZE)])
            found = joined(builder, [permutes.permute(builder, entries, size_of(size), part) for part in registers])
            ours = builder.extract_value(args[0], byte)
            difference = call(builder, f"llvm.ssub.sat.v{index.count}i8", ours.type, ours, found)
            # Where the lower bytes are above, a tie will do: the difference need only exceed -1.
            is_above = builder.icmp_signed(">", difference, builder.sext(is_above, ours.type))
        return is_above

    return truths(keys, table, types.intp, size, index), emit


def _split(builder: Any, vector: Any, count: int) -> list[Any]:
    """Emit a vector's lanes as vectors of `count`."""
    return [
        shuffle(builder, vector, vector, range(first, first + count)) for first in range(0, vector.type.count, count)
    ]
