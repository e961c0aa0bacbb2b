"""Table lookups in every lane at once.

A small table sits in registers, and a permute does the lookup. Where the CPU has none that pays, each lane loads for
itself. `permutes` has the instructions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hedgerow.kernels import permutes
from hedgerow.kernels.lanes import I32, Lanes, element, joined, pairs, shuffle, size_of

REGISTER_BYTES = permutes.REGISTER_BITS // 8


@intrinsic(prefer_literal=True)
def lookup(_: Any, table: Any, offset: Any, size: Any, index: Any) -> Any:
    """Return `table[offset + index]` in each lane, for indexes below `size`, a power of two.

    Up to 64 bytes may be read from `offset`, however small the size.
    """
    lanes = Lanes(table.dtype, index.count)
    bits = table.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.bitcast(element(context, builder, table, *args[:2]), ir.IntType(bits).as_pointer())
        step = permutes.REGISTER_BITS // bits
        found = []
        for first in range(0, index.count, step):
            keys = shuffle(builder, args[3], args[3], range(first, first + step))
            found.append(permutes.look_up(builder, start, size_of(size), keys))
        return builder.bitcast(joined(builder, found), context.get_value_type(lanes))

    return lanes(table, types.intp, size, index), emit


def sliced(tables: np.ndarray) -> np.ndarray:
    """Lay out rows of floats for `lookup_sliced`, as bytes: every value's first slice, then every second, and so on.

    A permute picks among more narrow slices than whole floats, so this needs fewer of them.
    """
    count, size = tables.shape
    bits = permutes.slice_bits(size, 8 * tables.itemsize)
    slices = np.ascontiguousarray(tables).view(f"u{bits // 8}").reshape(count, size, -1)
    return np.ascontiguousarray(slices.swapaxes(1, 2)).view(np.uint8).ravel()


@intrinsic(prefer_literal=True)
def store_sliced(_: Any, table: Any, size: Any, first: Any, values: Any) -> Any:
    """Write floats as entries `first` onwards of the row of `size` that `table` points at, laid out as by `sliced`."""
    value_bits = values.dtype.bitwidth
    bits = permutes.slice_bits(size_of(size), value_bits)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wholes = ir.VectorType(ir.IntType(value_bits), values.count)
        slices = ir.VectorType(ir.IntType(bits), values.count)
        start = builder.gep(builder.bitcast(args[0], slices.element.as_pointer()), [args[2]])
        for part in range(value_bits // bits):
            shifted = builder.lshr(builder.bitcast(args[3], wholes), wholes([part * bits] * values.count))
            address = builder.bitcast(builder.gep(start, [I32(part * size_of(size))]), slices.as_pointer())
            builder.store(builder.trunc(shifted, slices), address, align=1)

    return types.void(table, size, types.intp, values), emit


@intrinsic(prefer_literal=True)
def lookup_sliced(_: Any, table: Any, offset: Any, size: Any, indexes: Any, first: Any) -> Any:
    """Look up a register of one-byte indexes in a row of `size` floats that `sliced` laid out.

    The results come in the order that is cheapest to make. `to_sliced_order` and `from_sliced_order` convert.
    """
    lanes = Lanes(table.dtype, REGISTER_BYTES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = element(context, builder, table, *args[:2])
        address = element(context, builder, indexes, *args[3:])
        found = _emit_sliced(builder, start, size_of(size), table.dtype.bitwidth, address, range(REGISTER_BYTES))
        return builder.bitcast(found, context.get_value_type(lanes))

    return lanes(table, types.intp, size, indexes, types.intp), emit


@intrinsic(prefer_literal=True)
def lookup_sliced_as(_: Any, table: Any, size: Any, indexes: Any, first: Any, other_size: Any) -> Any:
    """As `lookup_sliced`, but in the order of a table of `other_size`, so that tables of any size can share a sum.

    Where the orders differ, this costs one shuffle of the indexes.
    """
    lanes = Lanes(table.dtype, REGISTER_BYTES)
    value_bits = table.dtype.bitwidth
    picks = np.empty(REGISTER_BYTES, int)
    picks[_sliced_order(size_of(size), value_bits)] = _sliced_order(size_of(other_size), value_bits)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element(context, builder, indexes, *args[2:4])
        found = _emit_sliced(builder, args[0], size_of(size), value_bits, address, picks.tolist())
        return builder.bitcast(found, context.get_value_type(lanes))

    return lanes(table, size, indexes, types.intp, other_size), emit


def _emit_sliced(builder: Any, table: Any, size: int, value_bits: int, indexes: Any, picks: Sequence[int]) -> Any:
    """Emit the lookups of the bytes at `indexes`, taken in the order `picks`, as one vector of integers."""
    bits = permutes.slice_bits(size, value_bits)
    start = builder.bitcast(table, ir.IntType(bits).as_pointer())
    if not permutes.has_permute(size, bits):
        return permutes.load_each(builder, start, [_index_at(builder, indexes, pick) for pick in picks])
    register = ir.VectorType(ir.IntType(bits), permutes.REGISTER_BITS // bits)
    loaded = builder.load(builder.bitcast(indexes, ir.VectorType(ir.IntType(8), REGISTER_BYTES).as_pointer()), align=1)
    packed = builder.bitcast(shuffle(builder, loaded, loaded, picks), register)
    found = []
    for shift in range(0, bits, 8):  # a permute ignores the bits above those it needs
        keys = builder.lshr(packed, register([shift] * register.count))
        slice_tables = [builder.gep(start, [I32(part * size)]) for part in range(value_bits // bits)]
        slices = [permutes.look_up(builder, slice_table, size, keys) for slice_table in slice_tables]
        found += _interleaved(builder, slices)
    return joined(builder, found)


def _index_at(builder: Any, indexes: Any, position: int) -> Any:
    """Emit one of the bytes at `indexes`. It shares a load with its neighbour, as loads are what is scarce."""
    pair, half = divmod(position, 2)
    both = builder.load(builder.gep(builder.bitcast(indexes, ir.IntType(16).as_pointer()), [I32(pair)]), align=1)
    return builder.trunc(builder.lshr(both, both.type(8 * half)), ir.IntType(8))


def _halves(count: int) -> list[list[int]]:
    """Return the lanes in the low half of each 128 bits of a register, then the high: what each unpack takes."""
    lanes = np.arange(count).reshape(permutes.REGISTER_BITS // 128, 2, -1)
    return [lanes[:, half].ravel().tolist() for half in (0, 1)]


def unpacked(builder: Any, a: Any, b: Any, side: int) -> Any:
    """Emit lanes of `a` and `b` in turn, from the low (0) or the high (1) half of each 128 bits."""
    count = a.type.count
    order = []
    for lane in _halves(count)[side]:
        order += [lane, count + lane]
    return shuffle(builder, a, b, order)


def _interleaved(builder: Any, slices: list[Any]) -> list[Any]:
    """Put registers of slices together into as many registers of whole values."""
    if len(slices) == 1:
        return slices
    count = slices[0].type.count
    bits = slices[0].type.element.width
    wholes = []
    wider = ir.VectorType(ir.IntType(2 * bits), count // 2)
    for side in 0, 1:
        wider_slices = [builder.bitcast(unpacked(builder, a, b, side), wider) for a, b in pairs(slices)]
        wholes += _interleaved(builder, wider_slices)
    return wholes


def _sliced_order(size: int, value_bits: int) -> np.ndarray:
    """Return which index each result of `lookup_sliced` belongs to."""
    bits = permutes.slice_bits(size, value_bits)
    if not permutes.has_permute(size, bits):
        return np.arange(REGISTER_BYTES)
    registers = [np.arange(byte, REGISTER_BYTES, bits // 8) for byte in range(bits // 8)]
    while bits < value_bits:  # as in `_interleaved`, each round splits a register in two
        halves = []
        for register in registers:
            halves += [register[half] for half in _halves(len(register))]
        registers = halves
        bits *= 2
    return np.concatenate(registers)


def _reordering(arrange: Any) -> Any:
    """Make an intrinsic that shuffles lanes into the order that `arrange` makes of `_sliced_order`."""

    @intrinsic(prefer_literal=True)
    def reorder(_: Any, lanes: Any, size: Any) -> Any:
        order = arrange(_sliced_order(size_of(size), lanes.dtype.bitwidth)).tolist()
        return lanes(lanes, size), lambda context, builder, signature, args: shuffle(builder, args[0], args[0], order)

    return reorder


to_sliced_order = _reordering(np.asarray)
from_sliced_order = _reordering(np.argsort)
