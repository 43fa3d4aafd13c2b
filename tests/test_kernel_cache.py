"""Kernel compilation and the disk cache, on a copy of the package with three probe modules."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastvec as fv
from tests.subprocesses import run_python

PROBE_MODULES = {
    "probe_constant": "OFFSET = 1\n",
    "probe_callee": """
from fastvec.kernels import probe_constant
from fastvec.kernels.compiler.jit import inlined
@inlined
def add_offset(value):
    return abs(value) + probe_constant.OFFSET
""",
    "probe_kernel": """
from fastvec.kernels.compiler.jit import kernel
from fastvec.kernels.probe_callee import (
    add_offset,
)
@kernel
def compute(value):
    return add_offset(value)
""",
}
CALL_PROBE = """
import sys
from fastvec.kernels.probe_kernel import compute
print(compute(10), "compiled" if "numba" in sys.modules else "cached", end="")
"""
FORK_DURING_COMPILATION = """
import os, signal, threading
from fastvec.kernels.compiler import jit
from fastvec.kernels.probe_kernel import compute

def compile_slowly():
    with jit._lock:
        started.set()
        compute(1)

started = threading.Event()
threading.Thread(target=compile_slowly).start()
started.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(int(compute(2.0)))
print(os.waitstatus_to_exitcode(os.wait()[1]), end="")
"""
INTERRUPT_INITIALIZATION = """
import signal
from numba.core.base import BaseContext
from fastvec.kernels.probe_kernel import compute

def interrupt_once(context, definitions):
    definitions = list(definitions)
    if any(function is abs for _, function, _ in definitions):
        BaseContext.insert_func_defn = insert_definitions
        signal.raise_signal(signal.SIGINT)
    insert_definitions(context, definitions)

insert_definitions, BaseContext.insert_func_defn = BaseContext.insert_func_defn, interrupt_once
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    compute(10)
except KeyboardInterrupt:
    print(compute(10), signal.getsignal(signal.SIGINT) is signal.default_int_handler, end="")
"""


@pytest.fixture
def kernel_directory(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fv.__file__).parent, tmp_path / "fastvec", ignore=ignore)
    for name, source in PROBE_MODULES.items():
        (tmp_path / f"fastvec/kernels/{name}.py").write_text(source)
    return tmp_path / "fastvec/kernels"


@pytest.fixture
def run_probe(kernel_directory, tmp_path):
    def run_probe(code=CALL_PROBE, **variables):
        cache_variables = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
        environment = {k: v for k, v in os.environ.items() if k not in cache_variables}
        environment |= {"PYTHONWARNINGS": "ignore::DeprecationWarning", **variables}
        result = run_python(code, cwd=tmp_path, env=environment)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run_probe


def test_cache_is_shared_and_keyed_on_transitive_imports(run_probe, kernel_directory):
    with ThreadPoolExecutor(3) as pool:
        assert [output[:2] for output in pool.map(run_probe, [CALL_PROBE] * 3)] == ["11"] * 3
    (kernel_directory / "probe_unrelated.py").write_text("OFFSET = 0\n")
    assert run_probe() == "11 cached"
    (kernel_directory / "probe_constant.py").write_text("OFFSET = 20\n")
    assert run_probe() == "30 compiled"
    assert len(list(kernel_directory.rglob("*.nbc"))) == 1  # the stale entry is deleted


def test_damaged_entry_is_recompiled(run_probe, kernel_directory):
    run_probe()
    (entry,) = kernel_directory.rglob("*.nbc")
    content = entry.read_bytes()
    for damaged in (content[:100], content[:512] + bytes(512) + content[1024:]):
        entry.write_bytes(damaged)
        assert run_probe() == "11 compiled"
    assert run_probe() == "11 cached"


def test_cache_is_keyed_on_compiler_settings(run_probe):
    outputs = [run_probe(NUMBA_BOUNDSCHECK=value) for value in "101"]
    assert outputs == ["11 compiled", "11 compiled", "11 cached"]


def test_kernels_run_without_a_writable_cache_directory(run_probe, kernel_directory):
    (kernel_directory / "__pycache__").touch()  # permissions would not stop root
    assert run_probe(HOME=os.devnull) == "11 compiled"


def test_cache_directory_is_the_first_writable_one(run_probe, kernel_directory, tmp_path):
    requested, fallback = tmp_path / "requested", tmp_path / "fallback"
    assert run_probe(NUMBA_CACHE_DIR=str(requested)) == "11 compiled"
    assert [len(list(d.rglob("*.nbc"))) for d in (requested, kernel_directory)] == [1, 0]
    shutil.rmtree(kernel_directory / "__pycache__", ignore_errors=True)
    (kernel_directory / "__pycache__").touch()
    outputs = [run_probe(XDG_CACHE_HOME=str(fallback)) for _ in range(2)]
    assert outputs == ["11 compiled", "11 cached"]


def test_kernels_compile_when_jit_is_disabled_for_other_code(run_probe):
    code = CALL_PROBE + "import numba; assert numba.config.DISABLE_JIT"
    assert run_probe(code, NUMBA_DISABLE_JIT="1") == "11 compiled"


def test_child_forked_during_compilation_can_compile(run_probe):
    assert run_probe(FORK_DURING_COMPILATION) == "3"


def test_kernels_compile_after_ctrl_c_during_initialization(run_probe):
    assert run_probe(INTERRUPT_INITIALIZATION) == "11 True"
