"""The passes that take a kernel from Python's bytecode to LLVM code: those of numba's that kernels need.

Kernels have no inner functions, `with` blocks or arithmetic on whole arrays, and they count no references. numba's
passes for such things take time even where they find nothing to do.
"""

from collections import Counter
from typing import Any

from numba.core import ir, typed_passes, untyped_passes
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.lowering import Lower
from numba.core.ssa import reconstruct_ssa

from hedgerow.kernels.shortcuts import Builder, drop_unused_structs


class _Lower(Lower):
    """Writes a function's LLVM code, with as little copying of arrays and tuples as it can."""

    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder = Builder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def post_lower(self) -> None:
        super().post_lower()
        drop_unused_structs(self.function)

    def _find_singly_assigned_variable(self) -> None:
        """These stay off the stack. Add those that only the first block sets, as it does most arguments."""
        super()._find_singly_assigned_variable()
        times_set = Counter(step.target.name for block in self.blocks.values() for step in block.find_insts(ir.Assign))
        set_at_first = [step.target.name for step in self.blocks[self.firstblk].find_insts(ir.Assign)]
        self._singly_assigned_vars.update(name for name in set_at_first if times_set[name] == 1)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):
    _name = "hedgerow_lowering"
    lowering_class = _Lower


@register_pass(mutates_CFG=True, analysis_only=False)
class _SingleAssignments(untyped_passes.ReconstructSSA):
    """This and the next are numba's passes, without working out again how long each variable lives."""

    _name = "hedgerow_single_assignments"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _StripPhis(typed_passes.PreLowerStripPhis):
    _name = "hedgerow_strip_phis"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = self._strip_phi_nodes(state.func_ir)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    _SingleAssignments,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonTypeInference,
    _StripPhis,
    _Lowering,
    typed_passes.NoPythonBackend,
)


class Pipeline(Compiler):
    """Runs the `PASSES`, or all of numba's for a function that counts references or starts threads."""

    def define_pipelines(self) -> list[Any]:
        if self.state.flags.nrt or self.state.flags.auto_parallel.enabled:
            return super().define_pipelines()
        manager = PassManager("nopython")
        for each in PASSES:
            manager.add_pass(each)
        manager.finalize()
        return [manager]
