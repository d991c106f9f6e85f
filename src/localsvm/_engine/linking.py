"""Has Numba optimise the engine as a C compiler would: once, after all functions are linked.

By itself Numba optimises each function twice and generates its code, then does all that again
inside every caller, at each level of a call chain: a third of the first compilation's time.

This overrides private methods of Numba's code library. They could change their meaning and keep
their names, so other releases than the tested ones compile in Numba's own way.
"""

import gc
from typing import Any

import llvmlite.binding as llvm

#: The releases of Numba on which `make test-oldest` and `make test` have passed.
_OLDEST, _NEWEST = (0, 61), (0, 68)


def is_tested_with(numba_release: tuple[int, int]) -> bool:
    return _OLDEST <= numba_release <= _NEWEST


def make_pipeline(compiler: Any, library: Any, *, is_callee: bool) -> Any:
    """A subclass of Numba's `Compiler` that uses one of its `JITCodeLibrary`.

    A callee is only kept as unoptimised IR for its callers, and so cannot be called from Python.
    """

    class Caller(library):
        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = str(self.codegen.target_data)

        def _optimize_final_module(self) -> None:
            # Once callees are internal, LLVM may drop their unused arguments, which are most.
            _set_linkage(self._final_module, "linkonce_odr", "internal")
            if not hasattr(self.codegen, "_tm"):
                super()._optimize_final_module()
                return
            tuning = llvm.create_pipeline_tuning_options(speed_level=2)
            # Unrolling would double the code, and gains nothing once the hot loops are vectorised.
            tuning.loop_vectorization, tuning.loop_unrolling = True, False
            builder = llvm.create_pass_builder(self.codegen._tm, tuning)
            builder.getModulePassManager().run(self._final_module, builder)

    class Callee(Caller):
        def _optimize_final_module(self) -> None:
            self._for_callers = self._final_module.clone()
            _set_linkage(self._for_callers, "external", "linkonce_odr")
            for linkage in ("external", "linkonce_odr"):  # No machine code is generated for these.
                _set_linkage(self._final_module, linkage, "available_externally")

        def _finalize_dynamic_globals(self) -> None:
            """Unoptimised IR still holds its callees' addresses, which would forbid caching it."""

        def _get_module_for_linking(self) -> Any:
            return self._for_callers

    class Pipeline(compiler):
        def __init__(self, typing: Any, target: Any, _: Any, *arguments: Any) -> None:
            code = (Callee if is_callee else Caller)(target.codegen(), "localsvm")
            code.enable_object_caching()
            super().__init__(typing, target, code, *arguments)

        def compile_extra(self, function: Any) -> Any:
            # The compiler makes millions of objects, which the collector would scan over and over.
            was_collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile_extra(function)
            finally:
                if was_collecting:
                    gc.enable()

    return Pipeline


def _set_linkage(module: Any, old: str, new: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name == old:
            function.linkage = new
