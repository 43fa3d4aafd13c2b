"""Bit-manipulation primitives for kernels."""

from typing import Any

from llvmlite import ir

from fastvec.kernels.compiler.lowering import OPERAND, primitive


@primitive(OPERAND, "int64")
def count_trailing_zeros(builder: Any, value: Any) -> Any:
    """Return the index of the lowest set bit of a 64-bit integer, or 64 for zero."""
    return builder.cttz(value, ir.IntType(1)(0))
