"""Primitives: functions that emit LLVM IR, and that kernels call by name."""

from collections.abc import Callable, Sequence
from functools import cached_property, update_wrapper
from typing import Any

from llvmlite import ir
lazy from numba.core import cgutils

from fastvec.kernels.compiler.target import LANES
lazy from fastvec.kernels.compiler.extensions import create_primitive_type

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)

# The types of primitives, besides the names of Numba's scalar types and "void".
VECTOR = "vector"  # as many float32 values as one register holds
VECTORS = "vectors"  # a tuple of them, emitted as a list
ARRAY = "array"  # an array or a `Pointer`, emitted as its address and its first stride
OPERAND = "operand"  # as a result: the integer type of the first argument


def shuffle(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    """Select lanes from the concatenation of two vectors."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(left, right, mask)


def splat(builder: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    undefined = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return shuffle(builder, first, first, [0] * LANES)


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


class _Primitive:
    """An emitter, which other emitters call with a builder, and kernels without one."""

    def __init__(self, emit: Callable[..., Any], result: str, parameters: Sequence[str]) -> None:
        self._emit, self._result, self._parameters = emit, result, parameters
        update_wrapper(self, emit)

    def __call__(self, *arguments: Any) -> Any:
        return self._emit(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        return create_primitive_type(self._emit, self._result, self._parameters)


def primitive(result: str, *parameters: str) -> Callable[..., Any]:
    """Make `emit(builder, *values)` callable in kernels, given the names of its types.

    A number given for a vector fills every lane. A tuple in any position repeats the call for
    each of its items and gives a tuple, which is how kernels unroll over a block of registers.
    """
    return lambda emit: _Primitive(emit, result, parameters)
