"""Compiling each kernel in one piece, which takes a third off the wait for a first fit.

numba optimises every function and makes its machine code, and then does both again inside each
caller. Here a part is only translated, and the kernel that it ends up in is optimised once.
"""

from typing import Any

from llvmlite import binding
from numba import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Level 3 compiles for longer, and runs these loops no faster.
LEVEL = min(config.OPT, 2)  # type: ignore[attr-defined]


class _Kernel(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only put variables in registers, so that the module is small to copy."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:  # a part
                # Its arguments may now change, so no later caller must find it by its old name.
                function.linkage, function.name = "internal", f"own.{function.name}"
        builder = self._codegen._pass_builder(opt=LEVEL)
        builder.getModulePassManager().run(self._final_module, builder)


class _Part(_Kernel):
    def _optimize_final_module(self) -> None:
        """Set a copy aside for callers to link, and leave nothing to make machine code of."""
        self._shared_module = shared = self._final_module.clone()
        for module, linkage in (shared, "linkonce_odr"), (self._final_module, "internal"):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class KernelCompiler(Compiler):
    library: type = _Kernel

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class PartCompiler(KernelCompiler):
    library = _Part
