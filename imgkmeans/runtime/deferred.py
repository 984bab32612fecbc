"""Has Numba only translate, so that a kernel and its helpers are optimised once, together.

Left to itself, Numba optimises and generates code for each helper, and again inside each caller:
most of the first run's wait, for machine code that is never run.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Passes for what kernels lack: reference counts to release, array expressions and closures.
_NEEDLESS = (
    typed_passes.IRLegalization,
    typed_passes.NopythonRewrites,
    untyped_passes.InlineClosureLikes,
)


class Translator(Compiler):
    """Numba's pipeline, ending in LLVM IR that can be linked but not run."""

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Unoptimized(target.codegen(), "kernel"), *others)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _NEEDLESS]
        pipeline.finalize()
        return [pipeline]


class _Unoptimized(JITCodeLibrary):
    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Set the module aside for linking, and leave nothing to generate code for."""
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = llvm.Linkage.internal
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        options = llvm.create_pipeline_tuning_options()
        passes.run(self._final_module, llvm.create_pass_builder(self._codegen._tm, options))


def translation(compiled: Any) -> llvm.ModuleRef:
    """A copy of all the IR of something that `Translator` compiled."""
    return compiled.library._get_module_for_linking().clone()
