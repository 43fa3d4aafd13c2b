"""The CPU that kernels are compiled for, and loading their machine code into the process."""

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

CPU_NAME = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
_HOST_FEATURES = "" if CPU_NAME == "generic" else llvm.get_host_cpu_features().flatten()
CPU_FEATURES: str = os.environ.get("NUMBA_CPU_FEATURES", _HOST_FEATURES)
TRIPLE = llvm.get_process_triple()

LANES = 16 if "+avx512f" in CPU_FEATURES else 8 if "+avx" in CPU_FEATURES else 4
REGISTERS = 32 if LANES == 16 or TRIPLE.startswith(("aarch64", "arm64")) else 16


def create_target_machine() -> Any:
    """Return LLVM's code generator for this CPU, with the options that its JIT linker needs."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    relocation = "static" if TRIPLE.startswith("x86") else "default"
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        CPU_NAME, CPU_FEATURES, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


def load_function(object_code: bytes, name: str) -> int:
    """Link an object file into the process, and return the address of its function `name`."""
    engine = _get_engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return engine.get_function_address(name)


@cache
def _get_engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_target_machine())
