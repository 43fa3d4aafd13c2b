"""The function through which Python calls a kernel. It depends only on the C API of Python."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

# The fields that follow the object header in NumPy's PyArrayObject: data, ndim, shape and strides.
_EXTENTS = cgutils.intp_t.as_pointer()
_ARRAY_FIELDS = ir.LiteralStructType([cgutils.voidptr_t, cgutils.int32_t, _EXTENTS, _EXTENTS])


def build_entry_point(result: Any, name: str) -> ir.Module:
    """Return a module with `PyObject *name(PyObject *arguments)`, for a lowered function.

    The caller holds the GIL, which is released around the call, and has checked the types.
    """
    context, signature = result.target_context, result.signature
    module = context.create_module(name)
    pointer = context.get_argument_type(types.pyobject)
    entry_point = ir.Function(module, ir.FunctionType(pointer, [pointer]), name)
    builder = ir.IRBuilder(entry_point.append_basic_block())
    api = context.get_python_api(builder)

    arguments = [
        _unbox_argument(api, argument_type, api.tuple_getitem(entry_point.args[0], index))
        for index, argument_type in enumerate(signature.args)
    ]
    with cgutils.if_unlikely(builder, api.c_api_error()):  # such as an integer out of range
        builder.ret(pointer(None))
    thread_state = api.save_thread()
    status, value = context.call_internal_no_propagate(builder, result.fndesc, signature, arguments)
    api.restore_thread(thread_state)
    with cgutils.if_unlikely(builder, status.is_error):
        _raise_exception(api, builder.load(status.excinfoptr))
        builder.ret(pointer(None))
    is_void = signature.return_type == types.none
    builder.ret(api.make_none() if is_void else api.from_native_value(signature.return_type, value))
    return module


def _unbox_argument(api: Any, numba_type: Any, value: Any) -> Any:
    context, builder = api.context, api.builder
    if isinstance(numba_type, types.BaseTuple):
        items = [
            _unbox_argument(api, item_type, api.tuple_getitem(value, index))
            for index, item_type in enumerate(numba_type)
        ]
        return context.make_tuple(builder, numba_type, items)
    if isinstance(numba_type, types.Number | types.Boolean | types.NoneType):
        return api.to_native_value(numba_type, value).value
    if not isinstance(numba_type, types.Array | types.CPointer):
        raise TypeError(f"a kernel cannot take an argument of type {numba_type}")

    address = cgutils.pointer_add(builder, value, object.__basicsize__, _ARRAY_FIELDS.as_pointer())
    data, _, shape, strides = cgutils.unpack_tuple(builder, builder.load(address), 4)
    if isinstance(numba_type, types.CPointer):
        return builder.bitcast(data, context.get_value_type(numba_type))
    shape, strides = (
        [builder.load(cgutils.gep(builder, extents, axis)) for axis in range(numba_type.ndim)]
        for extents in (shape, strides)
    )
    array = context.make_array(numba_type)(context, builder)
    context.populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=shape,
        strides=strides,
        itemsize=context.get_abi_sizeof(context.get_data_type(numba_type.dtype)),
        meminfo=None,
    )
    return array._getvalue()


def _raise_exception(api: Any, record: Any) -> None:
    """Raise the exception of a failed kernel, which Numba stores as a pickled (type, arguments)."""
    builder = api.builder
    size = builder.sext(builder.extract_value(record, 1), cgutils.intp_t)
    pickled = api.bytes_from_string_and_size(builder.extract_value(record, 0), size)
    pickle = api.import_module(api.context.insert_const_string(builder.module, "pickle"))
    fields = api.call_method(pickle, "loads", [pickled])
    api.err_set_object(api.tuple_getitem(fields, 0), api.tuple_getitem(fields, 1))
    for reference in (pickled, pickle, fields):
        api.decref(reference)
