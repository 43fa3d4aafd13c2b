"""Explicit SIMD for kernels, at the width of the CPU that they are compiled for.

A row is the address of float32 values, and a column counts floats from there. Vectors take
`+ - * /`. Every primitive also maps over tuples, so `load(rows, column)` with a tuple of eight
rows fills eight registers. Nothing here checks bounds: take rows from `allocate_aligned_rows`.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import batched
from typing import Any

from llvmlite import ir

from fastvec.kernels.compiler.lowering import (
    ARRAY,
    FLOATS,
    INTEGERS,
    LANES,
    VECTOR,
    VECTORS,
    call,
    primitive,
    shuffle,
    splat,
)

Address = int
Vector = Any

_ROW = _COLUMN = "intp"
_SUFFIX = f"v{LANES}f32"


def _get_pointer(builder: Any, row: Any, column: Any, pointee: Any) -> Any:
    floats = builder.inttoptr(row, ir.FloatType().as_pointer())
    element = builder.gep(floats, [column], source_etype=ir.FloatType())
    return builder.bitcast(element, pointee.as_pointer())


@primitive(_ROW, ARRAY, "intp")
def get_address(builder: Any, array: Any, index: Any) -> Any:
    """Return the address of `array[index]`: a row of a matrix, or an item of a flat array."""
    address, stride = array
    return builder.add(address, builder.mul(index, stride))


@primitive(VECTOR, _ROW, _COLUMN)
def load(builder: Any, row: Any, column: Any) -> Any:
    """Return row[column : column + LANES]."""
    return builder.load(_get_pointer(builder, row, column, FLOATS), align=4, typ=FLOATS)


@primitive("float32", _ROW, _COLUMN)
def load_scalar(builder: Any, row: Any, column: Any) -> Any:
    """Return row[column]."""
    return builder.load(_get_pointer(builder, row, column, ir.FloatType()), typ=ir.FloatType())


@primitive("void", _ROW, _COLUMN, VECTOR)
def store(builder: Any, row: Any, column: Any, vector: Any) -> None:
    """Set row[column : column + LANES]."""
    builder.store(vector, _get_pointer(builder, row, column, vector.type), align=4)


@primitive("void", _ROW, _COLUMN, VECTOR)
def add_to(builder: Any, row: Any, column: Any, vector: Any) -> None:
    """Add to the row as it now is, so that a row listed twice loses nothing."""
    store(builder, row, column, builder.fadd(load(builder, row, column), vector))


def emit_mask(builder: Any, count: Any) -> Any:
    """Emit a mask of the first `count` lanes, where `count` is a 64-bit value that fits 32 bits."""
    counts = splat(builder, builder.trunc(count, ir.IntType(32)))
    return builder.icmp_signed("<", INTEGERS(list(range(LANES))), counts)


@primitive(VECTOR, VECTOR, "intp")
def keep_first(builder: Any, vector: Any, count: Any) -> Any:
    """Return the first `count` lanes followed by zeros."""
    return builder.select(emit_mask(builder, count), vector, FLOATS(None))


@primitive(VECTOR, _ROW, _COLUMN, "intp")
def load_masked(builder: Any, row: Any, column: Any, count: Any) -> Any:
    """Return row[column : column + count] followed by zeros, without reading past `count`."""
    pointer, mask = _get_pointer(builder, row, column, FLOATS), emit_mask(builder, count)
    name = f"llvm.masked.load.{_SUFFIX}.p0"
    return call(builder, name, FLOATS, pointer, ir.IntType(32)(4), mask, FLOATS(None))


@primitive("void", _ROW, _COLUMN, VECTOR, "intp")
def store_first(builder: Any, row: Any, column: Any, vector: Any, count: Any) -> None:
    """Set row[column : column + min(count, LANES)], and write nothing beyond."""
    pointer = _get_pointer(builder, row, column, FLOATS)
    name = f"llvm.masked.store.{_SUFFIX}.p0"
    call(
        builder, name, ir.VoidType(), vector, pointer, ir.IntType(32)(4), emit_mask(builder, count)
    )


def emit_prefetch(builder: Any, row: Any, column: Any, write: int) -> None:
    """Emit a prefetch of the cache line of row[column], in exclusive state if `write` is 1."""
    flags = (ir.IntType(32)(flag) for flag in (write, 3, 1))  # into every cache, as data
    pointer = _get_pointer(builder, row, column, ir.IntType(8))
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *flags)


@primitive("void", _ROW, _COLUMN)
def prefetch(builder: Any, row: Any, column: Any) -> None:
    """Start to fetch the cache line of row[column]. Any address is safe."""
    emit_prefetch(builder, row, column, write=0)


@primitive("void", _ROW, _COLUMN)
def prefetch_to_write(builder: Any, row: Any, column: Any) -> None:
    """Prefetch a cache line in exclusive state, which a later store would otherwise wait for."""
    emit_prefetch(builder, row, column, write=1)


@primitive(VECTOR, VECTOR)
def broadcast(builder: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return value


@primitive(VECTOR, VECTOR, VECTOR, VECTOR)
def fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return left * right + addend."""
    return call(builder, f"llvm.fmuladd.{_SUFFIX}", FLOATS, left, right, addend)


@primitive(VECTOR, VECTOR)
def sqrt(builder: Any, vector: Any) -> Any:
    return call(builder, f"llvm.sqrt.{_SUFFIX}", FLOATS, vector)


@primitive(VECTOR, VECTOR)
def absolute(builder: Any, vector: Any) -> Any:
    return call(builder, f"llvm.fabs.{_SUFFIX}", FLOATS, vector)


@primitive(VECTOR, VECTOR, VECTOR)
def maximum(builder: Any, left: Any, right: Any) -> Any:
    """Return the larger of each pair of lanes, and `right` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@primitive(VECTOR, VECTOR, VECTOR, VECTOR)
def where_positive(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where test > 0, and `otherwise` in the rest."""
    return builder.select(builder.fcmp_ordered(">", test, FLOATS(None)), then, otherwise)


@primitive(VECTOR, VECTOR)
def exp2(builder: Any, power: Any) -> Any:
    """Return 2 ** power, to a relative error of 4e-6, for powers from -126 to 127."""
    # Adding 1.5 * 2**23 rounds to an integer, which then sits in the low bits.
    shifter = FLOATS([1.5 * 2**23] * LANES)
    shifted = builder.fadd(power, shifter)
    fraction = builder.fsub(power, builder.fsub(shifted, shifter))
    terms = [FLOATS([term] * LANES) for term in (0.00958285, 0.05590643, 0.24024099, 0.6931242, 1)]
    mantissa = reduce(lambda higher, term: fma(builder, higher, fraction, term), terms)
    exponent = builder.shl(builder.bitcast(shifted, INTEGERS), INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(mantissa, INTEGERS), exponent), FLOATS)


@primitive("float32", VECTOR)
def reduce_sum(builder: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    name, zero = f"llvm.vector.reduce.fadd.{_SUFFIX}", ir.FloatType()(-0.0)
    return call(builder, name, ir.FloatType(), zero, vector, fastmath=("reassoc",))


def emit_sums(builder: Any, vectors: Sequence[Any]) -> Any:
    """Emit a vector of the sums of eight vectors, by one tree of shuffles."""

    def fold(left: Any, right: Any, lanes: list[int], step: int) -> Any:
        neighbors = shuffle(builder, left, right, [lane + step for lane in lanes])
        return builder.fadd(shuffle(builder, left, right, lanes), neighbors)

    # Shuffles within groups of four lanes are the cheap ones, so they come first. These patterns
    # are unpack instructions; adding adjacent lanes would select the slow horizontal add.
    for pattern in ((0, LANES, 1, LANES + 1), (0, 1, LANES, LANES + 1)):
        lanes = [quad + i for quad in range(0, LANES, 4) for i in pattern]
        vectors = [fold(left, right, lanes, 2) for left, right in batched(vectors, 2, strict=True)]
    joined = shuffle(builder, vectors[0], vectors[1], range(2 * LANES))
    while (count := joined.type.count) > 8:
        joined = fold(joined, joined, [i for i in range(count) if i % 8 < 4], 4)
    return joined


@primitive("void", _ROW, _COLUMN, VECTORS)
def store_sums(builder: Any, row: Any, column: Any, vectors: Sequence[Any]) -> None:
    """Set row[column + i] to reduce_sum(vectors[i]) for eight vectors.

    Zeros fill the rest of a 16-lane vector, so that loading it need not wait for two stores.
    """
    sums = emit_sums(builder, vectors)
    store(builder, row, column, shuffle(builder, sums, sums.type(None), range(max(8, LANES))))
