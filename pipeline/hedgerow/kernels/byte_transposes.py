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
    """
    value_bytes = len(pieces) // PIECES
    registers = [joined(builder, pieces[first::value_bytes]) for first in range(value_bytes)]
    half = value_bytes // 2
    for _ in range(4):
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
        address = element(context, builder, target, args[4], args[3])
        for register in slices_of(builder, pieces):
            builder.store(register, builder.bitcast(address, register.type.as_pointer()), align=1)
            address = builder.gep(address, [args[5]])

    return types.void(table, types.intp, entries, types.intp, target, types.intp), emit
