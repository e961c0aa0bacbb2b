"""Turns the LLVM code that numba writes for kernels into machine code. The user's own functions do not come this way.

It differs from numba's way in two things. It compiles for `cpu.LEVEL`, and not for this very CPU. And where numba
optimises and assembles every function, and then again inside each caller, this does so once, for a whole kernel.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

from hedgerow.kernels import cpu


class Library(JITCodeLibrary):
    """One function's code. It stays as numba wrote it, unless Python asks for its address."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self._is_assembled = False
        self.demands: set[Any] = set()  # the parts that it may ask for as it runs: see `demand`

    def add_llvm_module(self, module: Any) -> None:
        if module.name == "wrapper":
            # It only unpacks Python's arguments, but optimising it would take longer than many a kernel does.
            for function in module.functions:
                if not function.is_declaration:
                    function.add_function_attribute("noinline")
                    function.add_function_attribute("optnone")
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True
        for library in self._linking_libraries:
            self._reload_init.update(library._reload_init)
            if isinstance(library, Library):
                self.demands |= library.demands

    def get_pointer_to_function(self, name: str) -> int:
        """numba asks every function for the wrapper through which Python calls it. A subkernel has none.

        The body of a parallel loop has one, but is only ever linked into its kernel.
        """
        self._ensure_finalized()
        if not self._is_assembled:
            is_loop_body = self.name.startswith("__numba_parfor_gufunc")
            if is_loop_body or not any(function.name == name for function in self._final_module.functions):
                return 0
            self.assemble()
        return super().get_pointer_to_function(name)

    def _get_module_for_linking(self) -> Any:
        """For a function that numba compiles in its own way, and that calls this one."""
        self.assemble()
        return super()._get_module_for_linking()

    def assemble(self) -> None:
        """Make the machine code, unless that is done."""
        if self._is_assembled:
            return
        self._codegen._check_llvm_bugs()
        module = self._final_module
        exported = {function.name for function in self.get_defined_functions()}
        self._link_callees()
        # LLVM may then drop the arguments that a callee does not use, and the callee itself once it is inlined.
        for function in self.get_defined_functions():
            if function.name not in exported:
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)
        module.verify()
        self._finalize_final_module()

    def _link_callees(self) -> None:
        """Copy in every function that this one calls, at any remove."""
        callees = list(dict.fromkeys(self._linking_libraries))
        whole = []  # these already hold all that they call
        for callee in callees:  # which grows
            if isinstance(callee, Library) and not callee._is_assembled:
                self._final_module.link_in(callee._final_module, preserve=True)
                callees += [other for other in dict.fromkeys(callee._linking_libraries) if other not in callees]
            else:
                whole.append(callee)
        # They come last, since the linker takes from them only what is called by then.
        for callee in whole:
            self._final_module.link_in(callee._get_module_for_linking(), preserve=True)

    def _finalize_final_module(self) -> None:
        """Code from the cache comes this way too."""
        self._is_assembled = True
        super()._finalize_final_module()


class Codegen(JITCPUCodegen):
    _library_class = Library

    def _get_host_cpu_name(self) -> str:
        return cpu.LEVEL.llvm_cpu

    def _get_host_cpu_features(self) -> str:
        # LLVM would otherwise vectorise loops with half of each register, to spare the first CPUs with AVX-512.
        return f"{cpu.LEVEL.flags},-prefer-256-bit" if cpu.BYTE_PERMUTES else cpu.LEVEL.flags

    def set_env(self, name: str, environment: Any) -> None:
        if self._engine.is_symbol_defined(name):  # a subkernel has no machine code of its own to hold it
            super().set_env(name, environment)
