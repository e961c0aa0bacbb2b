"""The passes that take a kernel from Python's bytecode to LLVM code: those of numba's that kernels need.

Kernels have no inner functions, `with` blocks or arithmetic on whole arrays, and they count no references. numba's
passes for such things take time even where they find nothing to do.
"""

from collections import Counter
from typing import Any

from numba.core import ir, typed_passes, untyped_passes
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower


class _Lower(Lower):
    """Keeps a variable out of memory if only the function's first block sets it, as with most arguments.

    numba would copy a whole tuple of arrays at each use, and leave LLVM to undo that.
    """

    def _find_singly_assigned_variable(self) -> None:
        super()._find_singly_assigned_variable()
        times_set = Counter(step.target.name for block in self.blocks.values() for step in block.find_insts(ir.Assign))
        set_at_first = [step.target.name for step in self.blocks[self.firstblk].find_insts(ir.Assign)]
        self._singly_assigned_vars.update(name for name in set_at_first if times_set[name] == 1)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):
    _name = "hedgerow_lowering"
    lowering_class = _Lower


PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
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
