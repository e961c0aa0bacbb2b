"""Each CPU's way to look up one register of keys in a table: the only code that names instructions."""

from typing import Any

from llvmlite import ir

from hedgerow.kernels import cpu
from hedgerow.kernels.lanes import I32, call, pairs, shuffle

REGISTER_BITS = 512 if cpu.AVX512 else 256 if cpu.AVX2 else 128


def has_permute(size: int, bits: int) -> bool:
    """Say whether permutes beat loads, for a table of `size` values of this many bits."""
    if cpu.AVX512:
        return bits > 8 or cpu.BYTE_PERMUTES
    if cpu.AVX2:
        return bits in (8, 32) and size <= 64
    return cpu.NEON and size * bits <= 8 * 256


def slice_bits(size: int, value_bits: int) -> int:
    """Return the width of the slices in which to look up a table of `size` values."""
    if cpu.AVX512:  # the widest slice of which two registers hold them all
        return min(value_bits, max(1024 // size, 8 if cpu.BYTE_PERMUTES else 16))
    if cpu.AVX2 and value_bits == 64 and size > 32:  # eight slices of several shuffles each cost more than loads
        return value_bits
    return 8 if has_permute(size, 8) else value_bits


def widest_permuted(value_bits: int) -> int:
    """Return the most values in a table for which permutes beat a loop of loads whose sums stay in registers."""
    if cpu.AVX2 and not cpu.AVX512:
        return 16 if value_bits == 64 else 64
    return 256 if cpu.AVX512 or cpu.NEON else 0


def look_up(builder: Any, table: Any, size: int, keys: Any) -> Any:
    """Emit `table[key]` for one register of keys. `table` points at `size` integers as wide as the keys."""
    if not has_permute(size, keys.type.element.width):
        return load_each(builder, table, [builder.extract_element(keys, I32(lane)) for lane in range(keys.type.count)])
    return permute(builder, table, size, keys)


def permute(builder: Any, table: Any, size: int, keys: Any) -> Any:
    """As `look_up`, but by permutes at any size. The CPU must have some for keys of this width."""
    if cpu.AVX512:
        return _avx512(builder, table, size, keys)
    if cpu.AVX2:
        return _avx2(builder, table, size, keys)
    return _neon(builder, table, size, keys)


def load_each(builder: Any, table: Any, keys: list[Any]) -> Any:
    """Emit `table[key]` for a list of scalar keys, with a load for each, as one vector."""
    found = ir.VectorType(table.type.pointee, len(keys))(None)
    for lane, key in enumerate(keys):
        value = builder.load(builder.gep(table, [builder.zext(key, ir.IntType(64))]))
        found = builder.insert_element(found, value, I32(lane))
    return found


def _registers(builder: Any, table: Any, size: int, kind: Any) -> list[Any]:
    """Emit loads of a whole table, as vectors of type `kind`."""
    starts = (builder.gep(table, [I32(first)]) for first in range(0, size, kind.count))
    return [builder.load(builder.bitcast(start, kind.as_pointer()), align=1) for start in starts]


def _choose(builder: Any, found: list[Any], keys: Any, bit: int) -> Any:
    """A permute reads only the bits of a key below `bit`. Each further bit chooses between two results."""
    while len(found) > 1:
        at_sign = builder.shl(keys, keys.type([keys.type.element.width - bit.bit_length()] * keys.type.count))
        is_high = builder.icmp_signed("<", at_sign, keys.type(None))
        found = [builder.select(is_high, high, low) for low, high in pairs(found)]
        bit *= 2
    return found[0]


def _avx512(builder: Any, table: Any, size: int, keys: Any) -> Any:
    kind = keys.type
    registers = _registers(builder, table, size, kind)
    # How the names of the permutes of one register and of two spell each width.
    one, two = {8: ("qi", "qi"), 16: ("hi", "hi"), 32: ("si", "d"), 64: ("di", "q")}[kind.element.width]
    if len(registers) == 1:
        return call(builder, f"llvm.x86.avx512.permvar.{one}.512", kind, registers[0], keys)
    found = [call(builder, f"llvm.x86.avx512.vpermi2var.{two}.512", kind, a, keys, b) for a, b in pairs(registers)]
    return _choose(builder, found, keys, 2 * kind.count)


def _avx2(builder: Any, table: Any, size: int, keys: Any) -> Any:
    kind = keys.type
    if kind.element.width == 32:
        registers = _registers(builder, table, size, kind)
        found = [call(builder, "llvm.x86.avx2.permd", kind, register, keys) for register in registers]
        return _choose(builder, found, keys, 8)
    # A byte shuffle looks among 16 bytes, in each half of the register.
    sixteens = _registers(builder, table, size, ir.VectorType(kind.element, 16))
    registers = [shuffle(builder, sixteen, sixteen, [*range(16)] * 2) for sixteen in sixteens]
    found = [call(builder, "llvm.x86.avx2.pshuf.b", kind, register, keys) for register in registers]
    return _choose(builder, found, keys, 16)


def _neon(builder: Any, table: Any, size: int, keys: Any) -> Any:
    """`tbl` looks up bytes among up to four registers; `tbx` does too, but keeps a lane whose key is out of range."""
    kind = keys.type
    width = kind.element.width // 8
    raw = ir.VectorType(ir.IntType(8), 16)
    key_bytes = builder.bitcast(keys, raw)
    first_bytes = shuffle(builder, key_bytes, key_bytes, [byte - byte % width for byte in range(16)])
    byte_keys = builder.add(builder.mul(first_bytes, raw([width] * 16)), raw([byte % width for byte in range(16)]))
    registers = [builder.bitcast(register, raw) for register in _registers(builder, table, size, kind)]
    found = call(builder, f"llvm.aarch64.neon.tbl{len(registers[:4])}.v16i8", raw, *registers[:4], byte_keys)
    for first in range(4, len(registers), 4):
        byte_keys = builder.sub(byte_keys, raw([64] * 16))
        found = call(builder, "llvm.aarch64.neon.tbx4.v16i8", raw, found, *registers[first : first + 4], byte_keys)
    return builder.bitcast(found, kind)
