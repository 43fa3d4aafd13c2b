"""Numba's view of vectors, pointers and primitives."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, typeof_impl

from fastvec.kernels.compiler.lowering import ARRAY, FLOATS, OPERAND, VECTOR, VECTORS, splat
from fastvec.kernels.compiler.pointers import Pointer


class _VectorType(types.Type):
    """As many float32 values as one register holds."""


_VECTOR = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


@typeof_impl.register(Pointer)
def _get_pointer_type(value: Pointer, context: Any) -> Any:
    dtype = numba.from_dtype(value.dtype)
    return types.Array(dtype, 1, "C") if numba.config.BOUNDSCHECK else types.CPointer(dtype)


def create_function_type(
    function: Any, resolve: Callable[[Sequence[Any]], Any], lower: Callable[..., Any] | None = None
) -> Any:
    """Return the Numba type of a function whose signature is `resolve(argument_types)`."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else resolve(arguments)

    if lower:
        lower_builtin(function, types.VarArg(types.Any))(lower)
    return types.Function(Typing)


def create_primitive_type(emit: Callable[..., Any], result: str, parameters: Sequence[str]) -> Any:
    """Return the Numba type of a function that `lowering.primitive` declares."""

    def resolve(arguments: Sequence[Any]) -> Any:
        if len(arguments) != len(parameters):
            return None
        item_type = types.unliteral(arguments[0]) if result == OPERAND else _get_type(result)
        return _create_signature(item_type, arguments, parameters)

    return create_function_type(emit, resolve, _create_lowering(emit, parameters))


def _create_signature(item_type: Any, arguments: Sequence[Any], parameters: Sequence[str]) -> Any:
    """Return a call's signature. Its result is a tuple of `item_type` if the call repeats."""
    repeats = _count_repeats(arguments, parameters) if item_type != types.void else 0
    return (types.UniTuple(item_type, repeats) if repeats else item_type)(*arguments)


def _create_lowering(emit: Callable[..., Any], parameters: Sequence[str]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        results, repeats = [], _count_repeats(signature.args, parameters)
        for item in range(repeats or 1):
            arguments = zip(values, signature.args, parameters, strict=True)
            results.append(
                emit(builder, *[_cast_argument(context, builder, item, *g) for g in arguments])
            )
        if signature.return_type == types.void:
            return context.get_dummy_value()
        return (
            context.make_tuple(builder, signature.return_type, results) if repeats else results[0]
        )

    return lower


def _get_type(name: str) -> Any:
    return _VECTOR if name == VECTOR else getattr(types, name)


def _count_repeats(arguments: Sequence[Any], parameters: Sequence[str]) -> int:
    return max(
        (
            len(argument_type)
            for argument_type, parameter in zip(arguments, parameters, strict=True)
            if isinstance(argument_type, types.BaseTuple) and parameter != VECTORS
        ),
        default=0,
    )


def _cast_argument(
    context: Any, builder: Any, item: int, value: Any, argument_type: Any, parameter: str
) -> Any:
    if parameter == VECTORS:
        return cgutils.unpack_tuple(builder, value)
    if isinstance(argument_type, types.BaseTuple):
        value, argument_type = builder.extract_value(value, item), argument_type[item]
    if parameter == ARRAY:
        if isinstance(argument_type, types.CPointer):
            stride = cgutils.intp_t(
                context.get_abi_sizeof(context.get_data_type(argument_type.dtype))
            )
        else:
            view = context.make_array(argument_type)(context, builder, value)
            value, stride = view.data, builder.extract_value(view.strides, 0)
        return builder.ptrtoint(value, cgutils.intp_t), stride
    if parameter != VECTOR or argument_type == _VECTOR:
        return context.cast(builder, value, argument_type, _get_type(parameter))
    return splat(builder, context.cast(builder, value, argument_type, types.float32))


def _resolve_operator(arguments: Sequence[Any]) -> Any:
    return _create_signature(_VECTOR, arguments, (VECTOR, VECTOR)) if _VECTOR in arguments else None


for _operators, _instruction in [
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv),
]:
    for _operator in _operators:
        infer_global(_operator, create_function_type(_operator, _resolve_operator))
        _lower = _create_lowering(_instruction, (VECTOR, VECTOR))
        lower_builtin(_operator, _VectorType, types.Any)(_lower)
        lower_builtin(_operator, types.Number, _VectorType)(_lower)
