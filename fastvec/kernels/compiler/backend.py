"""From a kernel's Python source to object code that runs without Numba.

Numba types each function and lowers it to LLVM IR. It would also optimize and compile each one,
although most are only inlined; here that happens once, on the whole kernel.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import codegen, compiler, config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastvec.kernels.compiler.entry_point import build_entry_point
from fastvec.kernels.compiler.extensions import create_function_type
from fastvec.kernels.compiler.target import create_target_machine

_RUNTIME_PREFIXES = "numba_", "NRT_", "_ZN5numba"


class _UnoptimizedLibrary(codegen.JITCodeLibrary):
    """A library that links its callees' IR, and stops there."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@global_compiler_lock
def initialize_compiler() -> None:
    """Load Numba's registries of types and implementations, as the first compilation would."""
    cpu_target.target_context.refresh()


def create_subroutine_type(function: Callable[..., Any], is_inlined: bool) -> Any:
    """Return the Numba type through which kernels call `function`."""

    def resolve(arguments: Sequence[Any]) -> Any:
        return _lower_function(
            function, tuple(map(types.unliteral, arguments)), is_inlined
        ).signature

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _lower_function(function, signature.args, is_inlined)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    return create_function_type(function, resolve, lower)


@global_compiler_lock
def compile_kernel(
    function: Callable[..., Any], arguments: Sequence[Any], name: str, transforms_loops: bool
) -> bytes:
    """Return an object file whose function `name` calls `function` on a tuple like `arguments`."""
    # Primitives cannot be interpreted, so NUMBA_DISABLE_JIT does not apply.
    is_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        result = _lower_function(function, tuple(map(numba.typeof, arguments)), True)
    finally:
        config.DISABLE_JIT = is_disabled
    library = _UnoptimizedLibrary(cpu_target.target_context.codegen(), name)
    library.add_ir_module(build_entry_point(result, name))
    library.add_linking_library(result.library)
    library.finalize()

    module, machine = library._final_module, create_target_machine()
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"
    _optimize_module(module, machine, transforms_loops)
    for value in module.functions:
        if value.is_declaration and value.name.startswith(_RUNTIME_PREFIXES):
            raise TypeError(f"{function.__qualname__} needs {value.name} from Numba's runtime")
    return machine.emit_object(module)


@cache
def _lower_function(function: Callable[..., Any], arguments: Any, is_inlined: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
    flags.boundscheck = bool(config.BOUNDSCHECK)
    context = cpu_target.target_context
    library = _UnoptimizedLibrary(context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, arguments, None, flags, {}, library
    )


def _optimize_module(module: Any, machine: Any, transforms_loops: bool) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.loop_unrolling = transforms_loops
    options.loop_interleaving, options.slp_vectorization = transforms_loops, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
