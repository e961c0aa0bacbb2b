"""The code that Arm gets is inspected from any machine. On Arm, every other test runs it."""

import re

import pytest
from llvmlite import binding, ir

from hedgerow.kernels import cpu, permutes


@pytest.mark.parametrize(("bits", "size"), [(8, 32), (8, 64), (8, 256), (32, 8), (32, 16), (32, 64), (64, 8), (64, 32)])
def test_lookup_is_table_instructions(bits, size, monkeypatch):
    for name, value in ("AVX512", False), ("AVX2", False), ("NEON", True):
        monkeypatch.setattr(cpu, name, value)
    register = ir.VectorType(ir.IntType(bits), 128 // bits)
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(register, [register.element.as_pointer(), register]), "look_up")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(permutes.look_up(builder, function.args[0], size, function.args[1]))

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine(features="+neon")
    assembly = machine.emit_assembly(binding.parse_assembly(str(module)))
    assert len(re.findall(r"\btb[lx]\s+v\d+\.16b, \{[^}]*,", assembly)) == -(-size * bits // 512)
    assert not re.search(r"\b(umov|fmov)\b", assembly)  # no key leaves the vector registers
