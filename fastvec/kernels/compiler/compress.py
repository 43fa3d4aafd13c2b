"""Stream compaction: storing the selected lanes of a vector next to each other."""

from typing import Any

from llvmlite import ir

from fastvec.kernels.compiler.lowering import LANES, VECTOR, call, primitive, shuffle
from fastvec.kernels.compiler.target import CPU_FEATURES

_GROUP_LANES = min(LANES, 8)  # the table has a permutation for each mask of this many lanes
_TABLE_NAME = "compress_permutations"


def _get_permutations(module: Any) -> Any:
    """Return a constant table that lists, for each mask, its set bits and then the others."""
    if _TABLE_NAME not in module.globals:
        row_type, lanes = ir.VectorType(ir.IntType(32), _GROUP_LANES), range(_GROUP_LANES)
        rows = [
            row_type(sorted(lanes, key=lambda lane: not mask >> lane & 1))
            for mask in range(1 << _GROUP_LANES)
        ]
        table = ir.GlobalVariable(module, ir.ArrayType(row_type, len(rows)), _TABLE_NAME)
        table.initializer, table.global_constant = table.value_type(rows), True
        table.linkage = "internal"
    return module.globals[_TABLE_NAME]


def _permute_lanes(builder: Any, vector: Any, permutation: Any) -> Any:
    if "+avx2" in CPU_FEATURES:
        return call(builder, "llvm.x86.avx2.permps", vector.type, vector, permutation)
    result = vector
    for lane in map(ir.IntType(32), range(_GROUP_LANES)):
        value = builder.extract_element(vector, builder.extract_element(permutation, lane))
        result = builder.insert_element(result, value, lane)
    return result


@primitive("int64", "intp", "intp", VECTOR, "int64")
def store_selected(builder: Any, row: Any, column: Any, vector: Any, mask: Any) -> Any:
    """Store the lanes whose bit is set in `mask` at row[column:], and return the next column.

    The rest of row[column : column + LANES] may be overwritten.
    """
    table, int64 = _get_permutations(builder.module), ir.IntType(64)
    for first in range(0, LANES, _GROUP_LANES):
        bits = builder.and_(builder.lshr(mask, int64(first)), int64((1 << _GROUP_LANES) - 1))
        permutation = builder.load(builder.gep(table, [int64(0), bits]))
        group = shuffle(builder, vector, vector, range(first, first + _GROUP_LANES))
        packed = _permute_lanes(builder, group, permutation)
        address = builder.add(row, builder.mul(column, int64(4)))
        builder.store(packed, builder.inttoptr(address, packed.type.as_pointer()), align=4)
        column = builder.add(column, call(builder, "llvm.ctpop.i64", int64, bits))
    return column
