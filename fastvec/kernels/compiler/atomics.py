"""Primitives by which threads share work without the GIL. An address is that of an int64."""

import os
from typing import Any

from llvmlite import ir

from fastvec.kernels.compiler.lowering import call, primitive

_INT64 = ir.IntType(64)


@primitive("int64", "intp")
def load_atomic(builder: Any, address: Any) -> Any:
    """Return the value at `address`, with acquire ordering."""
    pointer = builder.inttoptr(address, _INT64.as_pointer())
    return builder.load_atomic(pointer, "acquire", 8, typ=_INT64)


@primitive("int64", "intp", "int64")
def exchange_atomic(builder: Any, address: Any, value: Any) -> Any:
    """Store `value` at `address`, and return the previous value."""
    pointer = builder.inttoptr(address, _INT64.as_pointer())
    return builder.atomic_rmw("xchg", pointer, value, "seq_cst")


@primitive("int64", "intp", "int64")
def add_atomic(builder: Any, address: Any, value: Any) -> Any:
    """Add `value` at `address`, and return the previous value."""
    pointer = builder.inttoptr(address, _INT64.as_pointer())
    return builder.atomic_rmw("add", pointer, value, "seq_cst")


@primitive("void")
def yield_thread(builder: Any) -> None:
    """Let another runnable thread use this core."""
    call(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", ir.IntType(32))
