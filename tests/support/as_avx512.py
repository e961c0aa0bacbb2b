"""A pytest plugin that takes the code paths of AVX-512 with VBMI on any CPU, with a loop in place of each permute.

LLVM splits the wide vectors to fit the real registers. What it compiles must go to a cache of its own.
"""

from llvmlite import ir
from numba.core import cgutils

from hedgerow.kernels import cpu

cpu.AVX2 = cpu.AVX512 = cpu.BYTE_PERMUTES = True

from hedgerow.kernels import permutes  # noqa: E402 - it reads those flags as it is imported


def permute_by_loop(builder, name, kind, *operands):
    """`permvar` takes a table and keys, and `vpermi2var` half a table, keys and the other half."""
    first_half, keys, *second_half = operands
    function = builder.module.globals.get(name.removeprefix("llvm."))
    if function is None:
        function = ir.Function(
            builder.module, ir.FunctionType(kind, [kind] * len(operands)), name.removeprefix("llvm.")
        )
        function.linkage = "internal"
        function.attributes.add("noinline")
        emit_loop(function, kind)
    return builder.call(function, [keys, first_half, *second_half])


def emit_loop(function, kind):
    builder = ir.IRBuilder(function.append_basic_block())
    stored = builder.alloca(kind, len(function.args))
    for position, argument in enumerate(function.args):
        builder.store(argument, cgutils.gep(builder, stored, position))
    lanes = builder.bitcast(stored, kind.element.as_pointer())
    table = cgutils.gep(builder, lanes, kind.count)
    size = kind.count * (len(function.args) - 1)
    with cgutils.for_range(builder, cgutils.intp_t(kind.count)) as loop:
        lane = builder.gep(lanes, [loop.index])
        key = builder.and_(builder.load(lane), kind.element(size - 1))
        builder.store(builder.load(builder.gep(table, [key])), lane)
    builder.ret(builder.load(stored))


assert permutes.REGISTER_BITS == 512, "the kernels were imported before this plugin"
permutes.call = permute_by_loop
