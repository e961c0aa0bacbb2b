"""Turns values of several bytes into *slices*: one register with every value's first byte, one with every second..."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hedgerow.kernels.lanes import I32, element, joined
from hedgerow.kernels.table_lookup import REGISTER_BYTES, unpacked

PIECE = 16  # the bytes of a register within which every CPU shuffles cheaply
PIECES = REGISTER_BYTES // PIECE
I8 = ir.IntType(8)


def slices_of(builder: Any, pieces: list[Any]) -> list[Any]:
    """Emit the slices of a register's worth of values, given their bytes end to end in vectors of `PIECE`.

    Four rounds of unpacking move the four bits that number a value from the top of each byte's position to the bottom.
    The pieces may have wider elements than bytes, and then take fewer rounds.
    """
    value_bytes = len(pieces) // PIECES
    registers = [joined(builder, pieces[first::value_bytes]) for first in range(value_bytes)]
    half = value_bytes // 2
    for _ in range(pieces[0].type.count.bit_length() - 1):
        couples = zip(registers[:half], registers[half:], strict=True)
        registers = [unpacked(builder, a, b, side) for a, b in couples for side in (0, 1)]
    return registers


@intrinsic
def gather_slices(_: Any, table: Any, entry_bytes: Any, entries: Any, first: Any, target: Any, stride: Any) -> Any:
    """Fetch `PIECE` bytes from each of `REGISTER_BYTES` of a table's entries, whose unsigned numbers start at `first`.

    `table[entries[row] * entry_bytes + b]` goes to `target[b * stride + row]`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first_number = element(context, builder, entries, args[2], args[3])
        pieces = []
        for row in range(REGISTER_BYTES):
            number = builder.zext(builder.load(builder.gep(first_number, [I32(row)])), ir.IntType(64))
            offset = builder.mul(number, args[1])
            entry = builder.bitcast(builder.gep(args[0], [offset]), ir.VectorType(I8, PIECE).as_pointer())
            pieces.append(builder.load(entry, align=1))
        _store_apart(builder, slices_of(builder, pieces), element(context, builder, target, args[4], args[3]), args[5])

    return types.void(table, types.intp, entries, types.intp, target, types.intp), emit


@intrinsic
def transpose_floats(_: Any, source: Any, position: Any, step: Any, target: Any, place: Any, stride: Any) -> Any:
    """Copy a `PIECE` from each of as many rows as a register holds floats, so that each column is consecutive.

    `source[position + row * step + column]` goes to `target[place + column * stride + row]`.
    """
    itemsize = source.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        piece = ir.VectorType(context.get_value_type(source.dtype), PIECE // itemsize)
        address = element(context, builder, source, args[0], args[1])
        pieces = []
        for _ in range(REGISTER_BYTES // itemsize):
            pieces.append(builder.load(builder.bitcast(address, piece.as_pointer()), align=1))
            address = builder.gep(address, [args[2]])
        _store_apart(builder, slices_of(builder, pieces), element(context, builder, target, *args[3:5]), args[5])

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


def _store_apart(builder: Any, registers: list[Any], address: Any, stride: Any) -> None:
    """Emit stores of the registers, from an address on, `stride` elements apart."""
    for register in registers:
        builder.store(register, builder.bitcast(address, register.type.as_pointer()), align=1)
        address = builder.gep(address, [stride])
