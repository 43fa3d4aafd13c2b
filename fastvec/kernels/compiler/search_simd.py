"""SIMD primitives for search: lane masks, and integer dot products in the bits of a vector."""

from typing import Any

from llvmlite import ir

from fastvec.kernels.compiler.lowering import (
    FLOATS,
    INTEGERS,
    LANES,
    VECTOR,
    call,
    primitive,
    shuffle,
)
from fastvec.kernels.compiler.target import CPU_FEATURES

_INT8_FEATURE, _INT8_INTRINSIC = {
    4: ("+sse4", "ssse3.pmadd.ub.sw.128"),
    8: ("+avx2", "avx2.pmadd.ub.sw"),
    16: ("+avx512bw", "avx512.pmaddubs.w.512"),
}[LANES]
HAS_INT8 = _INT8_FEATURE in CPU_FEATURES


@primitive("int64", VECTOR, VECTOR)
def compare_greater(builder: Any, left: Any, right: Any) -> Any:
    """Return a bit mask of the lanes in which left > right. NaN compares as false."""
    bits = builder.bitcast(builder.fcmp_ordered(">", left, right), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@primitive(VECTOR, VECTOR, VECTOR, VECTOR)
def multiply_add_int16(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return int32 lanes: addend[i] + the dot product of the int16 pairs left[i] and right[i].

    On x86, LLVM compiles this pattern to pmaddwd, at twice the rate of float32 multiply-adds.
    """
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(v, narrow), wide) for v in (left, right)))
    halves = (shuffle(builder, products, products, range(i, 2 * LANES, 2)) for i in (0, 1))
    total = builder.add(builder.add(*halves), builder.bitcast(addend, INTEGERS))
    return builder.bitcast(total, FLOATS)


@primitive(VECTOR, VECTOR)
def add_int16_pairs(builder: Any, vector: Any) -> Any:
    """Return int32 lanes: the sum of the int16 pair vector[i]."""
    # As a float32 constant these bits are subnormal, and compile to 0 in flush-to-zero mode.
    ones = INTEGERS([0x0001_0001] * LANES)
    return multiply_add_int16(builder, vector, ones, INTEGERS(None))


@primitive(VECTOR, VECTOR)
def convert_int32(builder: Any, vector: Any) -> Any:
    """Convert int32 lanes to float32."""
    return builder.sitofp(builder.bitcast(vector, INTEGERS), FLOATS)


@primitive("float64", "float64", "float64")
def add_square(builder: Any, total: Any, value: Any) -> Any:
    """Return total + value ** 2. A loop of these may add in any order, so LLVM vectorizes it."""
    return builder.fadd(total, builder.fmul(value, value), flags=("reassoc",))


@primitive(VECTOR, VECTOR, VECTOR, VECTOR)
def multiply_add_int8(builder: Any, unsigned: Any, signed: Any, addend: Any) -> Any:
    """Return int16 lanes: addend[i] + the dot product of the byte pairs unsigned[i] and signed[i].

    The dot product saturates, and the addition wraps around. Without HAS_INT8 it is undefined.
    """
    if not HAS_INT8:
        return addend
    narrow, wide = ir.VectorType(ir.IntType(8), 4 * LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
    operands = builder.bitcast(unsigned, narrow), builder.bitcast(signed, narrow)
    products = call(builder, f"llvm.x86.{_INT8_INTRINSIC}", wide, *operands)
    return builder.bitcast(builder.add(products, builder.bitcast(addend, wide)), FLOATS)


@primitive("void", "intp", "intp", VECTOR)
def store_uint8(builder: Any, row: Any, column: Any, vector: Any) -> None:
    """Store lanes that hold integers from 0 to 255 as the bytes row[column : column + LANES]."""
    values = builder.trunc(builder.fptosi(vector, INTEGERS), ir.VectorType(ir.IntType(8), LANES))
    pointer = builder.inttoptr(builder.add(row, column), values.type.as_pointer())
    builder.store(values, pointer, align=1)
