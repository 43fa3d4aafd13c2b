"""The decorators that make kernels, and the dispatch of calls from Python.

Kernels run without Numba's reference counting, so slices and tuples of arrays are free in hot
loops. In return a kernel can neither allocate nor return an array. Its arguments are positional:
arrays, numbers, None and tuples of those.
"""

import concurrent.futures.thread  # noqa: F401 (see the fork handlers)
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Any

import numpy as np

from fastvec.kernels.compiler.cache import KernelCache
from fastvec.kernels.compiler.pointers import Pointer
from fastvec.kernels.compiler.target import load_function
lazy from fastvec.kernels.compiler.backend import (
    compile_kernel,
    create_subroutine_type,
    initialize_compiler,
)

_ENTRY_POINT = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
_C_CONTIGUOUS, _F_CONTIGUOUS, _WRITEABLE = 0x1, 0x2, 0x400  # NumPy's array flags

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked during another thread's compilation would inherit a lock that is never freed.
    # Modules with fork handlers are imported above, since Numba would register them in mid-fork.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Subroutine:
    """A function that is compiled when a kernel that calls it is."""

    def __init__(self, function: Callable[..., Any], is_inlined: bool = False) -> None:
        self._function, self._is_inlined = function, is_inlined
        update_wrapper(self, function)  # type: ignore[arg-type]

    @cached_property
    def _numba_type_(self) -> Any:
        return create_subroutine_type(self._function, self._is_inlined)


class _Kernel(_Subroutine):
    """A function that is compiled, or loaded from the cache, once for each signature."""

    def __init__(self, function: Callable[..., Any], transforms_loops: bool) -> None:
        super().__init__(function)
        self._cache, self._transforms_loops = KernelCache(function), transforms_loops
        self._entry_points: dict[object, Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.get_entry_point(arguments)(arguments)

    def get_entry_point(self, arguments: tuple[Any, ...]) -> Any:
        """Return the compiled function that takes a tuple with the types of `arguments`."""
        signature = tuple(map(_describe_type, arguments))
        return self._entry_points.get(signature) or self._load(signature, arguments)

    def _load(self, signature: object, arguments: tuple[Any, ...]) -> Any:
        with _lock:
            if signature not in self._entry_points:
                name = self._cache.compute_name(signature)
                object_code = self._cache.load(name)
                if object_code is None:
                    with _defer_interrupt():  # a partly loaded Numba fails until the process exits
                        initialize_compiler()
                    object_code = compile_kernel(
                        self._function, arguments, name, self._transforms_loops
                    )
                    self._cache.save(name, object_code)
                self._entry_points[signature] = _ENTRY_POINT(load_function(object_code, name))
            return self._entry_points[signature]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return _Kernel(function, transforms_loops=True)


def simd_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel whose loops are short or already SIMD, so LLVM must leave them rolled."""
    return _Kernel(function, transforms_loops=False)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into the kernels that call it. Python cannot call it."""
    return _Subroutine(function, is_inlined=True)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function for kernels to call, without forced inlining. Python cannot call it."""
    return _Subroutine(function)


def specialize(function: Any, *arguments: Any) -> Callable[..., Any]:
    """Return a kernel's entry point for exactly these argument types. Calls to it are unchecked.

    An ordinary call holds the GIL for about 0.5 microseconds for each array, to find its type.
    """
    entry_point = function.get_entry_point(arguments)
    return lambda *values: entry_point(values)


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only contiguous view, so that memory maps and arrays share one signature."""
    view = np.asarray(array, order="C")
    view = view.view() if view.flags.aligned else view.copy()
    view.setflags(write=False)
    return view


@contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Handle Ctrl-C at the end of the block instead of inside it."""
    handler, calls = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: calls.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if calls:
            handler(*calls[0])


def _describe_type(value: Any) -> object:
    """Return a hashable key that determines the Numba type of a kernel's argument."""
    if isinstance(value, np.ndarray):
        flags = value.flags.num
        layout = flags & _C_CONTIGUOUS or flags & _F_CONTIGUOUS
        return type(value) is Pointer, value.dtype, value.ndim, layout | flags & _WRITEABLE
    if isinstance(value, tuple):
        return type(value), *map(_describe_type, value)
    if type(value) is int and value >> 63 == 1:  # Numba types 2**63 to 2**64 - 1 as unsigned
        return np.dtype(np.uint64)
    return None if value is None else np.dtype(type(value))
